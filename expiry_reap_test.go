package untorn_test

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

const (
	aDay  = 24 * time.Hour
	aYear = 365 * aDay
)

func TestAnIdleEngineGetsItsSpaceBackAndThenStaysSilent(t *testing.T) {
	e := openFast(t, 0)
	must(t, e.PutUntil([]byte("later"), nil, time.Now().Add(time.Hour)))
	free := e.Stats().Space.Free
	for round := range 2 { // The second round brings the reaper's alarm forward again.
		var b untorn.Batch
		for n := range 100 {
			b.PutUntil(numbered(n), make([]byte, 40<<10), time.Now().Add(time.Duration(n)*time.Millisecond))
		}
		must(t, e.Apply(&b))
		eventually(t, "the space is free", func() bool {
			s := e.Stats()
			return s.Keys == 1 && s.Space.Free > free-64<<10 && s.ExpiredKeys == uint64(100*(round+1))
		})
	}
	enginetest.AwaitRest(t, e)
	before := e.Stats()
	time.Sleep(600 * time.Millisecond)
	if after := e.Stats(); after.BytesRead != before.BytesRead || after.BytesWritten != before.BytesWritten || time.Until(after.NextExpiry) < time.Minute {
		t.Errorf("with nothing due, the engine has read %d bytes and written %d, and expects an expiry at %v",
			after.BytesRead-before.BytesRead, after.BytesWritten-before.BytesWritten, after.NextExpiry)
	}
}

// fillFor stores keys with a life until the volume is full.
func (e *timed) fillFor(life time.Duration, round, size int) (keys int) {
	for step := 512; step > 0; {
		var b untorn.Batch
		for n := range step {
			b.PutUntil(numbered(round*1_000_000+keys+n), make([]byte, size), e.clock.In(life))
		}
		if err := e.Apply(&b); err == nil {
			keys += step
		} else {
			wantError(e.t, err, untorn.ErrFull)
			step /= 8
		}
	}
	return keys
}

func TestAFullVolumeTakesWritesOnceItsKeysHaveExpired(t *testing.T) {
	for _, size := range []int{1500, 64 << 10} {
		e := openTimed(t, untorn.Options{})
		first := e.fillFor(time.Hour, 0, size)
		for round, wait := range []func(){func() { e.clock.Pass(time.Hour) }, func() { e.reopen(30 * aDay) }} {
			wait()
			if keys := e.fillFor(time.Hour, round+1, size); keys < first*9/10 {
				t.Errorf("round %d has stored %d values of %d bytes, and the first %d", round, keys, size, first)
			}
		}
	}
}

func TestAFullVolumeDoesNotTrustAClockThatIsYearsAhead(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	keys := e.fillFor(time.Hour, 0, 64<<10)
	e.reopen(10 * aYear)
	wantError(t, e.Put([]byte("new"), make([]byte, 1<<20)), untorn.ErrFull, "system clock", "24h")
	if err := e.Scrub(t.Context(), untorn.ScrubOptions{}); err == nil || !strings.Contains(err.Error(), "system clock") {
		t.Errorf("a scrub that leaves hidden keys returns %v", err)
	}
	e.clock.Jump(-10 * aYear)
	if n, err := e.Count(untorn.ScanOptions{}); err != nil || n != int64(keys) {
		t.Errorf("%d keys of %d are left: %v", n, keys, err)
	}
}

func TestAClockThatIsBrieflyYearsAheadDestroysNothing(t *testing.T) {
	var log logBuffer
	e := openTimed(t, untorn.Options{Logger: log.Logger()})
	want := expiries{"key": e.clock.In(30 * aDay)}
	e.putFor("key", 30*aDay)
	e.clock.Jump(10 * aYear)
	enginetest.WakeReaper(e.Engine)
	eventually(t, "the jump is logged", func() bool { return log.Count("clock has jumped") == 1 })
	for range 3 {
		expiries{}.check(t, e, "key")
		e.clock.Pass(time.Hour)
		e.wantStored(1)
		if jump := e.Stats().ClockJump; jump != 10*aYear {
			t.Errorf("the jump is given as %v", jump)
		}
		e.reopen(0)
	}
	e.clock.Jump(-10 * aYear)
	e.wantStored(1)
	want.check(t, e, "key")
	e.reopen(0)
	e.clock.Pass(30 * aDay)
	e.wantStored(0)
}

func TestTheTrustedTimeSurvivesACrash(t *testing.T) {
	disk := simulatedVolume(t, 0)
	e := openTimedAt(t, disk.Path(), untorn.Options{})
	e.putFor("key", 30*aDay)
	path := disk.Crash(1).Path()
	clock := enginetest.SimulateClock(t, path)
	clock.Jump(10 * aYear)
	e = &timed{Engine: enginetest.Open(t, path, untorn.Options{}), t: t, clock: clock}
	e.wantStored(1)
	clock.Pass(aDay)
	e.wantStored(0)
}

