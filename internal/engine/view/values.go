package view

import (
	"slices"
	"sync"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/cache"
)

const (
	// A window of values is small enough to stay in the processor's cache until it has been handed out.
	maxWindowBytes = 32 << 10
	// maxBatchBytes bounds the values that are read from the device together.
	maxBatchBytes = 1 << 20
	// A batch keeps no more memory than this for its next use.
	maxIdleBatchBytes = 2 * maxBatchBytes
)

// A batch is a page of the index, and the values of some of its items: the window.
type batch struct {
	page
	// The window starts at item from, and has a lookup for each item.
	from int
	cache.Scan
	// used is the most lookups that there have been since forget.
	used int
	// errs has the errors of the lookups that failed, by their place in the window.
	errs   map[int]error
	memory []byte
	// cold says that the device was read for this page.
	cold bool

	// These are for a batch that is read ahead.
	reading    sync.WaitGroup
	aheadBytes int64
}

var batchPool = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) reset() {
	b.Items, b.from, b.Lookups, b.errs, b.cold = b.Items[:0], 0, b.Lookups[:0], nil, false
}

// forget drops what would keep much memory alive while the batch is idle.
func (b *batch) forget() {
	clear(b.Lookups[:b.used])
	b.used = 0
	if cap(b.memory) > maxIdleBatchBytes {
		b.memory = nil
	}
}

func (b *batch) recycle() {
	b.forget()
	batchPool.Put(b)
}

// A reach is how much to read along with a value that is asked for.
type reach struct {
	// fromCache and fromDevice count values. bytes bounds their size.
	fromCache, fromDevice int
	bytes                 int64
}

// value returns the value of item i.
func (b *batch) value(v *View, i int, r reach, opts *CursorOptions) ([]byte, error) {
	if i < b.from || i >= b.from+len(b.Lookups) {
		if err := b.openWindow(v, i, r.fromCache, r.bytes, opts); err != nil {
			return nil, err
		}
	}
	at := i - b.from
	if !b.Lookups[at].Done {
		if err := b.readMisses(v, at, r.fromDevice, opts); err != nil {
			return nil, err
		}
	}
	if b.errs != nil && b.errs[at] != nil {
		return nil, b.errs[at]
	}
	return b.Lookups[at].Value, nil
}

// openWindow starts a window at item from, with at least one item, and fills in the values that the cache has.
func (b *batch) openWindow(v *View, from, count int, maxBytes int64, opts *CursorOptions) error {
	call, err := v.enter()
	if err != nil {
		return err
	}
	defer v.leave(call)
	b.from, b.errs, b.Scan = from, nil, cache.Scan{Lookups: b.Lookups, Reverse: b.Reverse}
	reader := v.s.state.Reader()
	memory := b.memoryFor(b.parse(reader.Zone, count, maxBytes), opts.Keep)
	missing := 0
	for i := range b.Lookups {
		l := &b.Lookups[i]
		l.Value, memory = memory[:l.Pointer.Size:l.Pointer.Size], memory[l.Pointer.Size:]
		if l.Done = l.Pointer.Blocks() == 0; !l.Done {
			missing++
		} else if _, err := reader.Read(&l.Pointer, l.Value); err != nil {
			b.fail(i, err)
		}
	}
	switch c := v.s.cache; {
	case c == nil || opts.Uncached || missing == 0:
	case opts.use == cache.ForScan:
		missing = c.GetScan(&b.Scan)
	default:
		missing = c.GetAll(b.Lookups, opts.use)
	}
	if missing == 0 {
		b.windowDone(v, opts)
	}
	return nil
}

// windowDone comes once all of the window's values have been read. The caller holds a pin.
func (b *batch) windowDone(v *View, opts *CursorOptions) {
	v.letGo(b.Items[b.from:][:len(b.Lookups)])
	if c := v.s.cache; c != nil && !opts.Uncached && opts.use == cache.ForScan && b.errs == nil {
		c.AdmitScan(&b.Scan)
	}
}

// parse makes the lookups of a new window, and returns the size of their values.
func (b *batch) parse(zone datazone.Zone, count int, maxBytes int64) (bytes int64) {
	items := b.Items[b.from:min(b.from+count, len(b.Items))]
	b.Lookups = slices.Grow(b.Lookups[:0], len(items))[:len(items)]
	b.used = max(b.used, len(items))
	for i := range items {
		p := &b.Lookups[i].Pointer
		if len(items[i].Loc) == 0 {
			*p = datazone.Pointer{}
		} else if err := zone.ParseInto(p, items[i].Loc); err != nil {
			b.fail(i, err)
		}
		if i > 0 && bytes+p.Size > maxBytes {
			b.Lookups = b.Lookups[:i]
			break
		}
		bytes += p.Size
	}
	return bytes
}

func (b *batch) memoryFor(bytes int64, keep bool) []byte {
	if keep {
		return make([]byte, bytes)
	}
	if int64(cap(b.memory)) < bytes || b.memory == nil {
		b.memory = make([]byte, bytes+bytes/4)
	}
	return b.memory[:bytes]
}

func (b *batch) fail(at int, err error) {
	if b.errs == nil {
		b.errs = map[int]error{}
	}
	b.errs[at] = err
}

// readMisses reads the values that the cache lacked, among count lookups from a place in the window.
func (b *batch) readMisses(v *View, at, count int, opts *CursorOptions) error {
	var places []int
	var pointers []datazone.Pointer
	for i := at; i < min(at+count, len(b.Lookups)); i++ {
		if !b.Lookups[i].Done {
			places, pointers = append(places, i), append(pointers, b.Lookups[i].Pointer)
		}
	}
	if len(places) == 0 {
		return nil
	}
	call, err := v.enter()
	if err != nil {
		return err
	}
	defer v.leave(call)
	b.cold = true
	_ = v.s.state.Reader().LoadEach(pointers, func(i int, loaded datazone.Loaded, err error) error {
		l := &b.Lookups[places[i]]
		l.Done = true
		if err != nil {
			b.fail(places[i], err)
			return nil
		}
		copy(l.Value, loaded.Value)
		if c := v.s.cache; c != nil && !opts.Uncached {
			c.Admit(&l.Pointer, loaded.Blocks, opts.use)
		}
		return nil
	})
	if !slices.ContainsFunc(b.Lookups, func(l cache.Lookup) bool { return !l.Done }) {
		b.windowDone(v, opts)
	}
	v.Moving()
	return nil
}
