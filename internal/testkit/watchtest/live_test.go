package watchtest

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestWatcherThatKeepsUpSeesEveryCommit(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	put(t, e, "a/old", "0")
	put(t, e, "b", "0")
	w := watch(t, e, "a/", untorn.Position{})
	w.want("a/old=0")

	put(t, e, "a/1", "1")
	put(t, e, "a", "outside")
	put(t, e, "a/1", "")
	must(t, e.Delete([]byte("a/1")))
	var b untorn.Batch
	b.Put([]byte("a/2"), []byte("2"))
	b.DeleteRange(nil, []byte("a/5"))
	b.DeleteRange([]byte("b"), nil)
	b.DeleteRange([]byte("a/9"), []byte("a/1"))
	b.Put([]byte("a/3"), []byte("3"))
	must(t, e.Apply(&b))
	must(t, e.DeleteRange(nil, nil))
	for _, group := range []string{"a/1=1", "a/1=", "-a/1", "a/2=2, -[a/,a/5), a/3=3", "-[a/,a0)"} {
		w.want(group)
	}
}

func TestWatchersOwnTheirValuesOfEverySize(t *testing.T) {
	e := enginetest.OpenFast(t, 64<<20)
	watchers := []watcher{watch(t, e, "", untorn.Position{}), watch(t, e, "k", untorn.Position{}), watch(t, e, "k", untorn.Position{})}
	for _, w := range watchers {
		w.want("")
	}
	sizes := []int{0, 1, 32, 33, 128, 129, 513, 4096, 5000, 40_000, 5 << 20}
	var b untorn.Batch
	for i, size := range sizes {
		b.Put(enginetest.Numbered(i), enginetest.Value(uint64(i), size))
	}
	must(t, e.Apply(&b))
	must(t, e.DeleteRange(nil, nil))
	for _, w := range watchers {
		for i, size := range sizes {
			c := w.change()
			if !bytes.Equal(c.Key, enginetest.Numbered(i)) || c.Value == nil || !bytes.Equal(c.Value, enginetest.Value(uint64(i), size)) {
				t.Fatalf("change %d is a %v of %q with %d bytes", i, c.Kind, c.Key, len(c.Value))
			}
			clear(append(c.Key, "overrun"...))
			clear(append(c.Value, "overrun"...))
			clear(c.Key)
			clear(c.Value)
		}
	}
}

func TestBorrowedValueLastsUntilTheNextIteration(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	put(t, e, "k", "stored")
	opts := untorn.WatchOptions{Borrow: true}
	slow, keen := pull(t, e.Watch(t.Context(), opts)), pull(t, e.Watch(t.Context(), opts))
	slow.want("k=stored")
	keen.want("k=stored")
	var borrowed untorn.Change
	for i := range 50 {
		put(t, e, "k", fmt.Sprintf("%06d", i))
		if i == 0 {
			borrowed = slow.change()
		}
		keen.want(fmt.Sprintf("k=%06d", i))
	}
	if string(borrowed.Value) != "000000" {
		t.Errorf("the borrowed value has become %q", borrowed.Value)
	}
	slow.want("")
	slow.want("k=000001")
}

func TestWatcherOfQuietPrefixGetsRecentPositions(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	w := watch(t, e, "quiet/", untorn.Position{})
	w.want("")
	churnDeletes(t, e)
	for now := positionOf(t, e); ; {
		if mark := w.want(""); mark.Compare(now) >= 0 {
			watch(t, e, "quiet/", mark).want("")
			return
		}
	}
}

