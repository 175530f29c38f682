package history

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const plenty = math.MaxInt32

// A rig is a log on a disk. It is the log's [Saver], and never uses a block twice.
type rig struct {
	testing.TB
	*Log
	sb     superblock.Superblock
	seq    uint64
	disk   *memdisk.Disk
	reader *datazone.Reader
	space  *datazone.Space
	writer *datazone.BlobWriter
	// stored has the blocks of each blob that has been saved and not dropped.
	stored map[string]int64
	// rewrite is for the next checkpoint.
	rewrite func(pointer []byte) bool
}

func newRig(tb testing.TB) *rig {
	zone := datazone.Zone{Blocks: 1 << 20}
	r := &rig{TB: tb, disk: memdisk.New(zone.Blocks), stored: map[string]int64{}, sb: superblock.Superblock{JournalSeq: 1}}
	r.reader = &datazone.Reader{Dev: r.disk, Zone: zone, Mishaps: &datazone.Mishaps{}}
	r.writer = &datazone.BlobWriter{Dev: r.disk, Zone: zone}
	tb.Cleanup(r.writer.Close)
	var err error
	r.space, err = datazone.NewSpace(datazone.NewLedger(zone), &datazone.SavedMap{})
	r.must(err)
	r.open()
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// open is a writable Open after a clean Close.
func (r *rig) open() {
	var err error
	r.Log, err = Open(r.reader, &r.sb)
	r.must(err)
	r.Recovered(&r.sb, r.seq, false)
	r.StartBranch(&r.sb, r.seq)
	r.checkpoint(plenty, plenty, func() {})
}

func (r *rig) reopen() {
	r.checkpoint(plenty, plenty, func() {})
	r.open()
}

func (r *rig) Save(blob []byte) ([]byte, error) {
	pointer, err := r.writer.Write(blob)
	r.stored[string(pointer)] = datazone.BlocksFor(int64(len(blob)))
	return pointer, err
}

func (r *rig) Drop(pointer []byte) {
	if r.stored[string(pointer)] == 0 {
		r.Fatal("a blob was dropped that is not stored")
	}
	delete(r.stored, string(pointer))
}

func (r *rig) storedBlocks() (blocks int64) {
	for _, n := range r.stored {
		blocks += n
	}
	return blocks
}

// checkpoint gives the log exactly the blocks that it asks for, and calls meanwhile before the checkpoint ends.
func (r *rig) checkpoint(maxKept, maxWritten int64, meanwhile func()) {
	r.Helper()
	c := r.Checkpoint(maxKept, r.rewrite)
	r.rewrite = nil
	c.Fit(maxKept, maxWritten)
	kept, written := c.Blocks()
	r.sb.JournalSeq, r.writer.Plot = r.seq+1, r.space.SetAside(written)
	meanwhile()
	var err error
	r.sb.History, err = c.Save(r.reader, r)
	r.must(errors.Join(err, r.writer.Drain()))
	r.Checkpointed(c)
	if kept > maxKept || written > maxWritten || r.storedBlocks() > kept || r.storedBlocks() != r.Blocks() ||
		len(r.sb.History.LogRoot) > superblock.MaxLogRootBytes {
		r.Fatalf("allowed %d and %d blocks, it asked for %d and %d, and takes %d", maxKept, maxWritten, kept, written, r.storedBlocks())
	}
	if blobs := r.Blobs(); len(blobs) != len(r.stored) || slices.ContainsFunc(blobs, func(p []byte) bool { return r.stored[string(p)] == 0 }) {
		r.Fatalf("the log names %d blobs, and %d are stored", len(blobs), len(r.stored))
	}
}

func (r *rig) position() Position { return r.Position(r.seq) }

func (r *rig) delete(key string) {
	r.seq++
	r.Delete(r.seq, []byte(key))
}

func show(r *Record) string { return fmt.Sprintf("%d %v %s %s", r.Version, r.IsRange(), r.Key, r.End) }

func (r *rig) since(p Position) (records []string, err error) {
	s := r.Snapshot(r.seq)
	if err := s.Check(r.reader, p); err != nil {
		return nil, err
	}
	err = s.DeletesSince(r.reader, p.Version, func(record *Record) bool {
		records = append(records, show(record))
		return true
	})
	return records, err
}

func (r *rig) wantRefused(p Position, diverged bool, words string) {
	r.Helper()
	_, err := r.since(p)
	if !Refused(err) || !errors.Is(err, fault.ErrExpired) || errors.Is(err, fault.ErrDiverged) != diverged ||
		errors.Is(err, fault.ErrCorrupt) || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), "start again") {
		r.Fatalf("position %v: %v; want a refusal with %q", p, err, words)
	}
}

