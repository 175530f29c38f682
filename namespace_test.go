package untorn_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// A bucketModel is what a namespace should hold.
type bucketModel struct {
	keys     map[string]string
	children map[string]*bucketModel
	created  bool
	sequence uint64
}

func newBucketModel() *bucketModel {
	return &bucketModel{keys: map[string]string{}, children: map[string]*bucketModel{}}
}

func (m *bucketModel) exists() bool { return m.created || len(m.keys) > 0 || len(m.childNames()) > 0 }

func (m *bucketModel) childNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.children)), func(name string) bool { return !m.children[name].exists() })
}

// awkwardBytes returns from least to 2 of the bytes that mean something in the layout.
func awkwardBytes(r *rand.Rand, least int) string {
	const alphabet = "\x00\x00\x01\x02/0\xff\xff"
	var out []byte
	for range least + r.IntN(3-least) {
		out = append(out, alphabet[r.IntN(len(alphabet))])
	}
	return string(out)
}

// pick returns a random namespace, up to three levels deep, and its model.
func (m *bucketModel) pick(r *rand.Rand, from untorn.Reader) (n *untorn.Namespace, _ *bucketModel) {
	for range 1 + r.IntN(3) {
		name := awkwardBytes(r, 0)
		if known := slices.Sorted(maps.Keys(m.children)); len(known) > 0 && r.IntN(8) > 0 {
			name = known[r.IntN(len(known))]
		}
		if m.children[name] == nil {
			m.children[name] = newBucketModel()
		}
		n = untorn.NewNamespace(from, name)
		from, m = n, m.children[name]
	}
	return n, m
}

func (m *bucketModel) change(t *testing.T, r *rand.Rand, n *untorn.Namespace, batch *untorn.Batch) {
	key, value := awkwardBytes(r, 1), fmt.Sprint(r.Uint32())
	switch op := r.IntN(20); {
	case op == 0 && batch != nil:
		batch.DeleteRange(n.Bounds())
		*m = *newBucketModel()
	case batch != nil:
		batch.Put(n.Key([]byte(key)), []byte(value))
		m.keys[key] = value
	case op == 0:
		must(t, n.Drop())
		*m = *newBucketModel()
	case op == 1:
		must(t, n.Create())
		m.created = true
	case op == 2:
		m.created, m.sequence = true, m.sequence+1
		next, err := n.NextSequence()
		wantSame(t, "NextSequence", next, err, m.sequence)
	case op == 3:
		start, end := awkwardBytes(r, 0), awkwardBound(r)
		must(t, n.DeleteRange([]byte(start), end))
		maps.DeleteFunc(m.keys, func(key, _ string) bool { return key >= start && (end == nil || key < string(end)) })
	case op < 7:
		must(t, n.Delete([]byte(key)))
		delete(m.keys, key)
	default:
		must(t, n.Put([]byte(key), []byte(value)))
		m.keys[key] = value
	}
}

func awkwardBound(r *rand.Rand) []byte {
	if r.IntN(2) == 0 {
		return nil
	}
	return []byte(awkwardBytes(r, 1))
}

func wantSame[T any](t *testing.T, what string, got T, err error, want T) {
	t.Helper()
	must(t, err)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (m *bucketModel) checkTree(t *testing.T, r *rand.Rand, from untorn.Reader) {
	var names []string
	for name, err := range untorn.Namespaces(from) {
		must(t, err)
		names = append(names, name)
	}
	wantSame(t, "Namespaces", names, nil, m.childNames())
	for _, name := range slices.Sorted(maps.Keys(m.children)) {
		n, child := untorn.NewNamespace(from, name), m.children[name]
		exists, err := n.Exists()
		wantSame(t, "Exists", exists, err, child.exists())
		sequence, err := n.Sequence()
		wantSame(t, "Sequence", sequence, err, child.sequence)
		child.checkRange(t, r, n, untorn.ScanOptions{})
		child.checkRange(t, r, n, untorn.ScanOptions{Start: awkwardBound(r), End: awkwardBound(r), Reverse: true})
		child.checkRange(t, r, n, untorn.ScanOptions{Prefix: []byte(awkwardBytes(r, 1))})
		child.checkKeys(t, r, n)
		child.checkTree(t, r, n)
	}
}

func (m *bucketModel) checkRange(t *testing.T, r *rand.Rand, n *untorn.Namespace, opts untorn.ScanOptions) {
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(m.keys)), func(key string) bool {
		return !strings.HasPrefix(key, string(opts.Prefix)) || key < string(opts.Start) || opts.End != nil && key >= string(opts.End)
	})
	count, err := n.Count(opts)
	wantSame(t, "Count", int(count), err, len(want))

	c, target := n.Cursor(opts), awkwardBytes(r, 0)
	at, _ := slices.BinarySearch(want, target)
	var forward, backward, scanned []string
	for ok := c.Seek([]byte(target)); ok; ok = c.Next() {
		forward = append(forward, string(c.Key()))
	}
	for c.Prev() {
		backward = slices.Insert(backward, 0, string(c.Key()))
	}
	wantSame(t, "Seek and Next", forward, c.Close(), want[at:])
	wantSame(t, "Prev", backward, nil, want)

	for item, err := range n.Scan(opts) {
		wantSame(t, "a scanned value", string(item.Value), err, m.keys[string(item.Key)])
		scanned = append(scanned, string(item.Key))
	}
	if opts.Reverse {
		slices.Reverse(scanned)
	}
	wantSame(t, "Scan", scanned, nil, want)
}

