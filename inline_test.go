package untorn_test

import (
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestValuesOfUpTo128BytesTakeNoBlocksUntilTheIndexHasHalfOfItsBudget(t *testing.T) {
	e, value := enginetest.Open(t, enginetest.Path(t), untorn.Options{IndexBytes: 2 << 20}), enginetest.Value(1, 128)
	keys := 0
	for ; e.Stats().Space.Live == 0; keys += 100 {
		var b untorn.Batch
		for n := range 100 {
			b.Put(enginetest.Numbered(keys+n), value)
		}
		must(t, e.Apply(&b))
		must(t, e.Checkpoint())
	}
	if inline := keys * len(value); inline < 800<<10 || inline > 1100<<10 {
		t.Errorf("%d bytes of values have gone into an index with a budget of 2 MiB", inline)
	}
	wantValue(t, e, enginetest.Numbered(0), value)
	wantValue(t, e, enginetest.Numbered(keys-1), value)
}

func TestBatchThatFitsTheJournalOnlyWithPointersIsTaken(t *testing.T) {
	e, value := enginetest.Open(t, enginetest.Path(t), untorn.Options{}), enginetest.Value(1, 128)
	var b untorn.Batch
	keys := int(e.Stats().MaxBatchBytes) / len(value) * 3 / 2
	for n := range keys {
		b.Put(enginetest.Numbered(n), value)
	}
	must(t, e.Apply(&b))
	wantValue(t, e, enginetest.Numbered(keys-1), value)
}