func TestLogGivesAllDeletesOrRefuses(t *testing.T) {
	rng, r := rand.New(rand.NewPCG(testenv.Seed(t), 0)), newRig(t)
	key := func() []byte {
		return fmt.Appendf(nil, "%d/%s", rng.IntN(100), strings.Repeat("k", rng.IntN(3)*rng.IntN(2000)))
	}
	type mark struct {
		Position
		records int
	}
	var all []string
	marks, safeFrom := []mark{{r.position(), 0}}, 0
	commit := func() {
		r.seq += 1 + rng.Uint64N(3)
		for range rng.IntN(3) * rng.IntN(20) {
			record := Record{Version: r.seq, Key: key()}
			if rng.IntN(8) == 0 {
				record.kind, record.End = kindRange, append(bytes.Clone(record.Key), 'z')[:rng.IntN(2)*(len(record.Key)+1)]
				r.DeleteRange(r.seq, record.Key, record.End)
			} else {
				r.Delete(r.seq, record.Key)
			}
			all = append(all, show(&record))
		}
		marks = append(marks, mark{r.position(), len(all)})
	}
	forget := func() {
		r.Forget()
		safeFrom = len(marks) - 1
	}
	answered, refused := 0, 0
	for range testenv.Scale(1500) {
		switch n := rng.IntN(100); {
		case n < 60:
			commit()
		case n < 75:
			r.checkpoint(plenty, plenty, commit)
		case n < 80:
			r.rewrite = func(pointer []byte) bool { return pointer[4]%2 == 0 }
		case n < 81:
			r.checkpoint(plenty, plenty, func() { commit(); forget(); commit() })
		case n < 85:
			safeFrom = len(marks) - 1
			r.checkpoint(rng.Int64N(60), rng.Int64N(20), commit)
		default:
			r.reopen()
		}
		i := max(0, len(marks)-1-rng.IntN(30))
		switch got, err := r.since(marks[i].Position); {
		case err != nil && i < safeFrom:
			r.wantRefused(marks[i].Position, false, "too old")
			refused++
		case err != nil || !slices.Equal(got, all[marks[i].records:]):
			t.Fatalf("since %v: %d records, %v; want %d", marks[i].Position, len(got), err, len(all)-marks[i].records)
		default:
			answered++
		}
	}
	if answered == 0 || refused == 0 {
		t.Errorf("%d positions were answered, and %d refused", answered, refused)
	}
}

func TestOnlyOpensThatWriteAreRemembered(t *testing.T) {
	r := newRig(t)
	r.delete("a")
	first := r.position()
	r.reopen()
	before := r.sb.History
	for range 100 {
		r.reopen()
	}
	if r.position() != first || !bytes.Equal(r.sb.History.LogRoot, before.LogRoot) {
		t.Errorf("opens that wrote nothing turned %v into %v, or rewrote the log", first, r.position())
	}
	for range 1000 {
		r.seq++
		r.reopen()
	}
	if got, err := r.since(first); err != nil || len(got) != 0 || r.storedBlocks() > 5 {
		t.Errorf("after 1000 opens that wrote: %q, %v, and the log takes %d blocks", got, err, r.storedBlocks())
	}
	r.wantRefused(Position{first.Branch, first.Version + 1}, true, "not in this volume's history")
	r.wantRefused(Position{first.Branch ^ 1, first.Version}, true, "not in this volume's history")
	r.wantRefused(Position{r.position().Branch, r.seq + 1}, true, "not in this volume's history")
	r.Forget()
	r.wantRefused(first, false, "too old")
	r.wantRefused(Position{^first.Branch, first.Version}, true, "another volume")
}

func TestCheckpointWithoutRoomKeepsTheLogInMemory(t *testing.T) {
	for _, savedBefore := range []bool{false, true} {
		r := newRig(t)
		start := r.position()
		r.delete("a")
		if savedBefore {
			r.checkpoint(plenty, plenty, func() {})
		}
		r.delete("b")
		r.checkpoint(plenty, 0, func() {})
		crashed := *r
		r.reopen()
		if got, err := r.since(start); err != nil || len(got) != 2 {
			t.Errorf("after the next checkpoint: %q, %v", got, err)
		}
		var err error
		crashed.Log, err = Open(r.reader, &crashed.sb)
		r.must(err)
		crashed.wantRefused(start, false, "too old")
	}
}

