package indextest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// NestedKey makes keys such as "b/c/a/1f", for a tree with pages within pages.
func NestedKey(b []byte, i uint64) []byte {
	h := Mix(i)
	return fmt.Appendf(b[:0], "%c/%c/%c/%x", 'a'+h%2, 'a'+h>>8%2, 'a'+h>>16%2, h>>24)
}

// Fixture is a saved tree with three levels of pages.
type Fixture struct {
	*Disk
	Root          []byte
	Model         SortedMap
	Leaves, Pages []string // references; the root is not among them
}

// SaveFixture saves the fixture's tree on an empty disk.
func SaveFixture(t *testing.T, d *Disk) *Fixture {
	f := &Fixture{Disk: d}
	tr := f.Open(nil, 0)
	Fill(t, tr, NestedKey, 500, 2000)
	for i := range uint64(200) {
		Put(t, tr, fmt.Appendf(nil, "a/%x", Mix(i)>>20), make([]byte, 2000))
	}
	f.Root = f.Checkpoint(tr)
	must(t, f.walk(f.Root, tree.Visitor{
		Blob: func(ref []byte) error {
			if f.Blobs[string(ref)][0] == core.TagLeaf {
				f.Leaves = append(f.Leaves, string(ref))
			} else if string(ref) != string(f.Root) {
				f.Pages = append(f.Pages, string(ref))
			}
			return nil
		},
		Entry: func(key, loc []byte) error {
			f.Model = append(f.Model, &Pair{Key: string(key), Loc: string(loc)})
			return nil
		},
	}))
	if len(f.Model) != 700 || len(f.Pages) < 3 {
		t.Fatalf("the fixture has %d keys and %d pages", len(f.Model), len(f.Pages))
	}
	return f
}

// Clone returns a copy in which ref fails with err.
func (f *Fixture) Clone(t *testing.T, ref string, err error) *Fixture {
	c := *f
	c.Disk = EmptyDisk(t, f.walker)
	c.Blobs, c.Written, c.Faults[ref] = maps.Clone(f.Blobs), f.Written, err
	return &c
}

// Damage returns what a walk of root reports.
func (f *Fixture) Damage(root []byte) (found []*core.DamageError) {
	must(f.Tb, f.walk(root, tree.Visitor{Damage: func(d *core.DamageError) error {
		found = append(found, d)
		return nil
	}}))
	return found
}

// A Reader is a Tree or a Tiered.
type Reader interface {
	Get(key, buf []byte) ([]byte, bool, error)
	Scan(tree.Query, *tree.Page) (bool, error)
}

// Salvage lists q past any damage, the way that Scan's comment says.
func Salvage(t *testing.T, tr Reader, q tree.Query) (keys []string, damage []*core.DamageError) {
	t.Helper()
	var p tree.Page
	for calls, more := 0, true; more; calls++ {
		var err error
		if more, err = tr.Scan(q, &p); calls > 10000 {
			t.Fatalf("%s makes no progress", describe(q))
		}
		for _, item := range p.Items {
			keys = append(keys, string(item.Key))
		}
		q = q.After(&p)
		if d := (*core.DamageError)(nil); errors.As(err, &d) {
			damage = append(damage, d)
		} else {
			must(t, err)
		}
	}
	return keys, damage
}

// CheckSalvage checks that every listing has what is known, once and in order,
// and is silent about damage only if it has missed nothing.
func CheckSalvage(t *testing.T, tr Reader, whole, known SortedMap, lost *core.DamageError) {
	t.Helper()
	for i := range 12 {
		q := Prefixed(lost.Start[:min(i/4*2, len(lost.Start))])
		q.Reverse, q.Limit = i%2 == 0, []int{1, 100}[i/2%2]
		got, damage := Salvage(t, tr, q)
		if q.Reverse {
			slices.Reverse(got)
		}
		if !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != len(got) {
			t.Fatalf("%s is out of order: %q", describe(q), got)
		}
		for _, item := range known.list(q) {
			if _, ok := slices.BinarySearch(got, item.Key); !ok {
				t.Fatalf("%s lacks %q", describe(q), item.Key)
			}
		}
		if len(damage) == 0 && len(got) < len(whole.list(q)) || len(damage) > 1 {
			t.Fatalf("%s has %d items of %d, and reports %v", describe(q), len(got), len(whole.list(q)), damage)
		}
	}
}

// CheckGets checks that each known key can be read, and that each other key of whole is reported as lost.
func CheckGets(t *testing.T, tr Reader, whole, known SortedMap, recorded bool) {
	t.Helper()
	for _, p := range whole {
		loc, found, err := tr.Get([]byte(p.Key), nil)
		d := (*core.DamageError)(nil)
		if want, ok := known.Get([]byte(p.Key)); ok && (err != nil || string(loc) != want) {
			t.Fatalf("intact key %q: found %v, error %v", p.Key, found, err)
		} else if !ok && (!errors.As(err, &d) || !errors.Is(err, core.ErrDamaged) || !Covers(d, p.Key) || d.Recorded != recorded) {
			t.Fatalf("lost key %q: found %v, error %v", p.Key, found, err)
		}
	}
}

// Covers says whether key lies within the damage.
func Covers(e *core.DamageError, key string) bool {
	return key >= string(e.Start) && (e.End == nil || key < string(e.End))
}

// CheckSelectionEnds holds for any blobs, even with summaries that are wrong.
func CheckSelectionEnds(t *testing.T, x Reader) {
	for _, limit := range []int{0, 1} {
		keys, _ := Salvage(t, x, tree.Query{MinVersion: 1, ExpiredAt: 100, Limit: limit})
		if !slices.IsSorted(keys) || len(slices.Compact(slices.Clone(keys))) != len(keys) {
			t.Fatalf("a selective scan lists %q", keys)
		}
	}
}
