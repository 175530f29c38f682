package history

import (
	"bytes"
	"slices"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// maxUnsavedChunks bounds the log's memory, at 32 MiB. A checkpoint comes before the deletes fill
// half of the journal, so only a journal of more than the usual 64 MiB can bring the log this far.
const maxUnsavedChunks = 1024

// A Log is the recent deletes of a volume, oldest first, and its branches.
type Log struct {
	branches branches
	// floor is the highest version of any record that has been dropped, and last that of any record.
	floor, last uint64

	// saved is the last checkpoint's log. Its chunks at or below the floor wait for the next one to free them.
	saved saved
	// damage is why the last checkpoint's log could not be read, if it could not.
	damage error
	// unsaved are the full chunks after those, and saving counts the ones that the checkpoint under way has.
	unsaved []chunk
	saving  int
	open    encoder
}

// Open reads the directory of a checkpoint's log. If it cannot, the log starts empty, with its floor
// at the checkpoint, and the error says why. The ledger then counts blocks that nothing can name.
func Open(r *datazone.Reader, sb *superblock.Superblock) (*Log, error) {
	h := &sb.History
	l := &Log{branches: branches{current: h.Branch, parent: h.Parent, start: h.Start}, saved: saved{floor: h.Floor}}
	if len(h.LogRoot) > 0 {
		l.saved, l.damage = readDirectory(r, h.LogRoot)
	}
	l.raiseFloor(l.saved.floor)
	if l.damage != nil || h.LogStale {
		l.raiseFloor(sb.JournalSeq - 1)
	}
	if n := len(l.saved.chunks); n > 0 {
		l.last = max(l.last, l.saved.chunks[n-1].last)
	}
	return l, l.damage
}

// Delete logs the delete of a key. Versions must not fall.
func (l *Log) Delete(version uint64, key []byte) {
	l.add(&Record{Version: version, Key: key, kind: kindDelete})
}

// DeleteRange logs a range delete, where an empty end is no bound.
func (l *Log) DeleteRange(version uint64, start, end []byte) {
	if len(end) == 0 || bytes.Compare(start, end) < 0 {
		l.add(&Record{Version: version, Key: start, End: end, kind: kindRange})
	}
}

func (l *Log) add(r *Record) {
	if !l.open.fits(r) {
		l.seal()
	}
	l.open.add(r)
	l.last = r.Version
}

// seal closes the open chunk.
func (l *Log) seal() {
	if l.open.size > 0 {
		l.unsaved = append(l.unsaved, l.open.finish())
	}
	if len(l.unsaved)-l.saving > maxUnsavedChunks {
		l.raiseFloor(l.unsaved[l.saving].last)
	}
}

// raiseFloor gives up the records up to a version, and frees the memory of those in full chunks.
func (l *Log) raiseFloor(version uint64) {
	l.floor, l.last = max(l.floor, version), max(l.last, version)
	dropped := len(l.unsaved) - len(after(l.unsaved, l.floor))
	l.unsaved, l.saving = slices.Delete(l.unsaved, 0, dropped), max(0, l.saving-dropped)
}

// after returns the chunks that have a record above a version.
func after(chunks []chunk, version uint64) []chunk {
	first, _ := slices.BinarySearchFunc(chunks, version, func(c chunk, version uint64) int {
		if c.last <= version {
			return -1
		}
		return 1
	})
	return chunks[first:]
}

// Forget empties the log. The next checkpoint to begin frees its blobs.
func (l *Log) Forget() {
	l.seal()
	l.raiseFloor(l.last)
}

// Blocks counts the blocks that the last checkpoint's log takes.
func (l *Log) Blocks() int64 { return l.saved.blocks }

// Blobs returns the pointers to all that the last checkpoint's log takes on the device.
func (l *Log) Blobs() [][]byte { return l.saved.blobs() }
