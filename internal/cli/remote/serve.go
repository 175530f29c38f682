package remote

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// acceptRest is the pause after a failed accept, as when the process has no descriptors left.
const acceptRest = 50 * time.Millisecond

// Serve answers clients until listener is closed. It then cancels their requests, and
// returns once none uses the volume. Clients are told that the volume is at path.
func Serve(listener net.Listener, volume Volume, path string) {
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	seats, watches := make(chan struct{}, maxClients), make(chan struct{}, maxWatches)
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptRest)
			continue
		}
		s := newSession(conn, volume)
		select {
		case seats <- struct{}{}:
			s.seat = seat{taken: seats, watches: watches}
			clients.Add(1)
			go func() {
				defer clients.Done()
				s.serve(ctx, path)
				s.seat.leave()
			}()
		default:
			// A new connection has room for these few bytes, so this does not wait.
			_ = s.greet(reply{End: true, Err: failureOf(errBusy)})
			_ = conn.Close()
		}
	}
}

// A session is the service's end of one connection. Its errors have nowhere to go but to
// the client, so those of the connection itself only end it.
type session struct {
	volume  Volume
	conn    net.Conn
	in      *bufio.Reader
	out     *bufio.Writer
	replies *gob.Encoder
	seat    seat
}

func newSession(conn net.Conn, volume Volume) *session {
	out := bufio.NewWriterSize(patientWriter{conn}, 32<<10)
	return &session{volume: volume, conn: conn, in: bufio.NewReader(conn), out: out, replies: gob.NewEncoder(out)}
}

func (s *session) greet(first reply) error {
	fmt.Fprintln(s.out, greeting, version)
	return s.sendNow(first)
}

func (s *session) serve(ctx context.Context, path string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = s.conn.Close() })
	defer func() { _ = s.conn.Close() }()
	if s.greet(reply{Path: path}) != nil {
		return
	}
	req, err := s.readRequest()
	if err == nil {
		err = s.answer(ctx, cancel, req)
	}
	// The client of a cancelled request is gone, or must learn only that the service is.
	if ctx.Err() == nil {
		_ = s.sendNow(reply{End: true, Err: failureOf(err)})
	}
}

func (s *session) readPart(buf *bytes.Buffer, what string, limit uint32) ([]byte, error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(requestPatience)); err != nil {
		return nil, err
	}
	return readPart(s.in, buf, what, limit)
}

// onHangUp calls cancel once the client has gone, or sends what it should not.
func (s *session) onHangUp(cancel func()) {
	defer cancel()
	if s.conn.SetReadDeadline(time.Time{}) == nil {
		_, _ = s.in.ReadByte()
	}
}

func (s *session) send(r reply) error { return s.replies.Encode(&r) }

func (s *session) sendNow(r reply) error {
	if err := s.send(r); err != nil {
		return err
	}
	return s.out.Flush()
}

// Write sends a piece of a backup.
func (s *session) Write(p []byte) (int, error) {
	if err := s.send(reply{Value: p}); err != nil {
		return 0, err
	}
	return len(p), nil
}

// progressRest is the least time between two reports of progress.
const progressRest = 100 * time.Millisecond

// withProgress passes on what work reports, but never makes it wait: a client that has
// stopped reading must not hold up a growth that the writers need.
func (s *session) withProgress(work func(report func(done, total int64)) error) error {
	reports, ended := make(chan reply, 1), make(chan error, 1)
	go func() {
		ended <- work(func(done, total int64) {
			select {
			case reports <- reply{Done: done, Total: total}:
			default:
			}
		})
	}()
	for sent := (time.Time{}); ; {
		select {
		case err := <-ended:
			return err
		case r := <-reports:
			if time.Since(sent) < progressRest {
				continue
			}
			if s.sendNow(r) != nil {
				_ = s.conn.Close() // This cancels the work, as if the client had hung up.
			}
			sent = time.Now()
		}
	}
}

// A patientWriter gives up on a client that has stopped reading, but not on a slow one.
type patientWriter struct{ conn net.Conn }

func (w patientWriter) Write(p []byte) (written int, err error) {
	const step = 64 << 10
	for written < len(p) && err == nil {
		var n int
		_ = w.conn.SetWriteDeadline(time.Now().Add(replyPatience)) // If this fails, so does the write.
		n, err = w.conn.Write(p[written:min(written+step, len(p))])
		written += n
	}
	return written, err
}