func TestAClockThatGoesBackShowsOnlyKeysThatAreStillStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := openTimedAt(t, simulatedVolume(t, 0).Path(), untorn.Options{})
		want := expiries{"hidden": e.clock.In(2 * time.Hour)}
		e.putFor("deleted", time.Hour)
		e.putFor("hidden", 2*time.Hour)
		e.clock.Pass(time.Hour)
		e.wantStored(1)
		enginetest.AwaitReaperAsleep(e.Engine)
		e.clock.Pass(time.Hour)
		e.clock.Jump(-aYear)
		want.check(t, e, "deleted", "hidden")
		e.putFor("new", time.Hour) // By the trusted time it expired long ago.
		e.wantStored(2)
		e.reopen(0)
		e.wantStored(2)
		e.clock.Pass(time.Hour)
		e.wantStored(1)
	})
}

func TestAVolumeThatWasClosedForAMonthGetsItsSpaceBack(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	e.putFor("short", aDay)
	e.putFor("long", 40*aDay)
	e.reopen(30 * aDay)
	e.wantStored(2)
	e.clock.Pass(10 * time.Minute)
	enginetest.WakeReaper(e.Engine)
	eventually(t, "the key is deleted", func() bool { return e.Stats().Keys == 1 })

	// Commands open a volume only for a moment.
	e.reopen(30 * aDay)
	e.reopen(time.Hour)
	if keys := e.Stats().Keys; keys != 0 {
		t.Errorf("Open has left %d expired keys", keys)
	}
}

func TestShrinkGivesBackTheSpaceOfExpiredKeys(t *testing.T) {
	e := openTimed(t, untorn.Options{MaxSize: 1 << 30})
	for n := range 32 {
		must(t, e.PutUntil(numbered(n), make([]byte, 1<<20), e.clock.In(time.Hour)))
	}
	e.reopen(aDay)
	must(t, e.Shrink(t.Context(), untorn.ShrinkOptions{}))
	if size := e.Stats().Space.Total; size != untorn.MinVolumeSize {
		t.Errorf("the volume has %d bytes", size)
	}
}

func TestScrubErasesExpiredKeys(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	secret := []byte("a secret that has expired")
	must(t, e.PutUntil(secret, bytes.Repeat(secret, 100), e.clock.In(time.Hour)))
	e.reopen(aDay)
	must(t, e.Scrub(t.Context(), untorn.ScrubOptions{}))
	stored, err := os.ReadFile(e.path)
	if must(t, err); bytes.Contains(stored, secret) {
		t.Error("the file still holds the key or its value")
	}
}

func TestTheReaperNeverDeletesAKeyThatIsWrittenAgain(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	var done atomic.Bool
	var reaper, writers sync.WaitGroup
	reaper.Go(func() {
		for !done.Load() {
			enginetest.Reap(e.Engine)
			runtime.Gosched()
		}
	})
	for w := range 8 {
		writers.Go(func() {
			key := numbered(w)
			for n := 0; n < 150 || e.Stats().ExpiredKeys < 50; n++ {
				err := e.PutUntil(key, nil, e.clock.In(-time.Second))
				time.Sleep(time.Duration(n%4) * 50 * time.Microsecond)
				err = errors.Join(err, e.Put(key, key), e.Sync())
				if _, getErr := e.Get(key); err != nil || getErr != nil {
					t.Errorf("key %d, round %d: %v", w, n, errors.Join(err, getErr))
					return
				}
			}
		})
	}
	writers.Wait()
	done.Store(true)
	reaper.Wait()
	e.wantStored(8)
}

// The deletes wait in the tiers, so the leaves' summaries stay out of date.
func TestReapingReadsOnlyTheLeavesOfNewlyExpiredKeys(t *testing.T) {
	const keys, rounds, perRound = 60_000, 12, 5
	e := openTimed(t, untorn.Options{Size: 64 << 20, IndexBytes: 256 << 10})
	key := func(n int) []byte { return append(numbered(n), enginetest.Value(uint64(n), 60)...) }
	for from := 0; from < keys; from += 1000 {
		var b untorn.Batch
		b.PutUntil(key(from), nil, e.clock.In(time.Duration(1+from/1000%rounds)*time.Hour))
		for n := from + 1; n < from+1000; n++ {
			b.Put(key(n), nil)
		}
		must(t, e.Apply(&b))
	}
	e.reopen(0)
	for round := range rounds {
		before := e.Stats()
		e.clock.Pass(time.Hour)
		enginetest.Reap(e.Engine)
		if got := e.Stats().ExpiredKeys - before.ExpiredKeys; got != perRound {
			t.Fatalf("round %d has deleted %d keys", round, got)
		}
		// A leaf is read to find its key, to delete it, and once more to learn that it is gone.
		if read := e.Stats().BytesRead - before.BytesRead; read > 5*perRound*16<<10 {
			t.Errorf("round %d has read %d KiB of an index of %d KiB", round, read>>10, before.Space.Index>>10)
		}
	}
}
