package main

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/untorn-kv/untorn/bench/internal/measure"
	"github.com/untorn-kv/untorn/bench/internal/store"
)

const (
	keyBytes     = len(measure.Key{})
	versionBytes = 8
	// batchPairs is the size of a batch, in loading and in the row of ordered batches.
	batchPairs = 1000
	// A bucket is all the keys that start with the same four digits.
	bucketBits = 16
	buckets    = 1 << bucketBits
)

// A shape says how much data there is.
type shape struct {
	DataBytes  int64
	ValueBytes int
}

func (s shape) Bytes() int64   { return s.DataBytes }
func (s shape) Records() int64 { return s.DataBytes / int64(keyBytes+s.ValueBytes) }

// A dataset knows what a store must hold. A value is a version number, followed by
// random bytes that the key and the version choose. So any value can be checked in full
// from its key alone, however often it has been overwritten.
type dataset struct {
	shape
	tails measure.Values
	// below[b] is the number of keys in the buckets before b.
	below []int64
	// least and greatest are the first and the last key.
	least, greatest position
}

func newDataset(s shape) *dataset {
	d := &dataset{shape: s, tails: measure.NewValues(s.ValueBytes - versionBytes), below: make([]int64, buckets+1)}
	least, greatest := uint64(math.MaxUint64), uint64(0)
	for record := range s.Records() {
		number := measure.Scramble(record)
		d.below[number>>(64-bucketBits)+1]++
		least, greatest = min(least, number), max(greatest, number)
	}
	for bucket := range buckets {
		d.below[bucket+1] += d.below[bucket]
	}
	var key measure.Key
	d.least = positionOf(key.SetNumber(least))
	d.greatest = positionOf(key.SetNumber(greatest))
	return d
}

// A position is a key in a form that is quick to keep and to compare.
type position struct{ high, low uint64 }

func positionOf(key []byte) position {
	return position{binary.BigEndian.Uint64(key), binary.BigEndian.Uint64(key[8:])}
}

func (p position) before(q position) bool {
	return p.high < q.high || p.high == q.high && p.low < q.low
}

func (p position) key() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, p.high), p.low)
}

func versionOf(value []byte) uint64 { return binary.BigEndian.Uint64(value) }

func (d *dataset) tail(at position, version uint64) []byte {
	return d.tails.Of(int64(at.high*0x9e3779b97f4a7c15 + at.low + version))
}

// appendValue appends one version of a key's value to buf.
func (d *dataset) appendValue(buf, key []byte, version uint64) []byte {
	return append(binary.BigEndian.AppendUint64(buf, version), d.tail(positionOf(key), version)...)
}

// isRight compares every byte of a value with what its key must have.
func (d *dataset) isRight(at position, value []byte) bool {
	return len(value) == d.ValueBytes && bytes.Equal(value[versionBytes:], d.tail(at, versionOf(value)))
}

// bucketRange returns the range of the buckets from first up to end, and how many keys it has.
func (d *dataset) bucketRange(first, end int) (r store.Range, keys int64) {
	r.Start = new(measure.Key).SetNumber(uint64(first) << (64 - bucketBits))
	if end < buckets {
		r.End = new(measure.Key).SetNumber(uint64(end) << (64 - bucketBits))
	}
	return r, d.below[end] - d.below[first]
}

// A batch is a list of pairs whose memory is used again.
type batch struct {
	pairs []store.Pair
	arena []byte
}

func (b *batch) reset() { b.pairs, b.arena = b.pairs[:0], b.arena[:0] }

// add adds a copy of key, with the first version of its value.
func (b *batch) add(d *dataset, key []byte) {
	start := len(b.arena)
	b.arena = d.appendValue(append(b.arena, key...), key, 0)
	b.pairs = append(b.pairs, store.Pair{Key: b.arena[start:][:keyBytes], Value: b.arena[start+keyBytes:]})
}

// batches yields the keys with the numbers numberOf(first) up to numberOf(end), with their values.
func (d *dataset) batches(first, end, size int64, numberOf func(int64) uint64) iter.Seq[[]store.Pair] {
	return func(yield func([]store.Pair) bool) {
		var (
			b   batch
			key measure.Key
		)
		for start := first; start < end; start += size {
			b.reset()
			for i := start; i < min(start+size, end); i++ {
				b.add(d, key.SetNumber(numberOf(i)))
			}
			if !yield(b.pairs) {
				return
			}
		}
	}
}

func (d *dataset) Shuffled(first, end int64) iter.Seq[[]store.Pair] {
	return d.batches(first, end, batchPairs, measure.Scramble)
}

func (d *dataset) Sorted(end int64) iter.Seq[[]store.Pair] {
	numbers := make([]uint64, end)
	for record := range end {
		numbers[record] = measure.Scramble(record)
	}
	slices.Sort(numbers)
	return d.batches(0, end, int64(16<<20/(keyBytes+d.ValueBytes)), func(i int64) uint64 { return numbers[i] })
}
