package cache

import (
	"math/bits"
	"os"
	"sync"
	"sync/atomic"
)

const (
	hugePageBytes = 2 << 20
	// A log has at least minSegments, unless they would be smaller than minSegmentBytes.
	minSegments     = 64
	minSegmentBytes = 16 << 10
	// Memory is mapped for this many segments at a time.
	segmentsInMapping = 16
)

// A log keeps entries in segments of memory, and drops its oldest segment to make room for a new one.
// Positions only grow. A segment that is full is offered to the kernel.
//
// Readers take no lock, and nothing keeps an entry's bytes from changing under them: the
// segment may be reused, or the kernel may take its pages. No memory is unmapped before close.
type log struct {
	// A segment has 1<<shift bytes. Its number, modulo the length of segments, is its place there.
	shift    int
	segments []atomic.Pointer[segment]
	table    atomic.Pointer[table]
	// tail is the position of the oldest entry. Those before aging will be dropped soon.
	tail, aging atomic.Uint64
	// full says that the log has all the memory that it may have, and plentiful that it has less than half.
	full, plentiful atomic.Bool
	// size and tableSize are in bytes.
	size, tableSize atomic.Int64
	// tidying is set while a large table is being swept or replaced. New entries are not kept meanwhile, so that nobody waits for that.
	tidying atomic.Bool
	_       [64]byte

	mu   sync.Mutex
	head uint64
	open *segment
	// unused are the segments that are mapped and hold nothing.
	unused []*segment
	unmaps []func()
	limits limits
}

type segment struct {
	bytes []byte
	// writers counts the copies that are under way, and one more while the segment takes new entries.
	writers atomic.Int32
}

func (l *log) init(cfg Config) {
	least := max(minSegmentBytes, int64(os.Getpagesize()))
	l.shift = bits.Len64(uint64(min(max(cfg.MaxBytes/minSegments, least), hugePageBytes))) - 1
	l.limits = limits{Config: cfg, most: max(2, cfg.MaxBytes>>l.shift)}
	l.segments = make([]atomic.Pointer[segment], 1<<bits.Len64(uint64(l.limits.most)))
	const firstTableBytes = 4 << 10
	l.table.Store(newTable(make([]byte, firstTableBytes)))
}

func (l *log) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, unmap := range l.unmaps {
		unmap()
	}
	l.segments, l.unused, l.unmaps, l.open = nil, nil, nil, nil
	l.table.Store(nil)
	l.size.Store(0)
	l.tableSize.Store(0)
}

func (l *log) segmentAt(position uint64) *atomic.Pointer[segment] {
	return &l.segments[position>>(l.shift&63)&uint64(len(l.segments)-1)]
}

// find returns the bytes from key's entry to the end of its segment, or nil.
func (l *log) find(key uint64) (bytes []byte, position uint64) {
	s, found := l.table.Load().seek(key)
	position = s.position.Load()
	if !found || position < l.tail.Load() {
		return nil, 0
	}
	return l.segmentAt(position).Load().bytes[position&(1<<(l.shift&63)-1):], position
}

// findInSegment returns the whole segment that has key's entry, or nil, and where in it the entry starts.
func (l *log) findInSegment(key uint64) (bytes []byte, offset int) {
	if entry, position := l.find(key); entry != nil {
		return l.segmentAt(position).Load().bytes, int(position & (1<<l.shift - 1))
	}
	return nil, 0
}

// add copies in an entry, which takes the place of any other with its key. It must fit in a segment.
//
//go:norace
func (l *log) add(key uint64, entry []byte) {
	s, room := l.reserve([]place{{key: key}}, len(entry))
	if s != nil {
		copy(room, entry)
		l.leave(s)
	}
}

// A place is a key for the bytes from some offset in an entry.
type place struct {
	key    uint64
	offset int
}

