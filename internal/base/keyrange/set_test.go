package keyrange_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestASetAnswersAsTheListOfItsRangesDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	random := func() keyrange.Range {
		start := r.IntN(240)
		keys := keyrange.Range{Start: []byte{byte(start)}, End: []byte{byte(max(0, start+r.IntN(8)-1))}}
		switch r.IntN(60) {
		case 0:
			keys.Start = nil
		case 1:
			keys.End = nil
		}
		return keys
	}
	for range testenv.Scale(100) {
		var set keyrange.Set
		var list []keyrange.Range
		for range 60 {
			list = append(list, random())
			set.Add(list[len(list)-1])
			for range 10 {
				q, reverse := random(), r.IntN(2) == 0
				has := slices.ContainsFunc(list, func(keys keyrange.Range) bool { return keys.Has(q.Start) })
				overlaps := slices.ContainsFunc(list, func(keys keyrange.Range) bool { return !keys.Within(q).Empty() })
				leads := slices.ContainsFunc(list, func(keys keyrange.Range) bool { return keys.Leads(q, reverse) })
				lead, found := set.Leading(q, reverse)
				if set.Has(q.Start) != has || set.Overlaps(q) != overlaps || !q.Empty() && found != leads || found && !lead.Leads(q, reverse) {
					t.Fatalf("the set of %v is wrong about %v, reverse %v", list, q, reverse)
				}
			}
		}
	}
}
