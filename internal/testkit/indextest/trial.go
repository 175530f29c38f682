package indextest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// Trial makes the random keys, stamps and queries of a model test, and holds the model.
type Trial struct {
	T     *testing.T
	Rng   *rand.Rand
	Shape KeyShape
	Keys  uint64
	Locs  int // the usual limit on a location's length

	Disk  *Disk
	Model SortedMap
	// version is that of the last stamp.
	version uint64
}

// Key returns one of the keys at random.
func (r *Trial) Key() []byte { return r.Shape(nil, r.Rng.Uint64N(r.Keys)) }

// NearRange returns a range that starts at a [Trial.NearKey], and holds the model's pairs from i up to j. They are fewer than 1<<bits.
func (r *Trial) NearRange(bits int) (start, end []byte, i, j int) {
	start = r.NearKey()
	i, _ = r.Model.Search(start)
	if j = min(i+r.Rng.IntN(1<<r.Rng.IntN(bits)), len(r.Model)); j < len(r.Model) {
		end = []byte(r.Model[j].Key)
	}
	return start, end, i, j
}

// NearKey returns a key, a part of one, or something just after one.
func (r *Trial) NearKey() []byte {
	key := r.Key()
	switch r.Rng.IntN(4) {
	case 0:
		return key[:r.Rng.IntN(len(key))]
	case 1:
		return append(key, byte(r.Rng.IntN(2)*255))
	}
	return key
}

// Query returns a random query.
func (r *Trial) Query() tree.Query {
	var q tree.Query
	key := r.NearKey()
	if r.Rng.IntN(2) == 0 {
		q = Prefixed(key[:r.Rng.IntN(len(key)+1)])
	}
	if n := r.Rng.IntN(5); n < 4 {
		*[]*[]byte{&q.Start, &q.End}[n/2] = [][]byte{key, r.NearKey()}[n%2]
	}
	q.Reverse, q.Limit = r.Rng.IntN(2) == 0, 1<<r.Rng.IntN(9)
	if !q.Reverse && r.Rng.IntN(2) == 0 {
		return r.selection(q)
	}
	return q
}

// Expect fails the test unless an operation has returned what the model has for key.
func (r *Trial) Expect(op string, key, loc []byte, found bool, err error) {
	must(r.T, err)
	if want, ok := r.Model.Get(key); found != ok || string(loc) != want {
		r.T.Fatalf("%s %.40q = %.20q, %v; want %.20q, %v", op, key, loc, found, want, ok)
	}
}

// CheckWalk checks that root has exactly the entries of the model.
func CheckWalk(t *testing.T, d *Disk, root []byte, model SortedMap) {
	t.Helper()
	must(t, d.walk(root, tree.Visitor{Entry: func(key, loc []byte) error {
		if len(model) == 0 || model[0].Key != string(key) || model[0].Loc != string(loc) {
			return fmt.Errorf("the walk gave %.40q out of turn", key)
		}
		model = model[1:]
		return nil
	}}))
	if len(model) > 0 {
		t.Fatalf("Walk missed %d keys", len(model))
	}
}

// Stamp starts most locations that are long enough with the next version, and a few with an expiry too.
func (r *Trial) Stamp(loc []byte) {
	if core.IsUnsettled(loc) {
		loc[0]++
	}
	r.version++
	s := stamp.Stamp{Version: r.version}
	if r.Rng.IntN(30) == 0 {
		s.Expires = r.Expiry()
	}
	if b := s.Append(nil); len(b) <= len(loc) && r.Rng.IntN(10) > 0 {
		copy(loc, b)
	}
}

// Expiry returns a time of any magnitude, so that some scans match few entries and some many.
func (r *Trial) Expiry() int64 { return 1 + r.Rng.Int64N(1<<(8+r.Rng.IntN(20))) }

func (r *Trial) selection(q tree.Query) tree.Query {
	kinds := 1 + r.Rng.IntN(3)
	if kinds&1 != 0 {
		q.MinVersion = 1 + r.version - min(r.version, r.Rng.Uint64N(1<<r.Rng.IntN(13)))
	}
	if kinds&2 != 0 {
		q.ExpiredAt = r.Expiry()
	}
	return q
}
