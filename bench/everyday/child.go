package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/store"
)

// orderVariable holds a child's order, as JSON.
const orderVariable = "UNTORN_EVERYDAY_ORDER"

const (
	untornName = "untorn"
	boltName   = "bbolt"
	pebbleName = "pebble"
)

var stores = map[string]store.EverydayStore{
	untornName: store.EverydayUntorn{},
	boltName:   store.EverydayBolt{},
	pebbleName: store.EverydayPebble{},
}

// An order says what one child process is to do with one store. With neither
// Serve nor Confine, the child loads the store.
type order struct {
	Store string
	Shape shape
	// Parent is the folder that holds the stores' folders.
	Parent  string
	Serve   *serving
	Confine *confinement
}

func (o order) dir() string {
	return filepath.Join(o.Parent, fmt.Sprintf("%s-%d-%d", o.Store, o.Shape.DataBytes, o.Shape.ValueBytes))
}

// A child is a running process, which is sent and answers lines of JSON.
type child struct {
	*exec.Cmd
	requests io.WriteCloser
	answers  *json.Decoder
}

func (o order) start(ctx context.Context, stderr io.Writer) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	c := &child{Cmd: exec.CommandContext(ctx, self)}
	c.Env, c.Stderr = append(os.Environ(), orderVariable+"="+string(text)), stderr
	if c.requests, err = c.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := c.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.answers = json.NewDecoder(answers)
	return c, c.Start()
}

// load has a child load the store, unless an earlier run has. A store gets its
// folder's name only once it is whole.
func (o order) load(ctx context.Context, stderr io.Writer) error {
	if _, err := os.Stat(o.dir()); err == nil {
		return nil
	}
	began := time.Now()
	c, err := o.start(ctx, stderr)
	if err == nil {
		err = c.Wait()
	}
	if err != nil {
		return fmt.Errorf("loading %s: %w", o.Store, err)
	}
	fmt.Fprintf(stderr, "%s: loaded in %.1f s\n", filepath.Base(o.dir()), time.Since(began).Seconds())
	return nil
}

// obey is the whole life of a child.
func obey(text string) error {
	var o order
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return err
	}
	slog.SetLogLoggerLevel(slog.LevelError)
	var err error
	switch {
	case o.Serve != nil:
		err = o.withStore(o.Serve.serve)
	case o.Confine != nil:
		if err = o.Confine.enter(); err == nil {
			err = o.withStore(o.Confine.work)
		}
	default:
		err = o.loadHere()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o.dir(), err)
	}
	return nil
}

func (o order) loadHere() error {
	partial := o.dir() + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o700)); err != nil {
		return err
	}
	if err := stores[o.Store].Load(partial, newDataset(o.Shape)); err != nil {
		return err
	}
	return os.Rename(partial, o.dir())
}

func (o order) withStore(use func(*dataset, store.DB) error) error {
	data := newDataset(o.Shape)
	db, err := stores[o.Store].Open(o.dir(), data)
	if err != nil {
		return err
	}
	return errors.Join(use(data, db), db.Close())
}
