package untorn_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// Every later release must read this file. Neither it nor writeScattered may change.
const format2Volume = "testdata/format2.volume.gz"

// scatteredOptions make the index buffer its changes, and save them as runs.
var scatteredOptions = untorn.Options{IndexBytes: 1 << 20}

func scatteredKey(n int) string {
	sum := sha256.Sum256(fmt.Append(nil, n))
	return fmt.Sprintf("%x%s", sum[:3], strings.Repeat("-", 150))
}

// writeScattered loads keys, and then changes some in each of three rounds. It calls
// apply with each batch, and checkpoint between the rounds. It returns what is left.
func writeScattered(apply func(*untorn.Batch), checkpoint func()) map[string]string {
	const keys, batchKeys = 6000, 50
	all := map[string]string{}
	for round, step := range []int{1, 23, 19, 17} {
		if round > 0 {
			checkpoint()
		}
		for first := 0; first < keys; first += step * batchKeys {
			var b untorn.Batch
			for n := first; n < min(first+step*batchKeys, keys); n += step {
				key := scatteredKey(n)
				if round > 0 && n%3 == 0 {
					b.Delete([]byte(key))
					delete(all, key)
					continue
				}
				all[key] = format1Value(key, (n+round)%50) // Most are inline.
				b.Put([]byte(key), []byte(all[key]))
			}
			apply(&b)
		}
	}
	return all
}

// crashAmidScattered returns a disk that has runs, and a journal with notes.
func crashAmidScattered(t *testing.T) (*simdisk.Disk, map[string]string) {
	disk := simulatedVolume(t, 0)
	e := enginetest.Open(t, disk.Path(), scatteredOptions)
	want := writeScattered(func(b *untorn.Batch) { must(t, e.Apply(b)) }, func() { must(t, e.Checkpoint()) })
	must(t, e.Delete([]byte("carries the last note")))
	return disk.Crash(1), want
}

func TestReplayOfScatteredChangesReadsNoLeaf(t *testing.T) {
	disk, want := crashAmidScattered(t)
	opts := scatteredOptions
	opts.ReadOnly = true
	e := enginetest.Open(t, disk.Path(), opts)
	// The leaves take over a megabyte, and the journal's changes touch nearly all of them.
	if s := e.Stats(); s.IndexMemoryBytes > 200<<10 || s.Keys < int64(len(want)) || s.Keys-s.Unsettled > int64(len(want)) {
		t.Errorf("Open has loaded %d bytes of index, and counts %d keys of %d with %d writes unsettled", s.IndexMemoryBytes, s.Keys, len(want), s.Unsettled)
	}
	wantEverything(t, e, want)
}

func TestFormat2VolumeOpens(t *testing.T) {
	path, want := enginetest.Path(t), writeScattered(func(*untorn.Batch) {}, func() {})
	must(t, os.WriteFile(path, unzipped(t, format2Volume), 0o600))
	for _, readOnly := range []bool{true, false} {
		e := enginetest.Open(t, path, untorn.Options{ReadOnly: readOnly})
		wantEverything(t, e, want)
		enginetest.Close(t, e)
	}
	report, err := untorn.Salvage(t.Context(), path, untorn.SalvageOptions{IndexBytes: 1}, func(key, value []byte) error {
		if want[string(key)] != string(value) {
			return fmt.Errorf("%q is saved as %q", key, value)
		}
		return nil
	})
	if err != nil || report.Keys != int64(len(want)) || len(report.Damage) > 0 {
		t.Errorf("Salvage gives %+v, %v", report, err)
	}
}

// TestMakeFormat2 is how the file was made. It never replaces one.
func TestMakeFormat2(t *testing.T) {
	if os.Getenv("UNTORN_MAKE_TESTDATA") == "" {
		t.Skip("needs UNTORN_MAKE_TESTDATA=1")
	}
	disk, _ := crashAmidScattered(t)
	writeOnce(t, format2Volume, disk.Peek(0, untorn.MinVolumeSize))
}

