package store_test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
)

var errSector = errors.New("the sector cannot be read")

// victim is a key in the middle of the index, whose neighbours share its leaf.
const victim = modelKeys / 2

// withBadSector returns a store that has loaded no leaf, and cannot read the victim's so many times.
func withBadSector(t *testing.T, failures int) *storetest.Rig {
	r := storetest.New(t, store.Options{})
	var writes []commit.Write
	for n := range modelKeys {
		writes = append(writes, commit.Put(key(n), nil))
	}
	r.Commit(writes...)
	r.Checkpoint()

	// An empty value takes no read, so the last block that a get reads is its leaf's.
	var bad int64
	scout := storetest.Open(t, r.Disk.Clone(), store.Options{})
	scout.Disk.AfterRead = func(block int64, _ []byte) error {
		bad = block
		return nil
	}
	_, err := scout.Store.Get(key(victim), nil)
	must(t, err)

	r = storetest.Open(t, r.Disk.Clone(), store.Options{})
	r.Disk.AfterRead = func(block int64, _ []byte) error {
		if block != bad || failures == 0 {
			return nil
		}
		failures--
		return errSector
	}
	return r
}

// lostKeys lets the sector read again, and counts the keys that are damaged all the same.
func lostKeys(t *testing.T, r *storetest.Rig) (lost int) {
	t.Helper()
	r.Disk.AfterRead = nil
	for n := range modelKeys {
		_, err := r.Store.Get(key(n), nil)
		if errors.Is(err, fault.ErrCorrupt) {
			lost++
		} else {
			must(t, err)
		}
	}
	return lost
}

func TestABadSectorFailsReadsAndNewWritesAndLosesNothing(t *testing.T) {
	r := withBadSector(t, 1000)
	_, getErr := r.Store.Get(key(victim), nil)
	for call, err := range map[string]error{
		"a get":                           getErr,
		"a put":                           r.Store.Prefetch([][]byte{key(victim)}),
		"a range delete that ends within": r.Store.PrefetchRange(key(0), key(victim)),
	} {
		if !errors.Is(err, errSector) || errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("%s gets %v", call, err)
		}
	}
	must(t, r.Store.PrefetchRange(key(0), key(modelKeys)))
	if lost := lostKeys(t, r); lost > 0 {
		t.Errorf("%d keys are lost", lost)
	}
}

func TestADurableRecordGivesUpALeafOnlyIfItsSectorStaysBad(t *testing.T) {
	for failures, wantLoss := range map[int]bool{3: false, 1000: true} {
		r := withBadSector(t, failures)
		r.Commit(commit.Put(key(victim), []byte("new")))
		must(t, r.Health.Admit())
		if lost := lostKeys(t, r); (lost > 0) != wantLoss || lost > modelKeys/2 {
			t.Errorf("after %d failed reads, %d keys are lost", failures, lost)
		}
		if got, err := r.Store.Get(key(victim), nil); err != nil || string(got) != "new" {
			t.Errorf("after %d failed reads, the record's key has %q, %v", failures, got, err)
		}
	}
}

// Writers do not load the index while writes are blind, so a write to a key on a bad sector is not refused.
func TestWritesThatWereNotLookedUpGiveUpNoLeafOnABadSector(t *testing.T) {
	for name, value := range map[string][]byte{"a blind write": []byte("new"), "a large value": blocks(16, 'n')} {
		t.Run(name, func(t *testing.T) {
			r := withSavedKeys(t, modelKeys, []byte("old"))
			bad := leafOf(t, r, key(victim))
			r = storetest.Open(t, r.Disk.Clone(), blindOptions)
			failReads(r.Disk, bad)
			if !r.Store.WillBeBlind(1) {
				t.Fatal("writes are not blind")
			}
			r.Commit(commit.Put(key(victim), value))
			r.Checkpoint()
			disk := r.Disk.Clone()
			failReads(disk, bad)
			r = storetest.Open(t, disk, blindOptions)
			if lost := lostKeys(t, r); lost > 0 {
				t.Errorf("%d keys are lost", lost)
			}
			r.Checkpoint()
			if got, err := r.Store.Get(key(victim), nil); err != nil || !bytes.Equal(got, value) {
				t.Errorf("the key has %.8q, %v", got, err)
			}
			if s := r.Store.Stats(); s.Unsettled != 0 || s.Totals.Keys != modelKeys {
				t.Errorf("once the sector reads again, %d keys are counted and %d writes are unsettled", s.Totals.Keys, s.Unsettled)
			}
		})
	}
}

func TestALoggerThatBlocksHoldsUpNoCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withSavedKeys(t, modelKeys, nil)
		disk := r.Disk.Clone()
		disk.Flip(leafOf(t, r, key(victim)) * block)
		lines, log := io.Pipe()
		defer lines.Close()
		r = storetest.Open(t, disk, store.Options{Log: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelError}))})

		r.Commit(commit.Put(key(victim), nil))
		r.Commit(commit.Put(key(0), nil))
		if line, err := bufio.NewReader(lines).ReadString('\n'); err != nil || !strings.Contains(line, "damaged") {
			t.Errorf("the log has %q, %v", line, err)
		}
	})
}
