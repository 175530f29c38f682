package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// A signal does not wake a goroutine that is blocked on an inherited pipe or
// terminal. So such calls run on a goroutine of their own, which is left behind
// after Ctrl-C, while the command goes on to close its volume and clean up.

// interruptGrace lets a call that is not stuck finish after Ctrl-C, so that a
// command's last words are printed.
const interruptGrace = 200 * time.Millisecond

// interruptible returns what call does, or abandons it soon after ctx ends.
func interruptible[T any](ctx context.Context, call func() (T, error)) (value T, err error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		select {
		case err = <-done:
		case <-time.After(interruptGrace):
			return value, ctx.Err()
		}
	}
	return result, err
}

// An output is a writer that Ctrl-C can get away from. Its first error sticks,
// so a command need not check each line that it prints.
type output struct {
	ctx context.Context
	w   io.Writer

	mu  sync.Mutex // guards buf and err, and keeps writes whole
	buf []byte     // an abandoned write keeps this, never the caller's slice
	err error
}

func newOutput(ctx context.Context, w io.Writer) *output { return &output{ctx: ctx, w: w} }

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return 0, o.err
	}
	o.buf = append(o.buf[:0], p...)
	var n int
	n, o.err = interruptible(o.ctx, func() (int, error) { return o.w.Write(o.buf) })
	return n, o.err
}

func (o *output) failure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

// buffered lets write send many lines to w in few calls.
func buffered(w io.Writer, write func(io.Writer) error) error {
	out := bufio.NewWriterSize(w, 64<<10)
	err := write(out)
	flushErr := out.Flush()
	if err != nil {
		return err
	}
	return flushErr
}

// An input is a reader that Ctrl-C can get away from.
type input struct {
	ctx context.Context
	r   io.Reader
	buf []byte // an abandoned read keeps this, never the caller's slice
}

func (in *input) Read(p []byte) (int, error) {
	if err := in.ctx.Err(); err != nil {
		return 0, err
	}
	if len(in.buf) < len(p) {
		in.buf = make([]byte, len(p))
	}
	n, err := interruptible(in.ctx, func() (int, error) { return in.r.Read(in.buf[:len(p)]) })
	// Ctrl-C also kills the writer of a pipe, and that is no end of the data.
	if in.ctx.Err() != nil {
		return 0, in.ctx.Err()
	}
	return copy(p, in.buf[:n]), err
}

// openInput opens a file, or standard input for "-", until done is called.
func openInput(cmd *cobra.Command, name string) (in *input, done func(), err error) {
	ctx := cmd.Context()
	if name == "-" {
		return &input{ctx: ctx, r: cmd.InOrStdin()}, func() {}, nil
	}
	file, err := openStream(ctx, name, os.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	return &input{ctx: ctx, r: file}, func() { _ = file.Close() }, nil
}

// openStream opens what may be a named pipe, which waits for its other end.
func openStream(ctx context.Context, name string, flag int) (*os.File, error) {
	return interruptible(ctx, func() (*os.File, error) { return os.OpenFile(name, flag, 0) })
}

// fileOf returns the file under a reader or writer, or nil.
func fileOf(stream any) *os.File {
	switch s := stream.(type) {
	case *os.File:
		return s
	case *output:
		return fileOf(s.w)
	case *input:
		return fileOf(s.r)
	}
	return nil
}

func isTerminal(stream any) bool {
	file := fileOf(stream)
	return file != nil && term.IsTerminal(int(file.Fd()))
}

func isClosedPipe(err error) bool {
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232) // as Windows says it
	if runtime.GOOS == "windows" && (errors.Is(err, brokenPipe) || errors.Is(err, noData)) {
		return true
	}
	return errors.Is(err, syscall.EPIPE)
}

// cause drops the operation and path, for a message that names the file itself.
func cause(err error) error {
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		return cause(named.Err)
	}
	return err
}