func TestALoneWritersSmallValueTakesOneBlock(t *testing.T) {
	e := enginetest.Open(t, simulatedVolume(t, 0).Path(), untorn.Options{})
	before := e.Stats()
	for n := range 20 {
		must(t, e.Put(numbered(n), enginetest.Value(uint64(n), 32)))
	}
	after := e.Stats()
	if written, commits := after.BytesWritten-before.BytesWritten, after.Commits-before.Commits; written >= (commits+5)*4096 {
		t.Errorf("%d commits wrote %d bytes", commits, written)
	}
	wantValue(t, e, numbered(7), enginetest.Value(7, 32))
	if after.ValueBytes != 20*32 || after.Space.Live != 0 {
		t.Errorf("the values have %d bytes, and take %d of their own", after.ValueBytes, after.Space.Live)
	}
}

func TestTheIndexKeepsToItsBudgetUnderManyScatteredWrites(t *testing.T) {
	disk, want := crashAmidScattered(t)
	e := enginetest.Open(t, disk.Path(), scatteredOptions)
	var last untorn.Pending
	for n := range 6000 {
		last, want[scatteredKey(n)] = e.PutAsync([]byte(scatteredKey(n)), []byte("again")), "again"
		if used := e.Stats().IndexMemoryBytes; used > 2*scatteredOptions.IndexBytes {
			t.Fatalf("the index takes %d bytes", used)
		}
	}
	must(t, last.Wait())
	wantEverything(t, e, want)
}

func TestATieredIndexFillsAVolumeAsFarAsAFlatOne(t *testing.T) {
	fits := func(opts untorn.Options) (keys int) {
		e := enginetest.Open(t, simulatedVolume(t, 0).Path(), opts)
		for ; ; keys += 50 {
			var b untorn.Batch
			for n := keys; n < keys+50; n++ {
				b.Put([]byte(scatteredKey(n)), make([]byte, 900))
			}
			err := e.Apply(&b)
			if errors.Is(err, untorn.ErrFull) {
				must(t, e.DeleteRange([]byte("4"), []byte("8")))
				must(t, e.Apply(&b))
				return keys
			}
			must(t, err)
		}
	}
	if flat, tiered := fits(untorn.Options{}), fits(scatteredOptions); tiered < flat*95/100 {
		t.Errorf("%d keys fit, and %d without a budget", tiered, flat)
	}
}

// BenchmarkDeletesThatMatchNothing applies one batch of 100,000 of them to as many keys.
func BenchmarkDeletesThatMatchNothing(b *testing.B) {
	const keys = 100_000
	for _, kind := range []string{"plain", "range"} {
		b.Run(kind, func(b *testing.B) {
			e := enginetest.Open(b, enginetest.Path(b), untorn.Options{Size: 256 << 20})
			var load, deletes untorn.Batch
			for n := range keys {
				key := scatteredKey(n)[:8]
				load.Put([]byte(key), nil)
				if kind == "plain" {
					deletes.Delete([]byte(key + "a"))
				} else {
					deletes.DeleteRange([]byte(key+"a"), []byte(key+"b"))
				}
			}
			must(b, e.Apply(&load))
			b.ResetTimer()
			for range b.N {
				must(b, e.Apply(&deletes))
			}
		})
	}
}

// A full volume of format 1 has such values in blocks too. The index counts twice in
// the reserve, so they would take more room inline than they give up.
func TestAFullVolumeOverwritesValuesInBlocksWithShorterOnes(t *testing.T) {
	const batchKeys = 200
	e := enginetest.Open(t, simulatedVolume(t, 0).Path(), untorn.Options{})
	must(t, e.Put([]byte("ballast"), make([]byte, 11<<20)))
	put := func(first, size int) error {
		var b untorn.Batch
		for n := first; n < first+batchKeys; n++ {
			b.Put(numbered(n), enginetest.Value(uint64(n), size))
		}
		return e.Apply(&b)
	}
	keys, err := 0, put(0, 33)
	for ; err == nil; err = put(keys, 33) {
		keys += batchKeys
	}
	if !errors.Is(err, untorn.ErrFull) {
		t.Fatal(err)
	}
	for first := 0; first < keys; first += batchKeys {
		if err := put(first, 32); err != nil {
			t.Fatalf("after %d of %d overwrites: %v", first, keys, err)
		}
	}
	wantValue(t, e, numbered(keys-1), enginetest.Value(uint64(keys-1), 32))
}
