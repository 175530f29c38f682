// Package admin lets the untorn command work on a volume while a service has it open.
// The service calls [Listen], and the operator names the socket in place of the volume:
//
//	untorn info /run/app/admin.sock
//	untorn backup /run/app/admin.sock data.backup
//
// Whoever can open the socket can read every key, so only its owner and root can. Writes
// through it go straight to the engine, and the service is not told of them. A service
// that must see every write, such as a node of a cluster, calls [ListenReadOnly] instead.
//
// A client that stalls, dies or sends rubbish costs the service nothing lasting. Sixteen
// are served at once, and others wait their turn. Each part of a request must arrive
// within ten seconds, and an answer that lies unread for a minute is given up. docs/cli.md
// has the commands and the other limits.
//
// The package uses only the public API of untorn. It works on Unix systems.
package admin

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/remote"
)

// A Server answers the untorn command on one socket. Make one with [Listen] or [ListenReadOnly].
type Server struct {
	listener net.Listener
	// socket is absolute, and made is what Listen put there.
	socket string
	made   fs.FileInfo

	served chan struct{}
	closed sync.Once
}

// Listen makes a Unix socket at the path socket, with mode 0600, and serves e on it in the
// background until [Server.Close]. The socket's folder must exist, and should be one in
// which no other user can replace files.
//
// It replaces a socket on which nothing listens, as a killed service leaves it. If
// something does listen there, the error wraps [syscall.EADDRINUSE]. If any other kind of
// file is there, it wraps [fs.ErrExist].
func Listen(e *untorn.Engine, socket string) (*Server, error) {
	return listen(e, remote.Local{Engine: e}, socket)
}

// ListenReadOnly is [Listen] for a socket through which no key can be changed: put, delete
// and import are refused. The other commands work, and that includes grow.
func ListenReadOnly(e *untorn.Engine, socket string) (*Server, error) {
	return listen(e, remote.ReadOnly{Volume: remote.Local{Engine: e}}, socket)
}

func listen(e *untorn.Engine, volume remote.Volume, socket string) (_ *Server, err error) {
	defer func() {
		if err != nil {
			err = &fs.PathError{Op: "listen", Path: socket, Err: err}
		}
	}()
	if e == nil {
		return nil, errors.New("the engine is nil: open a volume first")
	}
	address, err := remote.Address(socket)
	if err != nil {
		return nil, err
	}
	s := &Server{socket: absolute(socket), served: make(chan struct{})}
	s.listener, s.made, err = claim(address)
	if err != nil {
		return nil, err
	}
	path := absolute(e.Path())
	go func() {
		defer close(s.served)
		remote.Serve(s.listener, volume, path)
	}()
	return s, nil
}

// absolute does not clean the path, since after a link ".." is not what the text suggests.
func absolute(path string) string {
	folder, err := os.Getwd()
	if err != nil || filepath.IsAbs(path) {
		return path
	}
	return folder + string(filepath.Separator) + path
}

// Close removes the socket, cancels the commands that are running, and returns once none
// uses the engine. It leaves the engine open: close the server first. Later calls return nil.
func (s *Server) Close() (err error) {
	s.closed.Do(func() {
		// The name goes while the socket is live, so no other service can have taken it as
		// stale. But someone may have removed it, and put their own there.
		if now, statErr := os.Lstat(s.socket); statErr == nil && os.SameFile(now, s.made) {
			err = os.Remove(s.socket)
		}
		err = errors.Join(err, s.listener.Close())
		<-s.served
	})
	return err
}
