package commit

import (
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/journal"
)

// Stats counts what has been acknowledged since Open.
type Stats struct {
	Puts, Deletes, RangeDeletes, Moves, MovedBytes uint64
	// Each commit counts once in Ops and Bytes, and in Latency unless it is empty.
	Latency, Ops, Bytes meter.Counts
}

type counters struct {
	records             [journal.Followed + 1]atomic.Uint64
	movedBytes          atomic.Uint64
	latency, ops, bytes meter.Histogram
}

// count takes in a commit that is about to be acknowledged.
func (n *counters) count(c *commit) {
	var records [len(n.records)]uint64
	var movedBytes, bytes uint64
	for i, d := range c.drafts {
		records[d.kind]++
		if d.kind == journal.Move {
			movedBytes += uint64(c.Slots[i].Size())
		}
	}
	for kind, count := range records {
		if count > 0 {
			n.records[kind].Add(count)
		}
	}
	for i := range c.reqs {
		bytes += uint64(len(c.reqs[i].Buf))
	}
	n.movedBytes.Add(movedBytes)
	n.bytes.Observe(bytes)
	n.ops.Observe(uint64(len(c.drafts)))
	if len(c.drafts) > 0 {
		n.latency.Since(c.opened)
	}
}

// Stats takes no lock.
func (p *Pipeline) Stats() Stats {
	n := &p.counters
	return Stats{
		Puts: n.records[journal.Put].Load(), Deletes: n.records[journal.Delete].Load(),
		RangeDeletes: n.records[journal.DeleteRange].Load(), Moves: n.records[journal.Move].Load(),
		MovedBytes: n.movedBytes.Load(), Latency: n.latency.Read(), Ops: n.ops.Read(), Bytes: n.bytes.Read(),
	}
}
