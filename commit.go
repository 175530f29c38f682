package untorn

import (
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/journal"
)

// A commit is a group of writes that go to the device together.
type commit struct {
	id     uint64
	opened time.Duration
	cost   cost
	drafts []draft
	// fields holds the drafts' keys and arguments, end to end.
	fields []byte
	stage  datazone.Stage
	// grouped says that it holds changes which must become visible together.
	grouped bool
	// async says that it holds a write whose caller has gone on.
	async bool
	// urgent sends it without waiting for company, even empty.
	urgent bool

	// These are set when it closes.
	journal journal.Commit
	blocks  int64
	buf     []byte
	reqs    []blockdev.Request
	pointer []byte
}

// A draft is a record whose value has no place yet.
type draft struct {
	kind           journal.Kind
	keyLen, argLen uint16
	slot           datazone.Slot
}

func (c *commit) add(writes []write, need *cost) {
	if len(c.drafts) == 0 {
		c.opened = clock()
	}
	for i := range writes {
		w := &writes[i]
		d := draft{kind: w.kind, keyLen: uint16(len(w.key)), argLen: uint16(len(w.arg))}
		if w.kind.HasValue() {
			d.slot = c.stage.Add(w.value, w.hash, w.class)
		}
		c.drafts, c.fields = append(c.drafts, d), append(append(c.fields, w.key...), w.arg...)
		c.grouped = c.grouped || w.kind == journal.DeleteRange || i > 0 && w.kind != journal.Move
	}
	c.cost.add(need, +1)
}

// worthSending aims at two commits of equal size, from the writes in flight and the
// writers that are coming: woken, and likely to write again, or waiting in line.
// Without it the first writer back would send a commit of one, and the rest wait.
// Asynchronous writes cannot be counted before they come, so a few do not wait for more.
func (c *commit) worthSending(inFlight, coming int64) bool {
	open := int64(len(c.drafts))
	return open >= inFlight+coming || coming == 0 && (4*open >= inFlight || c.async)
}

// place takes the values' blocks, and turns the drafts into records that point there.
func (c *commit) place(space *datazone.Space) {
	c.blocks = c.stage.Blocks()
	c.reqs = c.stage.Place(space, c.reqs)
	fields := c.fields
	for i := range c.drafts {
		d := &c.drafts[i]
		r := journal.Record{Kind: d.kind, Key: fields[:d.keyLen], Arg: fields[d.keyLen:][:d.argLen]}
		if fields = fields[len(r.Key)+len(r.Arg):]; d.kind.HasValue() {
			c.pointer = c.stage.AppendPointer(c.pointer[:0], d.slot)
			r.Pointer = c.pointer
		}
		c.journal.Records = r.Append(c.journal.Records)
	}
}

func (c *commit) encode(ring *journal.Ring) {
	c.buf = blockdev.Alloc(int(journal.BlocksFor(int64(len(c.journal.Records)))) * blockdev.BlockSize)
	c.reqs = ring.Append(c.reqs, c.buf, &c.journal)
}

func (c *commit) reset() {
	c.stage.Reset()
	blockdev.Free(c.buf)
	*c = commit{
		stage: c.stage, drafts: c.drafts[:0], fields: c.fields[:0], reqs: c.reqs[:0], pointer: c.pointer,
		journal: journal.Commit{Records: c.journal.Records[:0]},
	}
}