func (m *bucketModel) checkKeys(t *testing.T, r *rand.Rand, n *untorn.Namespace) {
	after := awkwardBound(r)
	var listed []string
	var keys [][]byte
	for _, entry := range list(t, n, untorn.ListOptions{After: after}) {
		listed, keys = append(listed, string(entry.Key)), append(keys, entry.Key)
		wantValue(t, n, entry.Key, []byte(m.keys[string(entry.Key)]))
		stat, err := n.Stat(entry.Key)
		wantSame(t, "Stat", stat, err, entry)
	}
	wantSame(t, "List", listed, nil, slices.DeleteFunc(slices.Sorted(maps.Keys(m.keys)), func(key string) bool { return key <= string(after) }))
	for item, err := range n.GetMany(keys) {
		wantSame(t, "GetMany", string(item.Value), err, m.keys[string(item.Key)])
	}
}

func TestNamespacesMatchAModel(t *testing.T) {
	r, e, model := rand.New(rand.NewPCG(testenv.Seed(t), 0)), openFast(t, 32<<20), newBucketModel()
	must(t, e.Put([]byte("plain"), []byte("text")))
	for range testenv.Scale(6) {
		var batch untorn.Batch
		for range 40 {
			n, m := model.pick(r, e)
			m.change(t, r, n, &batch)
		}
		must(t, e.Apply(&batch))
		for range 40 {
			n, m := model.pick(r, e)
			m.change(t, r, n, nil)
		}
		model.checkTree(t, r, e)

		tx, err := e.Begin(t.Context())
		must(t, err)
		for range 80 {
			n, m := model.pick(r, tx)
			m.change(t, r, n, nil)
		}
		model.checkTree(t, r, tx)
		must(t, tx.Commit())
	}
	must(t, e.View(func(s *untorn.Snapshot) error {
		model.checkTree(t, r, s)
		return nil
	}))
	for _, name := range model.childNames() {
		must(t, e.Namespace(name).Drop())
	}
	wantSame(t, "what is left", list(t, e, untorn.ListOptions{}), nil, []untorn.Entry{{Key: []byte("plain"), Size: 4}})
}

// Volumes hold these bytes, so this test never changes.
func TestNamespaceLayoutIsFixed(t *testing.T) {
	e := openFast(t, 16<<20)
	outer := e.Namespace("a")
	must(t, outer.SetSequence(0x0102))
	must(t, outer.Put([]byte("\x00k\xff"), []byte("1")))
	must(t, outer.Namespace("\x00\x01\xff").Put([]byte("k"), []byte("2")))
	var stored []string
	for item, err := range e.Scan(untorn.ScanOptions{}) {
		must(t, err)
		stored = append(stored, string(item.Key), string(item.Value))
	}
	wantSame(t, "stored", stored, nil, []string{
		"\xffa\x00", "\x02\x01\x00\x00\x00\x00\x00\x00",
		"\xffa\x00/\x00k\xff", "1",
		"\xffa\x00\xff\x01\x01\x01\x02\xff\x00/k", "2",
	})
}

func TestNamespaceRefusals(t *testing.T) {
	e := openFast(t, 16<<20)
	n := e.Namespace("users")
	wantError(t, n.Put(nil, nil), untorn.ErrEmptyKey)
	wantError(t, n.DeleteRange(nil, []byte{}), untorn.ErrEmptyKey)
	_, err := n.Count(untorn.ScanOptions{End: []byte{}})
	wantError(t, err, untorn.ErrEmptyKey)
	longest := bytes.Repeat([]byte("k"), untorn.MaxKeySize-len("users")-3)
	must(t, n.Put(longest, nil))
	wantError(t, n.Put(append(longest, 'k'), nil), untorn.ErrTooLarge)

	must(t, n.SetSequence(math.MaxUint64))
	_, err = n.NextSequence()
	wantError(t, err, untorn.ErrTooLarge, "SetSequence")
	must(t, e.View(func(s *untorn.Snapshot) error {
		for _, err := range []error{s.Namespace("users").Put([]byte("k"), nil), s.Namespace("users").Create(), s.Namespace("users").Drop()} {
			wantError(t, err, untorn.ErrReadOnly, "Engine or a Tx")
		}
		return nil
	}))

	record, _ := n.Bounds()
	must(t, e.Put(record, []byte("oops")))
	_, err = n.Sequence()
	wantError(t, err, untorn.ErrCorrupt, "plain write")
}

func TestNextSequenceGivesEachNumberOnce(t *testing.T) {
	n := openFast(t, 16<<20).Namespace("ids")
	got, want := make([]uint64, 50), make([]uint64, 50)
	var callers sync.WaitGroup
	for i := range got {
		want[i] = uint64(i + 1)
		callers.Go(func() { got[i], _ = n.NextSequence() }) // An error comes with zero.
	}
	callers.Wait()
	slices.Sort(got)
	wantSame(t, "numbers", got, nil, want)
}

func TestNamespaceCursorAllocatesNothingForAStep(t *testing.T) {
	e := openFast(t, 16<<20)
	n := e.Namespace("n")
	var batch untorn.Batch
	for i := range 2000 {
		batch.Put(n.Key(numbered(i)), []byte("value"))
	}
	must(t, e.Apply(&batch))
	c := n.Cursor(untorn.ScanOptions{})
	defer c.Close()
	allocations := testing.AllocsPerRun(1000, func() {
		if !c.Next() || !bytes.HasPrefix(c.Key(), []byte("key/")) {
			t.Fatalf("the cursor is at %q: %v", c.Key(), c.Err())
		}
	})
	wantSame(t, "allocations", allocations, nil, 0)
}
