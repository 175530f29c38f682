package txn

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
)

// ask places a claim, younger than all before it, for keys of one letter each. If it is granted, its owner starts to read.
func (cs *claims) ask(reads, writes string) *claim {
	cs.lastAge++
	c := &claim{age: cs.lastAge, granted: make(chan struct{}, 1), lease: time.Hour}
	for _, key := range reads {
		c.reads.Add(keyrange.Copy([]byte{byte(key)}))
	}
	for _, key := range writes {
		c.writes.Add(keyrange.Copy([]byte{byte(key)}))
	}
	c.intact.Store(cs.place(c) == nil)
	return c
}

func (cs *claims) wantGranted(t *testing.T, ages string) {
	t.Helper()
	var got []string
	for _, c := range cs.granted {
		got = append(got, fmt.Sprint(c.age))
	}
	if strings.Join(got, " ") != ages {
		t.Fatalf("the claims %v are granted, want %s", got, ages)
	}
}

func TestClaimsCollideOnlyWhereOneWritesWhatTheOtherReads(t *testing.T) {
	var cs claims
	first := cs.ask("as", "ab")
	cs.ask("cs", "c") // Both read s.
	cs.ask("d", "bd") // Both write b.
	cs.ask("b", "e")
	cs.ask("", "a")
	cs.wantGranted(t, "1 2 3")
	cs.release(first)
	cs.wantGranted(t, "2 3 5")
}

func TestClaimsOnOneKeyAreGrantedFromTheOldestOn(t *testing.T) {
	var cs claims
	var all []*claim
	for n := range 20 {
		if n%3 == 1 {
			all = append(all, cs.ask("", "a")) // A plain put.
		} else {
			all = append(all, cs.ask("a", "a"))
		}
	}
	cs.release(all[5]) // It gives up while it waits.
	for _, c := range all {
		if c.ended {
			continue
		}
		if len(cs.granted) == 0 || cs.granted[0] != c {
			t.Fatalf("claim %d is the oldest, and is not granted", c.age)
		}
		for _, other := range cs.granted[1:] {
			if !other.reads.Empty() {
				t.Fatalf("claim %d is granted beside %d", other.age, c.age)
			}
		}
		cs.release(c)
	}
	cs.wantGranted(t, "")
}

func TestTheOlderClaimWinsWhenBothWriteWhatTheOtherHasRead(t *testing.T) {
	var cs claims
	older, younger := cs.ask("a", "x"), cs.ask("b", "y")
	a, b := []commit.Write{commit.Delete([]byte("a"))}, []commit.Write{commit.DeleteRange([]byte("b"), nil)}
	if !cs.forbid(a, younger) || !cs.forbid(b, nil) || cs.forbid(b, older) || cs.forbid(a, older) {
		t.Error("only the older claim may write what the other has read")
	}
	cs.override(b, older)
	if !older.intact.Load() || younger.intact.Load() {
		t.Error("the younger claim must know that its reads have changed")
	}
}

func TestAClaimThatWasPutInTheWrongLineIsGrantedAtTheNextTick(t *testing.T) {
	m := &Manager{lease: time.Hour}
	cs := &m.claims
	long := cs.ask("ab", "ab")
	for range 10 {
		cs.ask("a", "a")
	}
	cs.ask("b", "b")
	cs.release(long)
	cs.wantGranted(t, "2")
	m.tick()
	m.mu.Lock()
	defer m.mu.Unlock()
	cs.wantGranted(t, "2 12")
	cs.granted = nil // This stops the ticks.
}
