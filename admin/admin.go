// Package admin lets the untorn command work on a volume while your service has it open. A volume
// that is open for writing is locked, so the command cannot open it directly. Instead, the service
// listens on a Unix socket:
//
//	server, err := admin.Listen(db, "/run/app/admin.sock")
//	if err != nil {
//		return err
//	}
//	defer server.Close()
//
// The operator then passes the socket's path in place of the volume's:
//
//	untorn info /run/app/admin.sock
//	untorn backup /run/app/admin.sock data.backup
//
// Anyone who can open the socket can read every key, so only the service's user and root have
// access to it. Writes through the socket go straight to the engine, and the service is not
// notified. A service that must see every write, such as a node of a replicated cluster, should
// call [ListenReadOnly] instead.
//
// A client that stalls, dies or sends invalid data cannot hold the service's resources for long.
// The server handles 16 clients at a time, and further clients wait. Up to 64 watches run beside
// those. Each part of a request must arrive within ten seconds, and a response that the client does
// not read for a minute is abandoned. docs/cli.md lists the commands and the other limits.
//
// The package uses only the public API of untorn, and works on Unix systems.
package admin

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

// A Server serves requests from the untorn command on one socket. Get one from [Listen] or
// [ListenReadOnly].
type Server struct {
	listener net.Listener
	// socket is absolute, and made is what Listen put there.
	socket string
	made   fs.FileInfo

	served chan struct{}
	closed sync.Once
}

// Listen creates a Unix socket with mode 0600 at the given path, and serves e on it in the
// background until [Server.Close] is called. The socket's directory must exist, and other users
// should not be able to replace files in it.
//
// A stale socket, such as one left by a killed service, is replaced. If another process is
// listening on the socket, the error wraps [syscall.EADDRINUSE]. If the path is any other kind of
// file, the error wraps [fs.ErrExist].
func Listen(e *untorn.Engine, socket string) (*Server, error) {
	return listen(e, remote.Local{Engine: e}, socket)
}

// ListenReadOnly is like [Listen], but refuses the commands that change keys: put, delete and
// import. All other commands work, including grow, shrink and scrub.
func ListenReadOnly(e *untorn.Engine, socket string) (*Server, error) {
	return listen(e, remote.ReadOnly(remote.Local{Engine: e}), socket)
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

// Close removes the socket, cancels the commands that are running, and waits until none of them is
// using the engine. It does not close the engine: close the server first, and then the engine.
// Later calls of Close return nil.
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
