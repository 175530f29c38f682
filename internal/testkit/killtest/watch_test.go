package killtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// watchUntilKilled writes at random, and prints the changes that its own watcher gets.
func watchUntilKilled(t *testing.T, path, position string) {
	e := enginetest.Open(t, path, untorn.Options{Assume: enginetest.AssumeAll})
	after, err := untorn.ParsePosition(position)
	must(t, err)
	seed, err := strconv.ParseUint(os.Getenv("UNTORN_TEST_ROUND"), 10, 64)
	must(t, err)
	for writer := range uint64(3) {
		rng := rand.New(rand.NewPCG(seed, writer))
		go func() {
			for {
				var b untorn.Batch
				n := rng.IntN(200)
				b.Put(enginetest.Numbered(rng.IntN(200)), killValue(rng.Uint64N(1000)*5+rng.Uint64N(3)))
				b.Delete(enginetest.Numbered(n))
				if rng.IntN(20) == 0 {
					b.DeleteRange(enginetest.Numbered(n), enginetest.Numbered(n+10))
				}
				if err := e.Apply(&b); err != nil {
					panic(err)
				}
				time.Sleep(100 * time.Microsecond) // Far more deletes would outrun the log while the parent reads.
			}
		}()
	}
	out := json.NewEncoder(os.Stdout)
	for change, err := range e.Watch(t.Context(), untorn.WatchOptions{After: after}) {
		must(t, errors.Join(err, out.Encode(change)))
	}
}

func TestMirrorOfAKilledProcessResumes(t *testing.T) {
	if path := os.Getenv("UNTORN_TEST_VICTIM"); path != "" {
		watchUntilKilled(t, path, os.Getenv("UNTORN_TEST_POSITION"))
	}
	rng, path := rand.New(rand.NewPCG(testenv.Seed(t), 0)), enginetest.Path(t)
	must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Size: 64 << 20, JournalSize: 256 << 10}))
	var mirror enginetest.Mirror
	compare := func(readOnly bool) {
		e := enginetest.Open(t, path, untorn.Options{ReadOnly: readOnly})
		must(t, mirror.CatchUp(e))
		if got, want := mirror.Contents(time.Now()), enginetest.Everything(t, e); !maps.Equal(got, want) {
			t.Fatalf("at %v, the mirror's %d keys differ from the volume's %d", mirror.At, len(got), len(want))
		}
		enginetest.Close(t, e)
	}
	compare(false)
	for round := range testenv.Scale(9) {
		cmd := exec.Command(os.Args[0], "-test.run=^TestMirrorOfAKilledProcessResumes$")
		cmd.Env = append(os.Environ(), "UNTORN_TEST_VICTIM="+path, "UNTORN_TEST_POSITION="+mirror.At.String(), fmt.Sprint("UNTORN_TEST_ROUND=", rng.Uint64()))
		cmd.Stderr = os.Stderr
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		// The mirror is left wherever the kill finds it, which is mostly between two marks.
		changes := json.NewDecoder(out)
		for left := 1 + rng.IntN(1000); left > 0 && err == nil; left-- {
			var change untorn.Change
			if err = changes.Decode(&change); err == nil {
				err = mirror.Apply(change)
			}
		}
		must(t, errors.Join(err, cmd.Process.Kill()))
		_ = cmd.Wait() // It says that the process was killed.
		if round%3 != 0 {
			compare(round%3 == 1)
		}
	}
}
