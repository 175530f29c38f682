package tiers

import (
	"encoding/binary"
	"math/bits"
	"sort"
	"sync/atomic"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

const (
	// maxRuns is the most runs that a partition may have.
	maxRuns = 16
	// maxDirectoryBytes is about where a checkpoint stops adding runs. It is reached at some 30 billion keys.
	maxDirectoryBytes = 64 << 20
)

// A runSet is the runs and filters of one checkpoint. It never changes.
type runSet struct {
	// partitions are in key order. Between them, keys are only in the tree.
	partitions []*partition
	// starts and ends are the partitions' bounds, by longHead.
	starts, ends []uint64
	weight       weight
	summary      core.Summary
	chunks       int64
	mostRuns     int // in one partition
	users        int // the stacks that have it; guarded by Tiered.owners
	// leftover has the references of the buffer's changes that were saved as they are.
	leftover []string
	runSetSizes
}

// runSetSizes are the figures of a runSet that a [Bound] needs.
type runSetSizes struct {
	directoryBytes, leftoverBlocks int64
	// largestPushBytes is about the most that a limit must cover for the runs of one partition to be pushed.
	largestPushBytes int64
}

// A partition is a span of keys whose latest changes lie in runs above the tree.
type partition struct {
	core.Span
	// leafBytes is about what the tree's leaves take in the span.
	leafBytes int64
	// filter, if set, passes each key that the tree has in the span.
	filter *filter
	runs   []*run // newest first
	// unfiltered says that damage to the leaves has kept a checkpoint from making their filter.
	unfiltered bool

	// urged is set by a scan that has had to skip many deleted keys.
	urged    atomic.Bool
	gathered atomic.Pointer[filterSet]
}

// A run is some changes to a partition, in key order. Each chunk is a leaf that
// never changes, in which an empty location marks a deleted key.
type run struct {
	chunks  []*tree.Leaf // their spans cover the partition
	filter  *filter
	weight  weight
	summary core.Summary
}

// A weight measures some changes.
type weight struct {
	entries int64
	// puts counts the entries that are not deletes, and putBytes their keys and locations.
	puts, putBytes int64
	// unsettled counts the entries of blind writes.
	unsettled int64
	// bytes is about what the entries take when they are stored.
	bytes int64
}

func (a weight) plus(b weight) weight {
	return weight{a.entries + b.entries, a.puts + b.puts, a.putBytes + b.putBytes, a.unsettled + b.unsettled, a.bytes + b.bytes}
}

func (p *partition) weight() (sum weight) {
	for _, r := range p.runs {
		sum = sum.plus(r.weight)
	}
	return sum
}

func newRunSet(partitions []*partition) *runSet {
	s := &runSet{partitions: partitions}
	for _, p := range partitions {
		s.starts, s.ends = append(s.starts, longHead(core.View(p.Lo))), append(s.ends, longHead(core.View(p.Hi)))
		s.weight = s.weight.plus(p.weight())
		s.largestPushBytes = max(s.largestPushBytes, p.leafBytes*5/2+pushFactor*p.weight().putBytes)
		s.mostRuns = max(s.mostRuns, len(p.runs))
		for _, r := range p.runs {
			s.chunks += int64(len(r.chunks))
			s.summary = s.summary.Plus(r.summary)
		}
	}
	return s
}

// around returns key's partition and its span, or nil and the span of the gap that key is in.
func (s *runSet) around(key []byte, at core.Side) (*partition, core.Span) {
	i, r := core.Locate(len(s.partitions), func(i int) core.Span { return s.partitions[i].Span }, key, at)
	if i < 0 {
		return nil, r
	}
	return s.partitions[i], r
}

// longHead returns the first eight bytes of s, padded with zeros.
func longHead(s []byte) uint64 {
	if len(s) >= 8 {
		return binary.BigEndian.Uint64(s)
	}
	return core.Head(s)<<32 | core.Head(s[min(4, len(s)):])
}

// find returns key's partition, or nil. It reads a bound itself only if the heads are equal.
func (s *runSet) find(key []byte) *partition {
	if len(s.partitions) == 0 {
		return nil
	}
	h, i := longHead(key), 0
	for n := len(s.starts); n > 1; n -= n / 2 {
		_, below := bits.Sub64(h, s.starts[i+n/2], 0)
		i += n / 2 & (int(below) - 1) // With no branch, none is mispredicted.
	}
	if s.starts[i] >= h {
		i = sort.Search(i+1, func(i int) bool { return s.partitions[i].Lo > string(key) }) - 1
	}
	if i < 0 || h >= s.ends[i] && string(key) >= s.partitions[i].Hi {
		return nil
	}
	return s.partitions[i]
}

// chunk returns the chunk for a key of the run's partition.
func (r *run) chunk(key []byte, at core.Side) *tree.Leaf {
	return r.chunks[sort.Search(len(r.chunks)-1, func(i int) bool { return !at.Passes(key, r.chunks[i].Bounds().Hi) })]
}

// eachBlob passes each of p's blobs to fn, with its length.
func (p *partition) eachBlob(fn func(ref string, size int)) {
	if p.filter != nil {
		fn(p.filter.ref, p.filter.size+2)
	}
	for _, r := range p.runs {
		fn(r.filter.ref, r.filter.size+2)
		for _, c := range r.chunks {
			b := c.Info()
			fn(b.Ref, b.Size+1)
		}
	}
}

// appendPartition adds p to a directory. Numbers are uvarints, and a field is bytes
// after their length.
//
//	directory | 'D' | partition | partition | ...
//	partition | field: lo | field: hi, empty for no bound | leaf bytes | filter | count of runs | run ...
//	filter    | bytes of its lines, 0 for none | field: ref
//	run       | entries | puts | bytes of their keys and locations | filter | field: chunks
//
// A run with unsettled entries starts with a zero, and then their count.
//
// The chunks are entries that follow lo. Each has a chunk's fence for its key, and
// for its value the bytes of the chunk's entries and then its ref. Unless the chunk's
// summary is zero, a zero byte and the summary come before those.
func appendPartition(b []byte, p *partition, w *core.Encoder) []byte {
	b = wire.AppendField(wire.AppendField(b, core.View(p.Lo)), core.View(storedEnd(p.Hi)))
	b = appendFilter(binary.AppendUvarint(b, uint64(p.leafBytes)), p.filter)
	b = binary.AppendUvarint(b, uint64(len(p.runs)))
	var value []byte
	for _, r := range p.runs {
		if r.weight.unsettled > 0 {
			b = binary.AppendUvarint(append(b, 0), uint64(r.weight.unsettled))
		}
		for _, n := range [...]int64{r.weight.entries, r.weight.puts, r.weight.putBytes} {
			b = binary.AppendUvarint(b, uint64(n))
		}
		w.Reset(p.Lo)
		for _, chunk := range r.chunks {
			c := chunk.Info()
			if value = value[:0]; c.Summary != (core.Summary{}) {
				value = c.Summary.AppendTo(append(value, 0))
			}
			value = append(binary.AppendUvarint(value, uint64(c.Size)), c.Ref...)
			w.Add(core.View(c.Lo), value)
		}
		b = wire.AppendField(appendFilter(b, r.filter), w.Out)
	}
	return b
}

func appendFilter(b []byte, f *filter) []byte {
	if f == nil {
		return append(b, 0, 0)
	}
	return wire.AppendField(binary.AppendUvarint(b, uint64(f.size)), core.View(f.ref))
}

// readRunSet loads a directory.
func readRunSet(l tree.Loader, directory tree.Copies, s *workspace) (found *runSet, err error) {
	if directory == (tree.Copies{}) {
		return newRunSet(nil), nil
	}
	err = directory.Read(func(ref string) error {
		blob, err := l.Load([]byte(ref), nil)
		if err == nil {
			found, err = decodeDirectory(blob, &s.key)
		}
		return err
	})
	return found, err
}

// A directoryDecoder remembers whether anything that it has read was wrong.
type directoryDecoder struct {
	wire.Reader
	key *core.KeyBuffer
	bad bool
}

func decodeDirectory(blob []byte, k *core.KeyBuffer) (*runSet, error) {
	d := directoryDecoder{Reader: wire.NewReader(blob), key: k}
	var leftover []string
	if tag := d.Byte(); tag == core.TagLeftover {
		leftover = d.leftover()
	} else {
		d.require(tag == core.TagDirectory && len(d.Rest()) > 0)
	}
	var partitions []*partition
	var sum weight
	for end := ""; !d.bad && len(d.Rest()) > 0; {
		p := d.partition()
		sum = sum.plus(p.weight())
		d.require(d.OK() && p.Lo >= end && max(sum.entries, sum.putBytes) <= tree.MaxTotal)
		partitions, end = append(partitions, p), p.Hi
	}
	if d.bad {
		return nil, core.Malformed("the directory of the runs is wrong")
	}
	s := newRunSet(partitions)
	s.leftover, s.directoryBytes = leftover, int64(len(blob))
	return s, nil
}

func (d *directoryDecoder) require(ok bool) { d.bad = d.bad || !ok }

func (d *directoryDecoder) number(limit int64) int64 {
	n := d.Uvarint()
	d.require(n <= uint64(limit))
	return int64(min(n, uint64(limit)))
}

func (d *directoryDecoder) partition() *partition {
	p := &partition{Span: core.Span{Lo: string(d.Field()), Hi: string(d.Field())}}
	d.require(max(len(p.Lo), len(p.Hi)) <= core.MaxKeyBytes)
	if p.Hi == "" {
		p.Hi = core.Beyond
	}
	d.require(p.Lo < p.Hi)
	p.leafBytes, p.filter = d.number(tree.MaxTotal), d.filter()
	for n := d.number(maxRuns); n > 0 && !d.bad; n-- {
		p.runs = append(p.runs, d.run(p.Span))
	}
	return p
}

func (d *directoryDecoder) filter() *filter {
	size, ref := int(d.number(maxFilterBytes)), string(d.Field())
	d.require(size%lineBytes == 0 && (size == 0) == (ref == ""))
	if size == 0 {
		return nil
	}
	return &filter{ref: ref, size: size}
}

func (d *directoryDecoder) run(whole core.Span) *run {
	r := &run{weight: weight{entries: d.number(tree.MaxTotal)}}
	if r.weight.entries == 0 {
		r.weight.unsettled, r.weight.entries = d.number(tree.MaxTotal), d.number(tree.MaxTotal)
	}
	r.weight.puts, r.weight.putBytes = d.number(tree.MaxTotal), d.number(tree.MaxTotal)
	r.filter = d.filter()
	var chunks []tree.BlobInfo
	err := core.EachEntry(d.Field(), whole.Lo, tree.MaxLeafBytes, d.key, func(fence, value []byte) error {
		var sum core.Summary
		if len(value) > 0 && value[0] == 0 {
			sum, value = core.CutSummary(value[1:])
		}
		v := wire.NewReader(value)
		size := v.Uvarint()
		d.require(size > 0 && size <= tree.MaxLeafBytes && len(v.Rest()) > 0 && string(fence) < whole.Hi)
		c := tree.BlobInfo{Span: core.Span{Lo: string(fence), Hi: whole.Hi}, Size: int(min(size, tree.MaxLeafBytes)), Summary: sum, Ref: string(v.Rest())}
		if n := len(chunks); n > 0 {
			chunks[n-1].Hi = c.Lo
		}
		chunks, r.summary = append(chunks, c), r.summary.Plus(sum)
		r.weight.bytes += int64(c.Size)
		return nil
	})
	for _, c := range chunks {
		r.chunks = append(r.chunks, tree.SavedChunk(c))
	}
	d.require(err == nil && r.filter != nil && len(chunks) > 0 && chunks[0].Lo == whole.Lo)
	// What a run claims to hold sets the reserve, so it must fit in its chunks.
	d.require(max(r.weight.puts, r.weight.unsettled) <= r.weight.entries && r.weight.entries <= r.weight.bytes &&
		r.weight.putBytes <= r.weight.bytes+r.weight.puts*core.MaxKeyBytes)
	return r
}
