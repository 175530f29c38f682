package store

import (
	"iter"
	"slices"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/cache"
)

// Get returns key's value, in buf's storage if it fits. It takes no lock of the store's.
func (s *Store) Get(key, buf []byte) ([]byte, error) {
	pin, err := s.space.Pin()
	if err != nil {
		return nil, err
	}
	defer s.space.Unpin(pin)
	var scratch [64]byte
	pointer, err := s.found(s.tree.Get(key, scratch[:0]))
	if err != nil {
		return nil, err
	}
	return s.value(pointer, buf)
}

// Size returns the length of key's value, and does not read it.
func (s *Store) Size(key []byte) (int64, error) {
	pin, err := s.space.Pin()
	if err != nil {
		return 0, err
	}
	defer s.space.Unpin(pin)
	var scratch [64]byte
	return s.size(s.found(s.tree.Get(key, scratch[:0])))
}

// Get is [Store.Get] at the view's moment.
func (v *View) Get(key, buf []byte) ([]byte, error) {
	call, err := v.enter()
	if err != nil {
		return nil, err
	}
	defer v.leave(call)
	var scratch [64]byte
	pointer, err := v.s.found(v.lookUp(key, scratch[:0]))
	if err != nil {
		return nil, err
	}
	return v.s.value(pointer, buf)
}

// Size is [Store.Size] at the view's moment.
func (v *View) Size(key []byte) (int64, error) {
	call, err := v.enter()
	if err != nil {
		return 0, err
	}
	defer v.leave(call)
	var scratch [64]byte
	return v.s.size(v.s.found(v.lookUp(key, scratch[:0])))
}

// found turns the result of a lookup into a pointer or an error. It asks the health afterwards,
// since a lookup may have waited for a batch that then failed halfway.
func (s *Store) found(pointer []byte, found bool, err error) ([]byte, error) {
	switch unfit := s.health.Read(); {
	case unfit != nil:
		return nil, unfit
	case err != nil:
		return nil, IndexError(err)
	case !found:
		return nil, fault.ErrNotFound
	}
	return pointer, nil
}

func (s *Store) size(pointer []byte, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return s.Zone().SizeOf(pointer)
}

// value reads what a pointer names. The caller keeps its blocks from reuse.
func (s *Store) value(pointer, buf []byte) ([]byte, error) {
	reader := s.reader()
	p, err := reader.Zone.Parse(pointer)
	if err != nil {
		return nil, err
	}
	return readThrough(s.cache, reader, &p, buf, cache.ForGet)
}

// readThrough is [datazone.Reader.Read] through a cache, which may be nil.
func readThrough(c *cache.Cache, reader *datazone.Reader, p *datazone.Pointer, buf []byte, use cache.Use) ([]byte, error) {
	if c == nil || p.Blocks() == 0 {
		return reader.Read(p, buf)
	}
	if int64(cap(buf)) < p.Size {
		buf = make([]byte, p.Size)
	}
	if buf = buf[:p.Size]; c.Get(p, buf, use) {
		return buf, nil
	}
	loaded, err := reader.Load(p)
	if err != nil {
		return nil, err
	}
	defer loaded.Release()
	copy(buf, loaded.Value)
	c.Admit(p, loaded.Blocks, use)
	return buf, nil
}

// manyAtOnce is how many keys GetMany looks up and reads together.
const manyAtOnce = 128

// GetMany yields the result of Get for each key in order, and reads many in parallel.
// The values are the caller's to keep. A nil key is not looked up, and has no value and no error.
func (v *View) GetMany(keys [][]byte) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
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
				if !yield(value, err) {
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
	var scratch [64]byte
	pointers := make([]byte, 0, 16*len(keys))
	for i, key := range keys {
		var pointer []byte
		if errs[i] = refusal; refusal == nil && key != nil {
			pointer, errs[i] = v.s.found(v.lookUp(key, scratch[:0]))
		}
		pointers = append(pointers, pointer...)
		b.Items = append(b.Items, index.Item{Loc: pointers[len(pointers)-len(pointer):]})
	}
	return errs
}
