package volume

import (
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/stall"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// Stats describes a volume at about one moment.
type Stats struct {
	// FsyncFree says that the mode in force is FsyncFree, and not Sync.
	FsyncFree bool
	Info      blockdev.Info
	// These count what was asked of the operating system since Open.
	Flushes, BytesWritten, BytesRead uint64
	// OldestRequest is the age of the oldest request in flight, or zero.
	OldestRequest time.Duration
}

// Stats does no I/O, and works after Close too.
func (v *Volume) Stats() Stats {
	return Stats{
		FsyncFree: way(v.way.Load()) != syncing, Info: v.target.Info(),
		Flushes: v.meter.flushes.Load(), BytesWritten: v.meter.bytesWritten.Load(), BytesRead: v.meter.bytesRead.Load(),
		OldestRequest: v.meter.requests.Oldest(),
	}
}

// A meter counts what its device is sent, and watches for requests that hang.
type meter struct {
	target.Target
	requests                         *stall.Watch
	flushes, bytesWritten, bytesRead atomic.Uint64
}

func (m *meter) Read(reqs []blockdev.Request) error {
	m.bytesRead.Add(bytesIn(reqs))
	defer m.requests.Begin().End()
	return m.Target.Read(reqs)
}

func (m *meter) Write(reqs []blockdev.Request) error {
	m.bytesWritten.Add(bytesIn(reqs))
	defer m.requests.Begin().End()
	return m.Target.Write(reqs)
}

func (m *meter) WriteDurable(reqs []blockdev.Request) error {
	m.bytesWritten.Add(bytesIn(reqs))
	defer m.requests.Begin().End()
	return m.Target.WriteDurable(reqs)
}

func (m *meter) Flush() error {
	m.flushes.Add(1)
	defer m.requests.Begin().End()
	return m.Target.Flush()
}

func (m *meter) SetAside(from, size int64) error {
	defer m.requests.Begin().End()
	return m.Target.SetAside(from, size)
}

func (m *meter) Extend(r blockdev.Request) error {
	m.bytesWritten.Add(uint64(len(r.Buf)))
	defer m.requests.Begin().End()
	return m.Target.Extend(r)
}

func (m *meter) Shorten(size int64) error {
	defer m.requests.Begin().End()
	return m.Target.Shorten(size)
}

func (m *meter) Discard(offset, length int64) error {
	defer m.requests.Begin().End()
	return m.Target.Discard(offset, length)
}

func bytesIn(reqs []blockdev.Request) (n uint64) {
	for i := range reqs {
		n += uint64(len(reqs[i].Buf))
	}
	return n
}
