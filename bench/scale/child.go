package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/measure"
)

const (
	valueBytes = 8
	batchKeys  = 500
	minKeys    = 80_000
)

// A trial is one child at work.
type trial struct {
	order
	figures []figure
}

func child(text string) error {
	var t trial
	if err := json.Unmarshal([]byte(text), &t.order); err != nil {
		return err
	}
	if t.Profile != "" {
		if err := os.MkdirAll(t.Profile, 0o750); err != nil {
			return err
		}
		file, err := os.Create(filepath.Join(t.Profile, t.Store+"-"+t.Phase+".prof"))
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
	}
	p := phases[slices.IndexFunc(phases, func(p phase) bool { return p.name == t.Phase })]
	if err := p.run(&t); err != nil {
		return err
	}
	t.report(float64(procField("status", "VmHWM:"))/1024, "Peak memory, %s, MiB", p.name)
	pprof.StopCPUProfile()
	if err := json.NewEncoder(os.Stdout).Encode(t.figures); err != nil || !p.killed {
		return err
	}
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return err
	}
	return self.Kill()
}

func (t *trial) report(value float64, format string, args ...any) {
	t.figures = append(t.figures, figure{fmt.Sprintf(format, args...), value})
}

// procField returns a number that Linux keeps of this process, or zero.
func procField(file, name string) int64 {
	text, _ := os.ReadFile("/proc/self/" + file)
	_, rest, _ := strings.Cut(string(text), name)
	fields := strings.Fields(rest)
	if len(fields) == 0 {
		return 0
	}
	n, _ := strconv.ParseInt(fields[0], 10, 64)
	return n
}

// A mark is the process's traffic up to some moment.
type mark struct {
	at            time.Time
	written, read int64
}

func now() mark {
	// A file that is deleted before it has reached the disk costs nothing.
	return mark{time.Now(), procField("io", "\nwrite_bytes:") - procField("io", "cancelled_write_bytes:"), procField("io", "read_bytes:")}
}

// reportPuts reports what some puts have cost since a mark.
func (t *trial) reportPuts(since mark, puts int64, what string) {
	end := now()
	t.report(float64(puts)/end.at.Sub(since.at).Seconds(), "Puts a second, %s", what)
	t.report(float64(end.written-since.written)/float64(puts), "Bytes written for a put, %s", what)
	t.report(float64(end.read-since.read)/float64(puts), "Bytes read for a put, %s", what)
}

// keyOf returns a record's key. Those of records that follow each other are far apart.
func keyOf(record int64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), measure.Scramble(record)), measure.Scramble(^record))
}

// put stores the records that pick chooses for the numbers from first up to end. It
// stops early once a time limit, if there is one, has passed, and returns how many it stored.
func put(db kv, first, end int64, limit time.Duration, pick func(int64) int64) (n int64, err error) {
	var value [valueBytes]byte
	for start := time.Now(); first+n < end && err == nil && (limit == 0 || time.Since(start) < limit); {
		for stop := min(n+batchKeys, end-first); n < stop; n++ {
			binary.BigEndian.PutUint64(value[:], measure.Scramble(first+n))
			db.add(keyOf(pick(first+n)), value[:])
		}
		err = db.commit()
	}
	return n, err
}

func inOrder(n int64) int64 { return n }

// anyLoaded picks among the records that were loaded.
func (t *trial) anyLoaded(n int64) int64 { return int64(measure.Scramble(n<<20) % uint64(t.Keys)) }
