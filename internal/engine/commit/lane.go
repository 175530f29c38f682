package commit

import (
	"sync"

	"github.com/untorn-kv/untorn/journal"
)

// A commit has a share for small writes and one for large ones, and each kind waits for
// its share in a lane of its own. So a small write never stands behind large ones that are
// only queued, and a large one is never passed for ever.
const (
	maxCommitJournalBlocks = 64

	// Writes that go together are small up to these sizes.
	maxSmallValueBytes  = 64 << 10
	maxSmallRecordBytes = 16 << 10
	// Small values for this fraction of a commit's size fit beside any large ones.
	smallShare = 8
)

// A size is a lane's number.
type size int

const (
	small size = iota
	large
)

// A load is what some writes put into a commit.
type load struct{ valueBytes, recordBytes int64 }

func (l load) plus(other load) load {
	return load{l.valueBytes + other.valueBytes, l.recordBytes + other.recordBytes}
}

func (l load) size() size {
	if l.valueBytes > maxSmallValueBytes || l.recordBytes > maxSmallRecordBytes {
		return large
	}
	return small
}

type lane struct {
	// head admits one of the lane's writers at a time, so that a closed commit wakes only
	// that one. It is taken before Pipeline.mu, which guards the rest.
	head   sync.Mutex
	queued int64
	// wants is the load of the writer at the head, while it waits.
	wants load
}

// fits says whether a commit that holds these loads takes another. The first write of
// its kind may have any size. The others keep the commit within valueBytes, and to a size of which
// a journal of ringBlocks holds several. waiting is what the first large write in line wants.
func fits(holds [2]load, more, waiting load, ringBlocks, valueBytes int64) bool {
	kind := more.size()
	share, all := holds[kind].plus(more), holds[small].plus(holds[large]).plus(more)
	if kind == small {
		all.recordBytes += waiting.recordBytes // Or a batch that needs the whole journal would starve.
	}
	switch {
	case all.recordBytes > journal.Capacity(ringBlocks):
		return false
	case holds[kind].recordBytes == 0:
		return true
	case share.recordBytes > journal.Capacity(min(ringBlocks/8, maxCommitJournalBlocks)):
		return false
	}
	return all.valueBytes <= valueBytes || kind == small && share.valueBytes <= valueBytes/smallShare
}

func (p *Pipeline) hasRoom(more load) bool {
	return fits(p.open.holds, more, p.lanes[large].wants, p.ring().Blocks, p.shares.Commit)
}

// awaitRoom is what bounds memory on a slow device. It needs mu, which it releases meanwhile.
func (p *Pipeline) awaitRoom(more load) error {
	l := &p.lanes[more.size()]
	if err := p.health.Admit(); err != nil || l.queued == 0 && p.hasRoom(more) {
		return err
	}
	l.queued++
	p.mu.Unlock()
	l.head.Lock()
	p.mu.Lock()
	l.wants = more
	for p.health.Admit() == nil && !p.hasRoom(more) && more.recordBytes <= p.MaxBatchBytes() {
		if p.open.writes() > 0 {
			p.hurry()
		}
		p.changed.Wait()
	}
	l.wants = load{}
	l.queued--
	if more.size() == large && p.lanes[small].queued > 0 {
		p.changed.Broadcast() // The first small write may have been leaving room for this one.
	}
	p.nudge()
	l.head.Unlock()
	if err := p.health.Admit(); err != nil || p.hasRoom(more) {
		return err
	}
	return errJournalShrank
}
