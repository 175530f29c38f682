package watchtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestPositionTravelsAsTextAndBytes(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	empty := positionOf(t, e)
	put(t, e, "a", "1")
	positions := []untorn.Position{{}, empty, positionOf(t, e)}
	for i, p := range positions {
		text, err := json.Marshal(p)
		must(t, err)
		encoded, err := p.MarshalBinary()
		must(t, err)
		var fromText, fromBytes untorn.Position
		must(t, json.Unmarshal(text, &fromText))
		must(t, fromBytes.UnmarshalBinary(encoded))
		if fromText != p || fromBytes != p || p.IsZero() != (i == 0) || p.Compare(empty) != i-1 {
			t.Errorf("position %d, %v, came back as %v and %v", i, p, fromText, fromBytes)
		}
	}
}

func TestCopiesThatHaveDivergedRefuseEachOthersPositions(t *testing.T) {
	path := enginetest.Path(t)
	original := enginetest.Open(t, path, fast)
	put(t, original, "shared", "1")
	shared := positionOf(t, original)
	enginetest.AwaitRest(t, original)
	copiedPath := copyOf(t, path) // The original stays open, and goes on with the branch that the copy also knows.
	copied := enginetest.Open(t, copiedPath, fast)
	put(t, original, "k", "original")
	put(t, copied, "k", "copy")
	ofOriginal, ofCopy := positionOf(t, original), positionOf(t, copied)
	for range 3 {
		put(t, original, "later", "")
		put(t, copied, "later", "")
		watch(t, original, "k", ofCopy).wantError(untorn.ErrDiverged, "not in this volume's history", "start again")
		watch(t, copied, "k", ofOriginal).wantError(untorn.ErrDiverged, "not in this volume's history")
		watch(t, original, "k", shared).want("k=original")
		watch(t, copied, "k", shared).want("k=copy")
		watch(t, copied, "k", ofCopy).want("")
		must(t, original.Close())
		must(t, copied.Close())
		original, copied = enginetest.Open(t, path, fast), enginetest.Open(t, copiedPath, fast)
	}
}

func TestRestoredVolumeRefusesPositionsOfItsSource(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	put(t, e, "a", "1")
	var backup bytes.Buffer
	must(t, e.Backup(t.Context(), &backup))
	restored := enginetest.Restored(t, backup.Bytes())
	watch(t, restored, "", positionOf(t, e)).wantError(untorn.ErrDiverged, "another volume")
	watch(t, e, "", positionOf(t, restored)).wantError(untorn.ErrDiverged, "another volume")
}

func TestVolumeOfAnEarlierFormatCanBeWatchedThroughItsUpgrade(t *testing.T) {
	names, err := filepath.Glob("../../../testdata/format[12]*.volume.gz")
	if err != nil || len(names) < 2 {
		t.Fatal(names, err)
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			path := enginetest.Path(t)
			must(t, os.WriteFile(path, enginetest.Unzipped(t, name), 0o600))
			e := enginetest.Open(t, path, untorn.Options{ReadOnly: true})
			var m enginetest.Mirror
			must(t, m.CatchUp(e))
			wantMirrored(t, &m, e)
			watch(t, e, "", m.At).want("")
			replayed := e.Stats().JournalUsedBytes > 0
			must(t, e.Close())

			// Nothing in the old formats tells one replayed journal from another.
			e = enginetest.Open(t, path, fast)
			if replayed {
				watch(t, e, "", m.At).wantError(untorn.ErrDiverged, "start again")
				m.At = positionOf(t, e)
			}
			keys := enginetest.List(t, e, untorn.ListOptions{Limit: 2})
			must(t, e.Delete(keys[0].Key))
			must(t, e.Put(keys[1].Key, nil))
			watch(t, e, "", m.At).want(fmt.Sprintf("-%s, %s=", keys[0].Key, keys[1].Key))
		})
	}
}
