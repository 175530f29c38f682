package cache

import "sync/atomic"

// missed remembers the values that a full cache has lately turned away, and about when.
// Its clock is the bytes that have been missed.
type missed struct {
	clock atomic.Int64
	// marks is made when the cache is first full. A mark has some bits of a value's key, above tickBits of the time.
	marks atomic.Pointer[[]atomic.Uint32]
}

const (
	tickBits = 12
	// ticksInCache pass while as many bytes are missed as the cache holds.
	ticksInCache = 32
	// bytesPerMark of the cache have one mark between them.
	bytesPerMark = 128
	ways         = 8
)

// again notes a miss, and says whether the value was missed so lately that the cache would still hold it.
// For a scan it must be half as lately, so that only a range which fits with ease gets in.
func (m *missed) again(name valueName, size int64, use Use, l *log) bool {
	cached := l.size.Load()
	marks := m.marks.Load()
	if marks == nil {
		const markBytes, fewest = 4, 1024
		marks = new(make([]atomic.Uint32, max(fewest, min(cached/bytesPerMark, l.limits.tableBytes.Load()/3/markBytes))))
		m.marks.Store(marks)
	}
	// The clock counts in fractions of a tick, so that it does not jump when the cache's size changes.
	const fractionBits = 24
	now := uint32(m.clock.Add(size<<fractionBits/max(cached/ticksInCache, 1))>>fractionBits) % (1 << tickBits)
	key := name.valueKey(0)
	tag := uint32(key>>32) << tickBits
	window := uint32(ticksInCache)
	if use == ForScan {
		window /= 2
	}
	// A value has a choice of a few marks, so that two which are read in turn do not keep erasing each other.
	choice := (*marks)[key%uint64(len(*marks)/ways)*ways:][:ways]
	var stalest, stalestAge uint32
	for i := range uint32(ways) {
		mark := choice[i].Load()
		age := (now - mark) % (1 << tickBits)
		if mark>>tickBits == tag>>tickBits {
			choice[i].Store(tag | now)
			return age < window
		}
		if mark == 0 {
			age = 1 << tickBits
		}
		if age >= stalestAge {
			stalest, stalestAge = i, age
		}
	}
	choice[stalest].Store(tag | now)
	return false
}

func (m *missed) bytes() int64 {
	if marks := m.marks.Load(); marks != nil {
		return 4 * int64(len(*marks))
	}
	return 0
}
