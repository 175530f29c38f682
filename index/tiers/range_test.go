package tiers

import (
	"encoding/binary"
	"testing"

	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

// Each call deletes 20 keys more from the start of one of some logs. The work of a call is the entries that it has to look at.
func TestRangeDeletesFromOneStartDoNotPassWhatEarlierOnesDeleted(t *testing.T) {
	const keys, step = 30_000, 20
	for name, c := range map[string]struct {
		logs, mostPassed int
		blind            bool
	}{
		"one log":                   {logs: 1, mostPassed: step},
		"one log of blind writes":   {logs: 1, mostPassed: step, blind: true},
		"too many logs to remember": {logs: maxEmptied + 1, mostPassed: maxPassedTombstones + 2*step},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			x, perLog := openTiered(d, nil, TieredOptions{}), keys/c.logs
			key := func(log, n int) []byte { return binary.BigEndian.AppendUint32([]byte{byte(1 + log)}, uint32(n)) }
			for n := range c.logs * perLog {
				indextest.Put(t, x.base, key(n/perLog, n%perLog), []byte("location"))
			}
			saveTiered(d, x, 0)
			x.SetWriteThrough(false)
			for n := 0; n < perLog && c.blind; n++ {
				_, _, err := x.PutBlind(key(0, n), []byte("newer"), nil)
				must(t, err)
			}
			for end := step; end <= perLog; end += step {
				for log := range c.logs {
					from, to := x.outsideEmptied(key(log, 0), key(log, end))
					passed, l := 0, x.layersOf(x.now.Load())
					must(t, l.each(from, to, reading, func(w *window) (more bool) {
						passed += len(w.items)
						return true
					}))
					if passed > c.mostPassed {
						t.Fatalf("the range up to key %d has %d entries to pass", end, passed)
					}
					before, err := x.DeleteRange(key(log, 0), key(log, end), nil)
					if must(t, err); before != nil {
						before.Release()
					}
				}
			}
			var left tree.Page
			if _, err := x.Scan(tree.Query{}, &left); err != nil || len(left.Items) != c.logs*(perLog%step) {
				t.Errorf("%d keys are left, %v", len(left.Items), err)
			}
		})
	}
}
