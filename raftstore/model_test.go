package raftstore_test

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

type stores interface {
	raft.LogStore
	raft.StableStore
}

// A view is all that raft can learn from a store.
type view struct {
	Ends    [2]uint64
	Entries []string
	Term    uint64
	Vote    string
}

// look reads two indexes past each end too, where nothing may be.
func look(t *testing.T, s stores) (v view) {
	t.Helper()
	v.Ends = ends(t, s)
	for index := max(v.Ends[0], 2) - 2; index <= v.Ends[1]+2; index++ {
		var log raft.Log
		err := s.GetLog(index, &log)
		v.Entries = append(v.Entries, fmt.Sprintf("%v: %d %d %v %d %q %q",
			err, log.Index, log.Term, log.Type, log.AppendedAt.UnixNano(), log.Extensions, digest(log.Data)))
	}
	var err error
	v.Term, err = s.GetUint64([]byte("CurrentTerm"))
	must(t, err)
	vote, err := s.Get([]byte("LastVoteCand"))
	v.Vote = fmt.Sprintf("%q %v", vote, err)
	return v
}

func digest(data []byte) string { return fmt.Sprintf("%d:%08x", len(data), crc32.ChecksumIEEE(data)) }

// randomCall returns one of the calls that raft makes of a log with these ends.
// It leaves no gap, since the in-memory store then loses track of its ends.
func randomCall(random *rand.Rand, ends [2]uint64) func(stores) error {
	first, last, n := ends[0], ends[1], random.Uint64()
	within := first + n%(last-first+1)
	switch choice := random.IntN(20); {
	case choice < 2:
		return func(s stores) error { return s.SetUint64([]byte("CurrentTerm"), n) }
	case choice < 3:
		return func(s stores) error { return s.Set([]byte("LastVoteCand"), fmt.Append(nil, n)) }
	case last == 0: // as after a snapshot, which may be at any index
		return randomAppend(random, 1+n%(1<<40))
	case choice < 6 || last-first > 100:
		return func(s stores) error { return s.DeleteRange(first, within) }
	case choice < 8:
		return func(s stores) error { return s.DeleteRange(within, last) }
	case choice < 9:
		return func(s stores) error { return s.DeleteRange(first, last) }
	case choice < 10:
		return randomAppend(random, within)
	}
	return randomAppend(random, last+1)
}

func randomAppend(random *rand.Rand, from uint64) func(stores) error {
	logs := entries(span(from, 1+random.IntN(1<<random.IntN(7)))...)
	for _, log := range logs {
		log.Term, log.Type = random.Uint64(), raft.LogType(random.IntN(6))
		log.AppendedAt = time.Unix(0, random.Int64())
		log.Data = enginetest.Value(random.Uint64(), random.IntN(1<<random.IntN(15)))
		log.Extensions = enginetest.Value(random.Uint64(), random.IntN(3))
	}
	return func(s stores) error { return s.StoreLogs(logs) }
}

func openAt(t *testing.T, path string) *untorn.Engine {
	t.Helper()
	engine, err := untorn.Open(path, untorn.Options{Size: untorn.MinVolumeSize, Logger: enginetest.Quiet})
	must(t, err)
	return engine
}

func TestAgreesWithTheInMemoryStore(t *testing.T) {
	random, path := rand.New(rand.NewPCG(testenv.Seed(t), 0)), enginetest.Path(t)
	engine := openAt(t, path)
	defer func() { enginetest.Close(t, engine) }()
	store, model := storeOn(t, engine), raft.NewInmemStore()
	for step := range testenv.Scale(200) {
		call := randomCall(random, ends(t, model))
		must(t, call(model))
		must(t, call(store))
		if random.IntN(20) == 0 {
			enginetest.Close(t, engine)
			engine = openAt(t, path)
			store = storeOn(t, engine)
		}
		if diff := cmp.Diff(look(t, model), look(t, store)); diff != "" {
			t.Fatalf("step %d (-in memory +untorn):\n%s", step, diff)
		}
	}
}

// watchForCuts cuts the power of a copy of disk as requests start and end.
// cuts returns the copies that have been made since its last call.
func watchForCuts(disk *simdisk.Disk, seed uint64) (cuts func() []*simdisk.Disk) {
	var mu sync.Mutex
	var made []*simdisk.Disk
	random := rand.New(rand.NewPCG(seed, 1))
	disk.Watch(func(op simdisk.Op) {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind != simdisk.Read && random.IntN(2) == 0 {
			made = append(made, disk.Crash(random.Uint64()))
		}
	})
	return func() (taken []*simdisk.Disk) {
		mu.Lock()
		defer mu.Unlock()
		taken, made = made, nil
		return taken
	}
}

func lookAfterCut(t *testing.T, disk *simdisk.Disk) view {
	t.Helper()
	path, detach := disk.Attach()
	defer detach()
	engine := openAt(t, path)
	defer enginetest.Close(t, engine)
	return look(t, storeOn(t, engine))
}

// A call that power cuts short happens wholly or not at all, and one that has
// returned stays. The run itself goes on from some of the cuts.
func TestPowerCuts(t *testing.T) {
	for _, character := range []simdisk.Character{simdisk.Volatile, simdisk.Conforming, simdisk.Tearing} {
		t.Run(character.String(), func(t *testing.T) {
			random := rand.New(rand.NewPCG(testenv.Seed(t), 0))
			disk := simdisk.New(t, simdisk.Config{Character: character, Seed: random.Uint64()})
			must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{JournalSize: 256 << 10}))
			model := raft.NewInmemStore()
			for range testenv.Scale(2) {
				disk = liveUntilACut(t, disk, model, random)
			}
		})
	}
}

func liveUntilACut(t *testing.T, disk *simdisk.Disk, model stores, random *rand.Rand) (next *simdisk.Disk) {
	const steps = 40 // enough to half fill the journal, which starts a checkpoint
	path, detach := disk.Attach()
	defer detach()
	cuts := watchForCuts(disk, random.Uint64())
	engine := openAt(t, path)
	defer enginetest.Close(t, engine)
	defer disk.Watch(nil)
	store := storeOn(t, engine)
	for step := range steps {
		before, call := look(t, model), randomCall(random, ends(t, model))
		must(t, call(model))
		must(t, call(store))
		after := look(t, model)
		for _, cut := range cuts() {
			if got := lookAfterCut(t, cut); !cmp.Equal(got, before) && !cmp.Equal(got, after) {
				t.Fatalf("a cut in step %d left neither the old state nor the new (-new +got):\n%s", step, cmp.Diff(after, got))
			}
		}
		if diff := cmp.Diff(after, lookAfterCut(t, disk.Crash(random.Uint64()))); diff != "" {
			t.Fatalf("a cut after step %d (-acknowledged +got):\n%s", step, diff)
		}
	}
	return disk.Crash(random.Uint64())
}
