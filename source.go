package untorn

import (
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// A source is what a [Reader] reads from.
type source interface {
	Get(key, buf []byte) ([]byte, error)
	Stat(key []byte) (view.Info, error)
	// getMany is [view.View.GetMany]. If it returns an error, it has yielded nothing.
	getMany(keys [][]byte, yield func(view.Found, error) bool) error
	// iterate returns an iterator that will stay within keys.
	iterate(keys keyrange.Range, use purpose, opts view.CursorOptions) (view.Iterator, error)
}

// A purpose is the call that an iterator serves.
type purpose uint8

const (
	forScan purpose = iota
	forList
	forCount
	forCursor
)

// present is the source of an [Engine]. It takes a view for each call that needs one.
type present struct{ *store.Store }

func (p present) getMany(keys [][]byte, yield func(view.Found, error) bool) error {
	view, err := p.View(false)
	if err != nil {
		return err
	}
	defer view.End(ErrEnded)
	return oneMoment{view}.getMany(keys, yield)
}

func (p present) iterate(_ keyrange.Range, use purpose, opts view.CursorOptions) (view.Iterator, error) {
	if use == forList {
		return p.Cursor(opts), nil
	}
	return p.ViewCursor(use != forCursor, opts)
}

// oneMoment is the source of a [Snapshot].
type oneMoment struct{ *view.View }

func (m oneMoment) getMany(keys [][]byte, yield func(view.Found, error) bool) error {
	m.GetMany(keys)(yield)
	return nil
}

func (m oneMoment) iterate(_ keyrange.Range, _ purpose, opts view.CursorOptions) (view.Iterator, error) {
	if err := m.Err(); err != nil {
		return nil, err
	}
	return m.Cursor(opts), nil
}

// A txSource reads through a transaction for as long as that runs.
type txSource struct{ *Tx }

func (s txSource) Get(key, buf []byte) ([]byte, error) {
	attempt, err := s.running()
	if err != nil {
		return nil, err
	}
	return attempt.Get(key, buf)
}

func (s txSource) Stat(key []byte) (view.Info, error) {
	attempt, err := s.running()
	if err != nil {
		return view.Info{}, err
	}
	return attempt.Stat(key)
}

func (s txSource) getMany(keys [][]byte, yield func(view.Found, error) bool) error {
	attempt, err := s.running()
	if err != nil {
		return err
	}
	return attempt.GetMany(keys, yield)
}

func (s txSource) iterate(keys keyrange.Range, use purpose, opts view.CursorOptions) (view.Iterator, error) {
	attempt, err := s.running()
	if err != nil {
		return nil, err
	}
	return attempt.Cursor(keys, opts, use == forCursor)
}
