package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/measure"
	"github.com/untorn-kv/untorn/bench/internal/store"
)

// errWrong marks an answer that a store should not have given.
var errWrong = errors.New("wrong answer")

// A client is one goroutine's use of a store. It checks every answer, and allocates
// nothing for a get or a short scan, so that a rate is the store's and not the client's.
type client struct {
	*dataset
	db store.DB
	// done counts what the row's rate is made of: calls, keys or values.
	done int64
	// deadline is the end of the slice, at which a pass over everything pauses.
	deadline time.Time
	// wrong is the first wrong answer of the current call.
	wrong error

	draws        int64
	keys         [5]measure.Key
	keyList      [][]byte
	buf, written []byte
	// version is that of the last value that a get returned.
	version uint64
	scan    scanState
	// passed counts the keys of a pass over everything, which goes on at resumeAt.
	passed   int64
	resumeAt []byte
	appended batch

	// These are methods, bound once because binding allocates.
	onValue, onMissing, onScanned store.Visit
	onModify                      func(old []byte) []byte

	_ [64]byte // keeps the next client off this one's last cache line
}

// newClient returns a client whose random keys depend only on seed, so each store is asked the same.
func newClient(d *dataset, db store.DB, seed int) *client {
	c := &client{dataset: d, db: db, draws: int64(seed+1) << 40}
	c.buf, c.written = make([]byte, 0, d.ValueBytes+64), make([]byte, 0, d.ValueBytes+64)
	c.onValue, c.onMissing, c.onScanned, c.onModify = c.checkValue, c.checkMissing, c.checkScanned, c.nextVersion
	for i := range c.keys {
		c.keyList = append(c.keyList, c.keys[i][:])
	}
	return c
}

// draw returns a random number below n.
func (c *client) draw(n int64) int64 {
	c.draws++
	return int64(measure.Scramble(c.draws) % uint64(n))
}

func (c *client) anyKey() []byte { return c.keys[0].Set(c.draw(c.Records())) }

// fail notes a wrong answer, and returns false so that a visit can end with it.
func (c *client) fail(format string, args ...any) bool {
	if c.wrong == nil {
		c.wrong = fmt.Errorf("%w: %s", errWrong, fmt.Sprintf(format, args...))
	}
	return false
}

// finish ends a call that counts for n, and returns its error or its wrong answer.
func (c *client) finish(n int64, err error) error {
	c.done += n
	if err == nil {
		err = c.wrong
	}
	c.wrong = nil
	return err
}

func (c *client) checkValue(key, value []byte) bool {
	if !c.isRight(positionOf(key), value) {
		return c.fail("key %q has a value of %d bytes that was never written", key, len(value))
	}
	c.version = versionOf(value)
	return true
}

func (c *client) checkMissing(key, value []byte) bool {
	return value == nil || c.fail("key %q was never written, but has a value", key)
}

func (c *client) get() error { return c.finish(1, c.db.Read(c.anyKey(), c.buf, c.onValue)) }

func (c *client) getMissing() error {
	return c.finish(1, c.db.Read(c.keys[0].Set(c.Records()+c.draw(1<<39)), c.buf, c.onMissing))
}

func (c *client) getTogether() error {
	for i := range c.keys {
		c.keys[i].Set(c.draw(c.Records()))
	}
	return c.finish(1, c.db.ReadTogether(c.keyList, c.buf, c.onValue))
}

// A scanState follows one scan, listing or cursor.
type scanState struct {
	reverse, keysOnly bool
	// limit is the number of keys to visit. With none, the scan stops at the client's deadline.
	limit, seen int64
	// last is the last key seen, and at first a position just outside the range.
	last position
}

// scanFrom returns the state for a forward scan whose first key is start or later.
func scanFrom(start []byte, limit int64) scanState {
	s := scanState{limit: limit}
	if start != nil {
		s.last = positionOf(start)
		s.last.low--
	}
	return s
}

// scanBefore returns the state for a reverse scan of the keys before end.
func scanBefore(end []byte, limit int64) scanState {
	s := scanState{limit: limit, reverse: true, last: position{high: math.MaxUint64}}
	if end != nil {
		s.last = positionOf(end)
	}
	return s
}

func (c *client) checkScanned(key, value []byte) bool { return c.step(&c.scan, key, value) }

// step checks the next pair of a scan, and reports whether the scan goes on.
func (c *client) step(s *scanState, key, value []byte) bool {
	if len(key) != keyBytes {
		return c.fail("key %q was never written", key)
	}
	at := positionOf(key)
	if at == s.last || at.before(s.last) != s.reverse {
		return c.fail("key %q is out of order", key)
	}
	if !s.keysOnly && !c.isRight(at, value) {
		return c.checkValue(key, value)
	}
	s.last = at
	s.seen++
	if s.limit == 0 {
		return s.seen%1024 != 0 || time.Now().Before(c.deadline)
	}
	return s.seen < s.limit
}

// atEnd reports whether the scan has seen the last key in its direction.
func (c *client) atEnd() bool {
	if c.scan.reverse {
		return c.scan.last == c.least
	}
	return c.scan.last == c.greatest
}

func (c *client) finishShortScan(err error) error {
	if c.scan.seen != c.scan.limit && !c.atEnd() {
		c.fail("a scan of %d keys ended after %d", c.scan.limit, c.scan.seen)
	}
	return c.finish(1, err)
}