// reserve makes an entry, and returns the room for its bytes. Until they are there, it fails its hash.
// The caller leaves the segment, unless that is nil.
func (l *log) reserve(places []place, size int) (s *segment, room []byte) {
	if l.tidying.Load() {
		return nil, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	segmentBytes := uint64(1) << l.shift
	if offset := l.head & (segmentBytes - 1); (offset == 0 || offset+uint64(size) > segmentBytes) && !l.openSegment() {
		return nil, nil
	}
	room = l.open.bytes[l.head&(segmentBytes-1):][:size]
	s, position := l.open, l.head
	s.writers.Add(1)
	l.head += uint64(size)
	for _, p := range places {
		if l.table.Load().crowded() {
			l.tidy()
		}
		l.table.Load().set(p.key, position+uint64(p.offset))
	}
	return s, room
}

// leave ends one writer's use of a segment. The last writer offers it to the kernel.
func (l *log) leave(s *segment) {
	if s.writers.Add(-1) == 0 && l.limits.Reclaimable && !offerPages(s.bytes) {
		l.limits.refused.Store(true)
	}
}

// openSegment ends the open segment, and starts the next. It needs mu.
func (l *log) openSegment() bool {
	if l.open != nil {
		l.leave(l.open)
		l.open = nil
	}
	l.head = (l.head + 1<<l.shift - 1) >> l.shift << l.shift
	capacity := l.fit(+1)
	if len(l.unused) == 0 && !l.mapSegments(capacity) {
		return false
	}
	last := len(l.unused) - 1
	l.open, l.unused = l.unused[last], l.unused[:last]
	l.open.writers.Add(1)
	l.segmentAt(l.head).Store(l.open)
	l.size.Add(1 << l.shift)
	return true
}

// fit drops the oldest segments until the log, with coming more segments, is within its
// capacity. It returns that capacity. It needs mu.
func (l *log) fit(coming int64) (capacity int64) {
	capacity, byMemory := l.limits.capacity(l.size.Load(), l.shift)
	count := l.size.Load()>>l.shift + coming
	for ; count > capacity; count-- {
		s := l.segmentAt(l.tail.Load()).Load()
		l.tail.Add(1 << l.shift)
		l.size.Add(-1 << l.shift)
		if count > capacity+coming { // The last to go is used again at once, and keeps its pages.
			dropPages(s.bytes)
		}
		l.unused = append(l.unused, s)
	}
	l.full.Store(count == byMemory)
	l.plentiful.Store(count < byMemory/2 && count < capacity)
	aging := uint64(0)
	if count == capacity {
		aging = l.tail.Load() + uint64(count<<l.shift)/5
	}
	l.aging.Store(aging)
	return capacity
}

// mapSegments needs mu.
func (l *log) mapSegments(capacity int64) bool {
	count, first := min(segmentsInMapping, capacity), len(l.unmaps) == 0
	if first {
		count = 1 // A cache that holds a few values should not cost a huge page.
	}
	memory := l.mapPages(count<<l.shift, !first && 1<<l.shift == hugePageBytes)
	for n := count - 1; n >= 0 && memory != nil; n-- {
		l.unused = append(l.unused, &segment{bytes: memory[n<<l.shift:][: 1<<l.shift : 1<<l.shift]})
	}
	return memory != nil
}

// mapPages needs mu.
func (l *log) mapPages(bytes int64, huge bool) []byte {
	memory, unmap := mapPages(bytes, huge)
	if memory != nil {
		l.unmaps = append(l.unmaps, unmap)
	}
	return memory
}

// tidy makes room in a crowded table. It forgets the entries that have left
// the log, and then doubles the table if that was not enough. If the table may not
// grow, the log gets shorter instead. It needs mu.
func (l *log) tidy() {
	t := l.table.Load()
	l.tidying.Store(len(t.memory) >= hugePageBytes)
	defer l.tidying.Store(false)
	if t.sweep(l.tail.Load()); t.used < len(t.slots)/2 {
		return
	}
	if bytes := 2 * int64(len(t.memory)); bytes <= max(l.limits.tableBytes.Load(), minTableLimit) {
		if memory := l.mapPages(bytes, bytes >= hugePageBytes); memory != nil {
			larger := newTable(memory)
			t.copyTo(larger)
			l.table.Store(larger)
			if l.tableSize.Swap(bytes) > 0 { // The first table lies in Go's heap.
				dropPages(t.memory)
			}
			return
		}
	}
	l.limits.crowdedOut(l.size.Load() >> l.shift)
	l.fit(0)
	if t.sweep(l.tail.Load()); t.crowded() {
		t.sweep(l.head) // The last two segments alone have more entries than the table.
	}
}

// lookForRoom asks now and then whether a full log may grow again, or has to shrink.
func (l *log) lookForRoom() {
	if l.limits.stale() && l.mu.TryLock() {
		defer l.mu.Unlock()
		l.fit(0)
	}
}
