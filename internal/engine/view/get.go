package view

import (
	"cmp"
	"iter"
	"slices"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/engine/memtable"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// Get returns key's latest value, in buf's storage if it fits.
func (s *Source) Get(key, buf []byte) ([]byte, error) {
	pin, err := s.space.Pin()
	if err != nil {
		return nil, err
	}
	defer s.space.Unpin(pin)

	var scratch entryBuffer
	entry, err := s.lookUp(key, scratch[:0])
	if err != nil {
		return nil, err
	}
	return s.value(entry, buf)
}

// An Info describes a value. Expires is as in [stamp.Stamp].
type Info struct{ Size, Expires int64 }

// Stat describes key's latest value, and does not read it.
func (s *Source) Stat(key []byte) (Info, error) {
	pin, err := s.space.Pin()
	if err != nil {
		return Info{}, err
	}
	defer s.space.Unpin(pin)

	var scratch entryBuffer
	return s.info(s.lookUp(key, scratch[:0]))
}

// Get is [Source.Get] at the view's moment.
func (v *View) Get(key, buf []byte) ([]byte, error) {
	call, err := v.enter()
	if err != nil {
		return nil, err
	}
	defer v.leave(call)

	var scratch entryBuffer
	entry, err := v.lookUp(key, scratch[:0])
	if err != nil {
		return nil, err
	}
	return v.s.value(entry, buf)
}

// Stat is [Source.Stat] at the view's moment.
func (v *View) Stat(key []byte) (Info, error) {
	call, err := v.enter()
	if err != nil {
		return Info{}, err
	}
	defer v.leave(call)

	var scratch entryBuffer
	return v.s.info(v.lookUp(key, scratch[:0]))
}

// An entryBuffer holds any entry but that of a value in scattered blocks.
type entryBuffer [stamp.MaxBytes + 1 + datazone.MaxInlineBytes]byte

// lookUp returns key's latest entry, in buf's storage if it fits. The caller holds a pin.
func (s *Source) lookUp(key, buf []byte) ([]byte, error) {
	m := s.latest.Load()
	entry, err := s.find(s.unapplied(m), nil, key, buf)
	if s.latest.Load() != m { // The index may have been in the middle of a commit that m lacks.
		return s.lookUpInView(key, buf)
	}
	if stamp.Expires(entry) && stamp.Of(entry).ExpiredAt(s.Now()) {
		return nil, fault.ErrNotFound
	}
	return entry, err
}

// lookUpInView is lookUp for a reader that commits overtake. The caller's pin keeps the value once the view has ended.
func (s *Source) lookUpInView(key, buf []byte) (entry []byte, err error) {
	err = s.briefly(func(v *View) error {
		call, err := v.enter()
		if err != nil {
			return err
		}
		defer v.leave(call)
		entry, err = v.lookUp(key, buf)
		return err
	})
	return entry, err
}

// lookUp is [Source.lookUp] at the view's moment.
func (v *View) lookUp(key, buf []byte) (entry []byte, err error) {
	b := v.base.Load()
	entry, err = v.s.find(v.unapplied(b), b, key, buf)
	if frozen := v.base.Load(); frozen != b { // The live index may have moved past the view's moment meanwhile.
		entry, err = v.s.find(v.unapplied(frozen), frozen, key, buf)
	}
	if stamp.Expires(entry) && stamp.Of(entry).ExpiredAt(v.now) {
		return nil, fault.ErrNotFound
	}
	return entry, err
}

// unapplied returns what a base, or with nil the live index, may lack of the view's moment.
func (v *View) unapplied(b *base) memtable.Table {
	if b == nil {
		return v.s.unapplied(&v.moment)
	}
	return v.table.Since(b.Seq)
}

// find looks key up in a memtable that lies over a base, or with nil over the live index. It also finds an entry that has expired.
func (s *Source) find(table memtable.Table, b *base, key, buf []byte) (entry []byte, err error) {
	recent := table.Find(key)
	switch entry = buf; {
	case recent.Decided:
	case b == nil:
		entry, _, err = s.tree.Get(key, buf)
	default:
		entry, _, err = b.Index.Get(key, buf)
	}
	if closed := s.health.Read(); closed != nil || err != nil {
		return nil, cmp.Or(closed, state.IndexError(err))
	}
	if entry = recent.Over(key, entry); len(entry) == 0 {
		return nil, fault.ErrNotFound
	}
	return entry, nil
}

func (s *Source) info(entry []byte, err error) (Info, error) {
	if err != nil {
		return Info{}, err
	}
	size, err := s.state.Zone().SizeOf(entry)
	return Info{size, stamp.ExpiryOf(entry)}, err
}

// value reads what a pointer names. The caller keeps its blocks from reuse.
func (s *Source) value(pointer, buf []byte) ([]byte, error) {
	if value := datazone.InlineValue(pointer); value != nil {
		return append(buf[:0], value...), nil
	}
	reader := s.state.Reader()
	p, err := reader.Zone.Parse(pointer)
	if err != nil {
		return nil, err
	}
	return s.cache.ReadThrough(reader, &p, buf, cache.ForGet)
}

// manyAtOnce is how many keys GetMany looks up and reads together.
const manyAtOnce = 128

// A Found is a value with its expiry, which is as in [stamp.Stamp].
type Found struct {
	Value   []byte
	Expires int64
}

// GetMany yields the result of Get for each key in order, and reads many in parallel.
// The values are the caller's to keep. A nil key is not looked up, and has no value and no error.
func (v *View) GetMany(keys [][]byte) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		b := batchPool.Get().(*batch)
		defer b.recycle()
		opts := CursorOptions{Keep: true, use: cache.ForGet}
		for some := range slices.Chunk(keys, manyAtOnce) {
			errs := v.locate(some, b)
			for i := range some {
				value, err := []byte(nil), errs[i]
				if err == nil && some[i] != nil {
					value, err = b.value(v, i, reach{manyAtOnce, manyAtOnce, maxBatchBytes}, &opts)
				}
				if !yield(Found{value, stamp.ExpiryOf(b.Items[i].Loc)}, err) {
					return
				}
			}
		}
	}
}

// locate gives b an item for each key. That of a key which has an error is empty.
func (v *View) locate(keys [][]byte, b *batch) (errs [manyAtOnce]error) {
	b.reset()
	call, refusal := v.enter()
	if refusal == nil {
		defer v.leave(call)
		absent := slices.DeleteFunc(slices.Clone(keys), func(key []byte) bool { return key == nil || v.s.tree.AtHand(key) })
		if len(absent) > 1 {
			_ = v.s.tree.Prefetch(absent) // The lookups meet any error again.
		}
	}
	var scratch entryBuffer
	pointers := make([]byte, 0, 16*len(keys))
	for i, key := range keys {
		var pointer []byte
		if errs[i] = refusal; refusal == nil && key != nil {
			pointer, errs[i] = v.lookUp(key, scratch[:0])
		}
		pointers = append(pointers, pointer...)
		b.Items = append(b.Items, index.Item{Loc: pointers[len(pointers)-len(pointer):]})
	}
	return errs
}