func (c *client) scanSome(limit int, reverse bool) error {
	key, r := c.anyKey(), store.Range{}
	if reverse {
		r.End, c.scan = key, scanBefore(key, int64(limit))
	} else {
		r.Start, c.scan = key, scanFrom(key, int64(limit))
	}
	return c.finishShortScan(c.db.Scan(r, reverse, limit, c.onScanned))
}

func (c *client) list(limit int) error {
	key := c.anyKey()
	c.scan = scanState{keysOnly: true, limit: int64(limit), last: positionOf(key)}
	return c.finishShortScan(c.db.List(key, limit, c.onScanned))
}

func (c *client) seekAndStep(steps int64) error {
	key := c.anyKey()
	c.scan = scanFrom(key, 1+steps)
	return c.finishShortScan(c.db.Walk(key, c.onScanned))
}

func (c *client) scanAll() error {
	c.scan = scanFrom(c.resumeAt, 0)
	return c.finishPass(c.db.Scan(store.Range{Start: c.resumeAt}, false, 0, c.onScanned))
}

func (c *client) scanAllInReverse() error {
	c.scan = scanBefore(c.resumeAt, 0)
	return c.finishPass(c.db.Scan(store.Range{End: c.resumeAt}, true, 0, c.onScanned))
}

func (c *client) walkAll() error {
	c.scan = scanFrom(c.resumeAt, 0)
	return c.finishPass(c.db.Walk(c.resumeAt, c.onScanned))
}

// finishPass notes where a pass over everything goes on, since one pass may take many slices.
func (c *client) finishPass(err error) error {
	c.passed += c.scan.seen
	switch next := c.scan.last; {
	case c.atEnd():
		if c.passed != c.Records() {
			c.fail("a pass saw %d keys of %d", c.passed, c.Records())
		}
		c.passed, c.resumeAt = 0, nil
	case time.Now().Before(c.deadline):
		c.fail("a pass ended after %d keys of %d", c.passed, c.Records())
	case c.scan.reverse:
		c.resumeAt = next.key()
	default:
		next.low++
		c.resumeAt = next.key()
	}
	return c.finish(c.scan.seen, err)
}

// scanBuckets reads the buckets from first up to end, or stops at the deadline.
func (c *client) scanBuckets(first, end int) error {
	r, want := c.bucketRange(first, end)
	c.scan = scanFrom(r.Start, 0)
	err := c.db.Scan(r, false, 0, c.onScanned)
	if c.scan.seen != want && time.Now().Before(c.deadline) {
		c.fail("a scan from %q saw %d keys of %d", r.Start, c.scan.seen, want)
	}
	return c.finish(c.scan.seen, err)
}

// join merges the keys under two prefixes by what follows the prefix. The prefixes are
// of the length that gives each range between 500 and 8,000 keys.
func (c *client) join() error {
	digits, width := 0, buckets
	for keys := c.Records(); keys > 8000 && width > 1; keys /= 16 {
		digits, width = digits+1, width/16
	}
	anyRange := func() (store.Range, int64) {
		first := int(c.draw(int64(buckets/width))) * width
		return c.bucketRange(first, first+width)
	}
	left, wantLeft := anyRange()
	right, wantRight := anyRange()
	l, r := scanFrom(left.Start, math.MaxInt64), scanFrom(right.Start, math.MaxInt64)
	err := c.db.Join(left, right, func(nextLeft, nextRight store.Cursor) {
		advance := func(s *scanState, next store.Cursor) []byte {
			if key, value := next(); key != nil && c.step(s, key, value) {
				return key[digits:]
			}
			return nil
		}
		for a, b := advance(&l, nextLeft), advance(&r, nextRight); a != nil || b != nil; {
			if b == nil || a != nil && bytes.Compare(a, b) <= 0 {
				a = advance(&l, nextLeft)
			} else {
				b = advance(&r, nextRight)
			}
		}
	})
	if l.seen != wantLeft || r.seen != wantRight {
		c.fail("a join saw %d and %d keys of %d and %d", l.seen, r.seen, wantLeft, wantRight)
	}
	return c.finish(l.seen+r.seen, err)
}

// count counts a random range of whole buckets that has just over the given
// number of keys, or half of the keys if that is fewer.
func (c *client) count(keys int64) error {
	keys = min(keys, c.Records()/2)
	after, _ := slices.BinarySearch(c.below, c.draw(c.Records()-keys)+1)
	first := after - 1
	end, _ := slices.BinarySearch(c.below, c.below[first]+keys)
	r, want := c.bucketRange(first, end)
	got, err := c.db.Count(r)
	if got != want {
		c.fail("a count from %q gave %d keys of %d", r.Start, got, want)
	}
	return c.finish(1, err)
}

func (c *client) overwrite() error { return c.put(c.anyKey(), uint64(c.draws)) }

func (c *client) put(key []byte, version uint64) error {
	return c.finish(1, c.db.Put(key, c.appendValue(c.written, key, version)))
}

func (c *client) modify() error { return c.finish(1, c.db.Modify(c.anyKey(), c.buf, c.onModify)) }

func (c *client) nextVersion(old []byte) []byte {
	key := c.keys[0][:]
	c.checkValue(key, old)
	return c.appendValue(c.written, key, c.version+1)
}

// appendBatch writes new keys that follow all others.
func (c *client) appendBatch() error {
	c.appended.reset()
	for range batchPairs {
		c.draws++
		key := c.keys[0].SetNumber(uint64(c.draws))
		key[0] = store.AppendPrefix
		c.appended.add(c.dataset, key)
	}
	return c.finish(batchPairs, c.db.Append(c.appended.pairs))
}
