// Package target turns a path into the storage behind it. That is a real file or
// device, unless a test has put a simulation at the path, so that the whole
// public API runs unchanged on a simulated disk.
package target

import (
	"sync"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
)

// A Target is an open [blockdev.File], or something that acts as one.
type Target interface {
	blockdev.Device
	Info() blockdev.Info
	Resize(size int64) error
	WriteDurable(reqs []blockdev.Request) error
	DropCache() error

	Remeasure() error
	Room() blockdev.Room
	SetAside(from, size int64) error
	Extend(r blockdev.Request) error
	Shorten(size int64) error
	Discard(offset, length int64) error
}

// A Simulation stands in for what is at a path. A nil field leaves the real thing.
type Simulation struct {
	Open  func(blockdev.Options) (Target, error)
	Facts func() (contract.Facts, error)
}

var simulations sync.Map // from path to Simulation

// Simulate puts sim at path until undo is called.
func Simulate(path string, sim Simulation) (undo func()) {
	simulations.Store(path, sim)
	return func() { simulations.Delete(path) }
}

func simulation(path string) Simulation {
	found, _ := simulations.Load(path)
	sim, _ := found.(Simulation)
	return sim
}

// Open opens and locks what is at path.
func Open(path string, opts blockdev.Options) (Target, error) {
	if open := simulation(path).Open; open != nil {
		return open(opts)
	}
	f, err := blockdev.Open(path, opts)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// A Watcher is a [contract.Watcher], or something that acts as one.
type Watcher interface {
	Gather() (contract.Facts, error)
	Close() error
}

// Watch starts to watch what is at path now. If that cannot be done, every Gather says why.
func Watch(path string) Watcher {
	if gather := simulation(path).Facts; gather != nil {
		return gatherer(gather)
	}
	w, err := contract.Watch(path)
	if err != nil {
		return gatherer(func() (contract.Facts, error) { return contract.Facts{}, err })
	}
	return w
}

type gatherer func() (contract.Facts, error)

func (g gatherer) Gather() (contract.Facts, error) { return g() }

func (gatherer) Close() error { return nil }