func TestRewriteLeavesNoSelectedBlob(t *testing.T) {
	for _, room := range []int64{plenty, 0} {
		r := newRig(t)
		start := r.position()
		r.delete("a")
		r.reopen()
		old := r.Blobs()
		r.rewrite = func([]byte) bool { return true }
		r.checkpoint(plenty, room, func() {})
		if slices.ContainsFunc(old, func(p []byte) bool { return r.stored[string(p)] > 0 }) {
			t.Errorf("with room for %d blocks, an old blob is left", room)
		}
		if _, err := r.since(start); (err == nil) != (room > 0) {
			t.Errorf("with room for %d blocks: %v", room, err)
		}
	}
}

func TestLongDirectoryIsReachedThroughOneBlock(t *testing.T) {
	r := newRig(t)
	start := r.position()
	const keys = 2400
	for i := range keys {
		r.delete(fmt.Sprint(i%10, strings.Repeat("k", 4000)))
	}
	r.reopen()
	if got, err := r.since(start); err != nil || len(got) != keys || len(r.saved.roots) != 2 {
		t.Errorf("%d records through %d blobs: %v", len(got), len(r.saved.roots), err)
	}
}

func TestUnsavedLogIsBounded(t *testing.T) {
	r := newRig(t)
	start, key := r.position(), make([]byte, 4096)
	for i := range 10_000 {
		r.seq++
		key[0] = byte(i)
		r.Delete(r.seq, key)
	}
	if len(r.unsaved) > maxUnsavedChunks {
		t.Errorf("%d chunks are in memory", len(r.unsaved))
	}
	r.wantRefused(start, false, "too old")
	if got, err := r.since(Position{r.position().Branch, r.seq - 5}); err != nil || len(got) != 5 {
		t.Errorf("the last five deletes: %d, %v", len(got), err)
	}
}

func TestDamageCostsOnlyOlderPositions(t *testing.T) {
	for blob := range 2 {
		r := newRig(t)
		before := r.position()
		r.delete("a")
		r.reopen()
		p, err := r.reader.Zone.Parse(r.Blobs()[blob])
		r.must(err)
		r.disk.Flip(p.Address())
		r.Log, err = Open(r.reader, &r.sb)
		if (err != nil) != (blob == 1) || r.Snapshot(r.seq).Verify(r.reader) == nil {
			t.Errorf("damage to blob %d: Open says %v, and Verify may have missed it", blob, err)
		}
		r.wantRefused(before, false, []string{"cannot be read", "too old"}[blob])
		since := r.position()
		r.delete("b")
		if got, err := r.since(since); err != nil || len(got) != 1 {
			t.Errorf("since the damage: %q, %v", got, err)
		}
	}
}

func TestLogHoldsMoreThanOneKeyInAHundred(t *testing.T) {
	for _, keys := range []int64{1e3, 1e6, 1e9} {
		for _, keyBytes := range []int64{4, 16, 200} {
			blocks := MaxBlocks(datazone.Zone{Blocks: 4096}, superblock.Totals{Keys: keys, KeyBytes: keys * keyBytes})
			if need := keys / 100 * (keyBytes + 10); blocks*4096 < need*3/2 {
				t.Errorf("%d keys of %d bytes get %d blocks", keys, keyBytes, blocks)
			}
		}
	}
}

// FuzzLog takes its input for a directory and for a chunk. What decodes must survive being encoded again.
func FuzzLog(f *testing.F) {
	r := newRig(f)
	r.delete("key/1")
	r.delete("key/2")
	r.DeleteRange(r.seq, []byte("a"), []byte("b"))
	r.reopen()
	for _, pointer := range r.Blobs() {
		blob, err := r.reader.ReadEncoded(pointer, nil)
		r.must(err)
		f.Add(blob)
	}
	f.Fuzz(func(t *testing.T, blob []byte) {
		if _, err := decodeDirectory(r.reader.Zone, blob); err != nil && !errors.Is(err, fault.ErrCorrupt) {
			t.Fatal(err)
		}
		var e encoder
		var first, second []string
		if decodeChunk(blob, func(record *Record) bool {
			first = append(first, fmt.Sprint(*record))
			e.add(record)
			return true
		}) != nil {
			return
		}
		err := decodeChunk(e.data, func(record *Record) bool {
			second = append(second, fmt.Sprint(*record))
			return true
		})
		if err != nil || !slices.Equal(first, second) {
			t.Fatalf("%q became %q: %v", first, second, err)
		}
	})
}

func BenchmarkDelete(b *testing.B) {
	r, key := newRig(b), []byte("users/0000000000")
	for i := uint64(0); b.Loop(); i++ {
		key[12], key[15] = byte(i>>4), byte(i)
		r.Delete(1+i/50, key)
	}
}
