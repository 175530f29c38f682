package cache

import (
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/internal/base/meter"
)

const (
	// minTableLimit is what the table may take however small its share is.
	minTableLimit = 256 << 10
	// volumesInLog leaves room for all of a volume, an ordered copy of it, and some values that were overwritten.
	volumesInLog = 3
	// roomInterval is how often a full cache asks whether there is room again.
	roomInterval = 100 * time.Millisecond
	// tableLimitLasts is how long the log stays as short as a crowded table has made it. Later
	// entries may be larger, so that the same table serves a longer log.
	tableLimitLasts = 10 * time.Second
)

// Config is what bounds a cache.
type Config struct {
	// MaxBytes is the size that the cache never passes.
	MaxBytes int64
	// Reclaimable lets the kernel take the cache's memory back: see [Reclaimable].
	Reclaimable bool
	// Room, if set, returns how large the cache may be now, given how large it is.
	Room func(cached int64, reclaimable bool) int64
}

// limits works out how many segments a log may have.
type limits struct {
	Config
	most int64
	// volumeBytes and tableBytes are the latest arguments of [Cache.SetVolumeBytes] and [Cache.SetTableBytes].
	volumeBytes, tableBytes atomic.Int64
	// refused says that the kernel no longer accepts pages, because the process has locked its memory.
	refused atomic.Bool
	// asked is when Room was last called.
	asked atomic.Int64

	// byTable is the most segments whose entries the table could hold, as of the time byTableAt.
	byTable   int64
	byTableAt time.Duration
}

// capacity returns the number of segments, and the number that there is memory for. The first is lower
// if the volume is small: a log that is much larger than its volume holds mostly values that were overwritten.
func (l *limits) capacity(cached int64, shift int) (segments, byMemory int64) {
	now := meter.Now()
	l.asked.Store(int64(now))
	segments = l.most
	if l.Room != nil {
		segments = min(segments, l.Room(cached, l.reclaimable())>>shift)
	}
	if l.byTable > 0 && now-l.byTableAt < tableLimitLasts {
		segments = min(segments, l.byTable)
	}
	byMemory = max(segments, 2)
	if useful := volumesInLog * l.volumeBytes.Load() >> shift; useful > 0 {
		return min(max(useful, 2), byMemory), byMemory
	}
	return byMemory, byMemory
}

func (l *limits) reclaimable() bool { return l.Reclaimable && !l.refused.Load() }

// crowdedOut notes that the entries of this many segments fill the largest table.
func (l *limits) crowdedOut(segments int64) {
	l.byTable, l.byTableAt = max(segments*3/4, 2), meter.Now()
}

func (l *limits) stale() bool { return meter.Now()-time.Duration(l.asked.Load()) > roomInterval }
