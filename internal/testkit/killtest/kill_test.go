package killtest

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// Each of the killed process's writers goes round its own keys, and prints every
// put's number once it is acknowledged. A value starts with that number.
const (
	killWriters = 8
	killKeys    = 32
)

func killKey(writer int, n uint64) []byte {
	return enginetest.Numbered(writer*killKeys + int(n%killKeys))
}

func killValue(n uint64) []byte {
	sizes := []int{0, 300, 4088, 5000, 30_000}
	return append(binary.LittleEndian.AppendUint64(nil, n), enginetest.Value(n, sizes[n%uint64(len(sizes))])...)
}

func writeUntilKilled(t *testing.T, path string, round uint64) {
	opts := untorn.Options{DisableIOUring: round%4 == 3}
	if round%2 == 1 {
		opts.Assume = enginetest.AssumeAll
	}
	if round%4 == 2 {
		enginetest.RefuseIOUring(t, path)
	}
	e := enginetest.Open(t, path, opts)
	failed := make(chan error)
	for writer := range killWriters {
		go func() {
			for n := round << 32; ; n++ {
				if err := e.Put(killKey(writer, n), killValue(n)); err != nil {
					failed <- err
				}
				fmt.Printf("%d %d %d\n", writer, n, e.Stats().Commits)
			}
		}()
	}
	t.Fatal(<-failed)
}

// Opening at once also covers tigerbeetle/tigerbeetle 2578, a lock that outlives its process.
func TestKilledWriterLosesNothing(t *testing.T) {
	if path := os.Getenv("UNTORN_TEST_VICTIM"); path != "" {
		round, _ := strconv.ParseUint(os.Getenv("UNTORN_TEST_ROUND"), 10, 64)
		writeUntilKilled(t, path, round)
	}
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	path := enginetest.Path(t)
	const journalBlocks = 64
	must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Size: untorn.MinVolumeSize, JournalSize: journalBlocks << 12}))
	acknowledged := map[string]uint64{}
	rounds, commits := testenv.Scale(24), 0
	for round := range rounds {
		commits += runAndKill(t, path, round+1, 1+rng.IntN(2000), acknowledged)
		// Every other round leaves the recovery to the next victim.
		e := enginetest.Open(t, path, untorn.Options{ReadOnly: round%2 == 0})
		for key, least := range acknowledged {
			value, err := e.Get([]byte(key))
			must(t, err)
			n := binary.LittleEndian.Uint64(value)
			if n < least {
				t.Fatalf("round %d: %s holds put %#x, though %#x was acknowledged", round, key, n, least)
			}
			enginetest.WantValue(t, e, []byte(key), killValue(n))
		}
		enginetest.Close(t, e)
	}
	if laps := commits / journalBlocks; laps < rounds/2 {
		t.Errorf("only %d laps of the journal", laps)
	}
}

// runAndKill kills a writing process after some acknowledgements, and returns its count of commits.
func runAndKill(t *testing.T, path string, round, after int, acknowledged map[string]uint64) (commits int) {
	cmd := exec.Command(os.Args[0], "-test.run=^TestKilledWriterLosesNothing$")
	cmd.Env = append(os.Environ(), "UNTORN_TEST_VICTIM="+path, "UNTORN_TEST_ROUND="+strconv.Itoa(round))
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	defer func() {
		_ = cmd.Process.Kill() // It is dead already, unless the test has failed.
		_ = cmd.Wait()
	}()
	for lines := bufio.NewScanner(out); lines.Scan(); {
		var writer int
		var n uint64
		if _, err := fmt.Sscan(lines.Text(), &writer, &n, &commits); err != nil {
			t.Fatalf("the writer said: %s", lines.Text())
		}
		acknowledged[string(killKey(writer, n))] = n
		if after--; after == 0 {
			must(t, cmd.Process.Kill())
		}
	}
	if after > 0 {
		t.Fatal("the writer ended by itself")
	}
	return commits
}
