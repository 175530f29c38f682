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
	SetDSync(on bool)
	DropCache() error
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

// Check judges what is at path by the device contract.
func Check(path string, assume contract.Assumptions) (contract.Report, error) {
	gather := simulation(path).Facts
	if gather == nil {
		return contract.Check(path, assume)
	}
	facts, err := gather()
	if err != nil {
		return contract.Report{}, err
	}
	return contract.Judge(facts, assume), nil
}
