package cache

import (
	"sync"
	"sync/atomic"
)

// moveBytes, and a few times its own size, is the most that one new value makes a
// shard copy to find it room. Past that it is not kept, so the lock is never held for long.
const moveBytes = 128 << 10

type shard struct {
	table       atomic.Pointer[table]
	trial, main ring

	mu      sync.Mutex
	entries int
	// budget is what is left of the bytes that may be moved for the value being added.
	budget int64
	_      [cacheLine]byte
}

func (s *shard) init(bytes int64) {
	s.trial.init(bytes / 10)
	s.main.init(bytes - bytes/10)
	s.table.Store(newTable(16))
}

func (s *shard) close() {
	s.trial.close()
	s.main.close()
	s.table.Store(newTable(2))
}

func (s *shard) ringOf(sl slot) *ring {
	if sl&inMain != 0 {
		return &s.main
	}
	return &s.trial
}

// A place is where a key was found.
type place struct {
	table    *table
	index    uint64
	slot     slot
	ring     *ring
	at, size int64
}

// find needs no lock, but without it the answer may be out of date, or wrong if
// the ring no longer holds the position.
func (s *shard) find(key Key) (place, bool) {
	t, mixed := s.table.Load(), key.mixed()
	for i := t.wrap(mixed); ; i = t.wrap(i + 1) {
		sl := slot(t.slots[i].Load())
		if sl == 0 {
			return place{}, false
		}
		if sl&tagMask != tagOf(mixed) {
			continue
		}
		r := s.ringOf(sl)
		if found, size := r.header(sl.at()); found == key && uint64(size) <= uint64(r.length) {
			return place{t, i, sl, r, sl.at(), size}, true
		}
	}
}

// noteRead writes nothing once an entry counts as hot.
func (p *place) noteRead() {
	if p.slot.reads() < maxReads {
		p.table.slots[p.index].CompareAndSwap(uint64(p.slot), uint64(p.slot+1))
	}
}

func (s *shard) mixedOf(sl slot) uint64 {
	key, _ := s.ringOf(sl).header(sl.at())
	return key.mixed()
}

func (s *shard) remove(key Key) bool {
	if !s.mu.TryLock() {
		return false
	}
	defer s.mu.Unlock()
	p, known := s.find(key)
	if known {
		s.forget(&p)
	}
	return known
}

func (s *shard) forget(p *place) {
	p.table.erase(p.index, s.mixedOf)
	p.ring.live -= footprint(p.size)
	s.entries--
}

func (s *shard) add(key Key, value []byte) {
	need, mixed := footprint(int64(len(value))), key.mixed()
	if need > s.main.length/4 || !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	if _, known := s.find(key); known {
		return
	}
	s.budget = moveBytes + 4*need
	toMain := need <= s.main.room() || s.sparse(need) || s.table.Load().wasTurnedOut(mixed)
	var sl slot
	switch {
	case toMain && s.makeRoomInMain(need):
		sl = slot(s.main.add(key, value)/alignBytes)<<atShift | inMain
	case need <= s.trial.length/2:
		s.makeRoomInTrial(need)
		sl = slot(s.trial.add(key, value)/alignBytes) << atShift
	default:
		s.table.Load().turnOut(mixed)
		return
	}
	s.entries++
	s.growTable()
	s.table.Load().insert(mixed, sl|tagOf(mixed))
}

// sparse says that removed values have left so much of the main ring unused that
// closing the gaps is cheap, and no value need go.
func (s *shard) sparse(need int64) bool { return s.main.live+need <= s.main.length/4*3 }

// oldest returns the entry at r's tail, of which there must be one. If that has
// been removed, it only moves the tail on.
func (s *shard) oldest(r *ring) (p place, live bool) {
	at := r.tail.Load()
	key, size := r.header(at)
	p, live = s.find(key)
	if !live || p.ring != r || p.at != at {
		r.tail.Add(footprint(size))
		return p, false
	}
	return p, true
}

// drop forgets the entry at a tail.
func (s *shard) drop(p *place) {
	s.forget(p)
	p.ring.tail.Add(footprint(p.size))
}

// moveToMain takes the entry at a tail to the head of the main ring.
func (s *shard) moveToMain(p *place) {
	s.budget -= footprint(p.size)
	p.ring.live -= footprint(p.size)
	p.ring.tail.Add(footprint(p.size))
	p.table.slots[p.index].Store(uint64(p.slot.movedTo(s.main.take(p.ring, p.at, p.size))))
}

func (s *shard) makeRoomInMain(need int64) bool {
	for s.main.room() < need {
		switch p, live := s.oldest(&s.main); {
		case !live:
		case p.slot.reads() == 0 && !s.sparse(need):
			s.drop(&p)
		case s.budget > 0:
			s.moveToMain(&p)
		default:
			return false
		}
	}
	return true
}

func (s *shard) makeRoomInTrial(need int64) {
	for s.trial.room() < need {
		p, live := s.oldest(&s.trial)
		if !live {
			continue
		}
		stays := p.slot.reads() > 0 && s.makeRoomInMain(footprint(p.size))
		// Making room may have shifted its slot.
		p, _ = s.oldest(&s.trial)
		if stays {
			s.moveToMain(&p)
		} else {
			p.table.turnOut(s.mixedOf(p.slot))
			s.drop(&p)
		}
	}
}

// growTable makes room for the entries that are counted. Readers of the old table
// go on safely, since they check whatever they find.
func (s *shard) growTable() {
	old := s.table.Load()
	if 2*s.entries <= len(old.slots) {
		return
	}
	larger := newTable(2 * len(old.slots))
	for i := range old.slots {
		if sl := slot(old.slots[i].Load()); sl != 0 {
			larger.insert(s.mixedOf(sl), sl)
		}
	}
	s.table.Store(larger)
}
