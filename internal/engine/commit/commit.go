package commit

import (
	"sync"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/journal"
)

// maxIdleBytes bounds the records whose memory a commit keeps for its next use.
const maxIdleBytes = 1 << 20

// A commit is some writes that go to the device together.
type commit struct {
	store.Commit
	opened time.Duration
	// holds is the load of its small writes, and of its large ones.
	holds [2]load
	// filling counts the writers that have yet to copy their values in.
	filling sync.WaitGroup
	drafts  []draft
	// fields holds the drafts' keys, arguments and inline values, end to end.
	fields []byte
	// async says that it holds a write whose caller has gone on.
	async bool
	// urgent sends it without waiting for company, even empty.
	urgent bool

	// These are set once it has closed.
	blocks  []byte
	reqs    []blockdev.Request
	pointer []byte
}

// A draft is a record whose value has no place yet.
type draft struct {
	kind           journal.Kind
	keyLen, argLen uint16
	inlineLen      uint8
	expires        int64
}

func newCommit(id uint64) *commit { return &commit{Commit: store.Commit{ID: id}} }

func (c *commit) writes() int64 { return int64(len(c.drafts)) }

func (c *commit) recordBytes() int64 { return c.holds[small].recordBytes + c.holds[large].recordBytes }

// maxLockedCopy is the longest value that is copied under the pipeline's lock. Up to
// there, a copy costs less than keeping track of it.
const maxLockedCopy = 512

// add takes in writes that are to take effect together. It only sets room aside for
// their longer values, and appends that to unfilled, for [commit.fill].
func (c *commit) add(writes []Write, cost *cost, unfilled [][]byte) [][]byte {
	if len(c.drafts) == 0 {
		c.opened = meter.Now()
	}
	for i := range writes {
		w := &writes[i]
		var slot datazone.Slot
		var inline []byte
		switch {
		case w.inlineUpTo(cost.inlineBytes):
			inline = w.Value
		case len(w.Value) > maxLockedCopy:
			slot, unfilled = c.Stage.Reserve(len(w.Value), w.hash, w.class, unfilled)
		case w.Kind.HasValue():
			slot = c.Stage.Add(w.Value, w.hash, w.class)
		}
		c.Slots = append(c.Slots, slot)
		c.drafts = append(c.drafts, draft{kind: w.Kind, keyLen: uint16(len(w.Key)), argLen: uint16(len(w.Arg)), inlineLen: uint8(len(inline)), expires: w.Expires})
		c.fields = append(append(append(c.fields, w.Key...), w.Arg...), inline...)
		if w.Kind == journal.DeleteRange {
			c.Ranges++
		}
	}
	c.holds[cost.size()] = c.holds[cost.size()].plus(cost.load)
	c.Promised = c.Promised.Plus(cost.need)
	if len(unfilled) > 0 {
		c.filling.Add(1)
	}
	return unfilled
}

// fill copies the longer values into the room that add set aside. It needs no lock.
func (c *commit) fill(writes []Write, unfilled [][]byte) {
	if len(unfilled) == 0 {
		return
	}
	defer c.filling.Done()
	for i := range writes {
		if value := writes[i].Value; len(value) > maxLockedCopy {
			for ; len(value) > 0; unfilled = unfilled[1:] {
				value = value[copy(unfilled[0], value):]
			}
		}
	}
}

// encodeRecords turns the drafts into records that point to where the values were placed.
func (c *commit) encodeRecords() {
	fields := c.fields
	for i, d := range c.drafts {
		r := journal.Record{Kind: d.kind, Key: fields[:d.keyLen], Arg: fields[d.keyLen:][:d.argLen]}
		fields, c.Keys = fields[len(r.Key)+len(r.Arg):], append(c.Keys, r.Key)
		c.pointer = stamp.Stamp{Expires: d.expires}.Append(c.pointer[:0])
		if d.inlineLen > 0 {
			c.pointer = datazone.AppendInline(c.pointer, fields[:d.inlineLen])
			r.Pointer, fields = c.pointer, fields[d.inlineLen:]
		} else if d.kind.HasValue() {
			c.pointer = c.Stage.AppendPointer(c.pointer, c.Slots[i])
			r.Pointer = c.pointer
		}
		c.Records = r.Append(c.Records)
	}
}

// reset empties c and gives its buffers back.
func (c *commit) reset() {
	c.Stage.Reset()
	if c.blocks != nil {
		blockdev.Free(c.blocks)
	}
	if c.recordBytes() > maxIdleBytes {
		*c = commit{}
		return
	}
	*c = commit{
		Commit: store.Commit{Commit: journal.Commit{Records: c.Records[:0]}, Stage: c.Stage, Slots: c.Slots[:0], Keys: c.Keys[:0], Notes: c.Notes[:0]},
		drafts: c.drafts[:0], fields: c.fields[:0], reqs: c.reqs[:0], pointer: c.pointer,
	}
}
