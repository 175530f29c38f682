package remote

import (
	"bufio"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ErrNoService means that a socket is missing, or was left behind by a process that has ended.
var ErrNoService = errors.New("no service listens on this socket")

// Address returns the name by which to bind or dial the socket at path.
func Address(path string) (string, error) {
	address := path
	if strings.HasPrefix(path, "@") {
		address = "./" + path // Linux would take it for an abstract name, which anyone may open.
	}
	switch limit := len(syscall.RawSockaddrUnix{}.Path) - 1; {
	case path == "":
		return "", errors.New("the path is empty: name a socket to make")
	case strings.Contains(path, "\x00"):
		return "", errors.New("the path has a NUL in it")
	case len(address) > limit:
		return "", fmt.Errorf("the path has %d bytes, and a socket's may have %d: use a shorter or a relative one", len(address), limit)
	}
	return address, nil
}

// A call is the client's end of one connection.
type call struct {
	ctx     context.Context
	socket  string
	conn    net.Conn
	replies *gob.Decoder
	// path is what the service said of its volume.
	path    string
	unwatch func() bool
}

// connect waits its turn at a busy service. Nothing has been sent then, so it may try again.
func connect(ctx context.Context, socket string) (*call, error) {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		c, err := tryConnect(ctx, socket)
		switch {
		case err == nil:
			return c, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !errors.Is(err, errBusy) || time.Since(start) > requestPatience:
			return nil, fmt.Errorf("%s: %w", socket, err)
		}
	}
}

func tryConnect(ctx context.Context, socket string) (*call, error) {
	address, err := Address(socket)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", address)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, os.ErrNotExist):
		return nil, ErrNoService
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("%w: run as the service's user, or as root", os.ErrPermission)
	case errors.Is(err, syscall.EAGAIN):
		return nil, errBusy // The kernel's own queue is full.
	case err != nil:
		return nil, err
	}
	c := &call{ctx: ctx, socket: socket, conn: conn}
	c.unwatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := c.hearGreeting(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *call) hearGreeting() error {
	if err := c.conn.SetDeadline(time.Now().Add(requestPatience)); err != nil {
		return err
	}
	in := bufio.NewReaderSize(c.conn, 32<<10)
	line, err := in.ReadSlice('\n')
	versions, ours := strings.CutPrefix(string(line), greeting+" ")
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("no answer in %v: the service is stopped, or this is not untorn's admin socket", requestPatience)
	case len(line) == 0:
		return errors.New("it hung up at once: the service is ending, or this is not untorn's admin socket")
	case err != nil || !ours:
		return errors.New("this is not untorn's admin socket: check the path")
	case !slices.Contains(strings.Fields(versions), strconv.Itoa(version)):
		return fmt.Errorf("the service speaks version %.40s of the protocol, and this command %d: use the command of the service's release",
			strings.Join(strings.Fields(versions), " and "), version)
	}
	c.replies = gob.NewDecoder(in)
	var first reply
	if err := c.replies.Decode(&first); err != nil {
		return fmt.Errorf("read the service's greeting: %w", err)
	}
	if first.End {
		return first.err()
	}
	c.path = first.Path
	// An answer takes as long as the disk does.
	return c.conn.SetDeadline(time.Time{})
}

func (c *call) close() {
	c.unwatch()
	_ = c.conn.Close()
}

// run sends a request and the parts that follow it, and hands on each reply but the last.
func (c *call) run(req request, parts []byte, each func(*reply) error) error {
	req.Version = version
	text, err := json.Marshal(req)
	if err != nil {
		return err
	}
	// If this fails, the service has hung up, and the replies tell whether it said why.
	_, _ = (&net.Buffers{appendPart(nil, text), parts}).WriteTo(c.conn)
	for {
		var r reply
		if err := c.replies.Decode(&r); err != nil {
			return c.lost(req, err)
		}
		switch {
		case r.End && errors.Is(r.err(), errUnknown):
			return fmt.Errorf("%s: %w; it may be of an older release than this command", c.socket, r.err())
		case r.End:
			return r.err()
		}
		if err := each(&r); err != nil {
			return err
		}
	}
}

// lost does not wrap its cause, which a command could take for the end of its own pipe.
func (c *call) lost(req request, cause error) error {
	if c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	meaning := fmt.Sprintf("it has ended, or its answer was left unread for %v", replyPatience)
	if req.Op == "put" || req.Op == "delete" || req.Op == "grow" || req.Op == "shrink" {
		meaning = fmt.Sprintf("the %s may or may not have taken effect", req.Op)
	}
	return fmt.Errorf("%s: the service hung up (%s): %s", c.socket, cause.Error(), meaning)
}