func TestWatchEnds(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	put(t, e, "a", "1")
	put(t, e, "b", "2")
	for _, err := range e.Watch(t.Context(), untorn.WatchOptions{}) {
		must(t, err)
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	catching, waiting := pull(t, e.Watch(ctx, untorn.WatchOptions{})), pull(t, e.Watch(ctx, untorn.WatchOptions{}))
	catching.change()
	waiting.want("a=1, b=2")
	cancel()
	catching.wantError(context.Canceled)
	waiting.wantError(context.Canceled)
	if s := e.Stats(); s.Watchers != 0 || s.Snapshots != 0 {
		t.Errorf("%d watchers and %d views are left", s.Watchers, s.Snapshots)
	}

	catching, waiting = watch(t, e, "", untorn.Position{}), watch(t, e, "", untorn.Position{})
	catching.change()
	waiting.want("a=1, b=2")
	e.PutAsync([]byte("last"), []byte("3"))
	must(t, e.Close())
	catching.wantError(untorn.ErrClosed)
	waiting.want("last=3")
	waiting.wantError(untorn.ErrClosed)
	watch(t, e, "", untorn.Position{}).wantError(untorn.ErrClosed)
}

func TestNamespaceWatchSeesOnlyItsOwnKeys(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	users := e.Namespace("users")
	must(t, users.Put([]byte("ann"), []byte("1")))
	w, prefixed := pull(t, users.Watch(t.Context(), untorn.WatchOptions{})), pull(t, users.Watch(t.Context(), untorn.WatchOptions{Prefix: []byte("b")}))
	w.want("ann=1")
	prefixed.want("")
	must(t, users.Namespace("admins").Put([]byte("bea"), nil))
	must(t, e.Namespace("users2").Put([]byte("bea"), nil))
	must(t, users.Put([]byte("bob"), []byte("2")))
	must(t, users.DeleteRange([]byte("a"), []byte("b")))
	must(t, users.Drop())
	for _, group := range []string{"bob=2", "-[a,b)", "-[,)"} {
		w.want(group)
	}
	prefixed.want("bob=2")
	prefixed.want("-[b,c)")

	must(t, e.View(func(s *untorn.Snapshot) error {
		if _, err, _ := pull(t, s.Namespace("users").Watch(t.Context(), untorn.WatchOptions{})).next(); err == nil {
			t.Error("a snapshot's namespace can be watched")
		}
		return nil
	}))
}

// Transactions move amounts between accounts, so each state that the volume has had adds up to zero.
func TestMarksNeverSplitATransaction(t *testing.T) {
	opts := fast
	opts.MemoryBytes = 64 << 20
	e := enginetest.Open(t, enginetest.Path(t), opts)
	const accounts, writers, transfers = 40, 4, 150
	padding := make([]byte, 8<<10)
	balance := func(value []byte) int {
		n, _ := strconv.Atoi(string(bytes.TrimRight(value, "\x00")))
		return n
	}
	add := func(tx *untorn.Tx, account, amount int) error {
		key := enginetest.Numbered(account % accounts)
		value, _ := tx.Get(key)
		if amount += balance(value); amount == 0 {
			return tx.Delete(key)
		}
		return tx.Put(key, append(fmt.Append(nil, amount), padding...))
	}
	var writing, watching sync.WaitGroup
	for writer := range writers {
		writing.Go(func() {
			for i := range transfers {
				if err := e.Update(t.Context(), func(tx *untorn.Tx) error {
					_ = add(tx, writer+i*7, 1) // A transaction remembers its first error.
					return add(tx, writer*i+1, -1)
				}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	written := make(chan struct{})
	mirrors := make([]enginetest.Mirror, 3)
	for i := range mirrors {
		watching.Go(func() {
			m, marks := &mirrors[i], 0
			if err := m.Follow(t.Context(), e, func() bool {
				sum, contents := 0, m.Contents(time.Now())
				for _, value := range contents {
					sum += balance([]byte(value))
				}
				if sum != 0 {
					t.Errorf("at %v the accounts add up to %d", m.At, sum)
				}
				// Two of the watchers now and then stand still until they have fallen behind.
				for behind := e.Stats().WatchersFellBehind; i > 0 && marks%5 == 0 && e.Stats().WatchersFellBehind == behind && !isClosed(written); {
					time.Sleep(time.Millisecond)
				}
				marks++
				_, last := contents["last"]
				return last
			}); err != nil {
				t.Error(err)
			}
		})
	}
	writing.Wait()
	close(written)
	put(t, e, "last", "0")
	watching.Wait()
	for i := range mirrors {
		wantMirrored(t, &mirrors[i], e)
	}
	if e.Stats().WatchersFellBehind == 0 {
		t.Error("no watcher fell behind")
	}
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestStalledWatcherHoldsBoundedMemoryAndCatchesUp(t *testing.T) {
	opts := fast
	opts.MemoryBytes = 64 << 20
	e := enginetest.Open(t, enginetest.Path(t), opts)
	var stalled, keen enginetest.Mirror
	w, other := watch(t, e, "", stalled.At), watch(t, e, "", keen.At)
	w.want("")
	other.want("")
	const size, keys, rounds = 64 << 10, 5, 20
	for i := range keys * rounds {
		key, value := enginetest.Numbered(i%keys), enginetest.Value(uint64(i), size)
		must(t, e.Put(key, value))
		other.want(fmt.Sprintf("%s=%s", key, value))
		if s := e.Stats(); s.WatchQueueBytes > 2<<20 || s.Snapshots > 0 {
			t.Fatalf("the watchers hold %d bytes and %d views", s.WatchQueueBytes, s.Snapshots)
		}
	}
	must(t, e.Delete(enginetest.Numbered(0)))
	changes := 0
	for now := positionOf(t, e); stalled.At.Compare(now) < 0; changes++ {
		must(t, stalled.Apply(w.change()))
	}
	wantMirrored(t, &stalled, e)
	if behind := e.Stats().WatchersFellBehind; changes != keys+1 || behind != 1 {
		t.Errorf("catching up took %d changes, and watchers fell behind %d times", changes, behind)
	}
	put(t, e, "live", "again")
	w.want("live=again")
}
