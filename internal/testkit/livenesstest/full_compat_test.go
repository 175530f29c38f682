package livenesstest

import (
	"fmt"
	"os"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// The second release filled this volume of 16 MiB until it refused a key, and then overwrote
// values until it refused those too. That release kept a smaller reserve, and let overwrites take the
// room that the mover needs in the index. The long keys make that room large. The file may not change.
const (
	format2FullVolume     = "../../../testdata/format2-full.volume.gz"
	format2FullKeys       = 9056
	format2FullValueBytes = 300
)

func format2FullKey(n int) []byte { return fmt.Appendf(nil, "%04x%396s", n*40503&0xffff, "") }

func TestVolumeThatAnEarlierReleaseFilledTakesOverwrites(t *testing.T) {
	path, seed := enginetest.Path(t), testenv.Seed(t)
	must(t, os.WriteFile(path, enginetest.Unzipped(t, format2FullVolume), 0o600))
	v := crowdedVolume{
		crowding: crowding{maxValue: format2FullValueBytes, writers: 16},
		seed:     seed, source: enginetest.Value(seed, 2*format2FullValueBytes),
	}
	for n := range format2FullKeys {
		v.keys, v.values = append(v.keys, format2FullKey(n)), append(v.values, make([]byte, format2FullValueBytes))
	}
	// Each round writes more than was free, and the second starts from what this release has left.
	for range 2 {
		v.e = enginetest.Open(t, path, untorn.Options{})
		must(t, v.overwrite(testenv.Scale(500), new(workMeter).answered))
		// The reserve for this index is smaller than that release's, so some keys fit again.
		var err error
		for step := 256; step > 0; {
			var b untorn.Batch
			for n := range step {
				b.Put(format2FullKey(len(v.keys)+n), v.values[0])
			}
			if err = v.e.Apply(&b); err != nil {
				enginetest.WantError(t, err, untorn.ErrFull)
				step /= 4
			}
			for n := 0; n < step && err == nil; n++ {
				v.keys, v.values = append(v.keys, format2FullKey(len(v.keys))), append(v.values, v.values[0])
			}
		}
		enginetest.WantError(t, v.e.Put([]byte("new"), make([]byte, 64<<10)), untorn.ErrFull)
		must(t, v.overwrite(testenv.Scale(1000), new(workMeter).answered))
		enginetest.Close(t, v.e)
	}

	e, want := enginetest.Open(t, path, untorn.Options{}), map[string]string{}
	for n, key := range v.keys {
		want[string(key)] = string(v.values[n])
	}
	enginetest.WantEverything(t, e, want)
	must(t, e.DeleteRange(nil, []byte("4")))
	must(t, e.Put([]byte("new"), v.values[0]))
}
