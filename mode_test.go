package untorn_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/target"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// A probe is a real file that counts the calls it gets, under facts of the test's choosing.
type probe struct {
	target.Target
	facts           atomic.Pointer[contract.Facts]
	writes, flushes atomic.Int64
	// noDirect is reported once this many writes have been made.
	noDirect      error
	noDirectAfter int64
	// stall, while it is locked, holds up every write.
	stall sync.RWMutex
}

// simulateFacts puts a probe at path, on a drive with a volatile cache.
func simulateFacts(t *testing.T, path string) *probe {
	p := &probe{}
	p.become(contracttest.Volatile())
	t.Cleanup(target.Simulate(path, target.Simulation{
		Open: func(opts blockdev.Options) (target.Target, error) {
			f, err := blockdev.Open(path, opts)
			p.Target = f
			return p, err
		},
		Facts: func() (contract.Facts, error) {
			if facts := p.facts.Load(); facts != nil {
				return *facts, nil
			}
			return contract.Facts{}, errors.New("sysfs has gone")
		},
	}))
	return p
}

func (p *probe) become(facts contract.Facts) { p.facts.Store(&facts) }

func (p *probe) Write(reqs []blockdev.Request) error {
	p.stall.RLock()
	defer p.stall.RUnlock()
	p.writes.Add(1)
	return p.Target.Write(reqs)
}

func (p *probe) Flush() error {
	p.flushes.Add(1)
	return p.Target.Flush()
}

func (p *probe) Info() blockdev.Info {
	info := p.Target.Info()
	info.NoDirect, info.FUA = nil, false
	if p.writes.Load() >= p.noDirectAfter {
		info.NoDirect = p.noDirect
	}
	return info
}

func TestModeFollowsTheContractAndFlushesAtTheDevice(t *testing.T) {
	path := enginetest.Path(t)
	p := simulateFacts(t, path)
	// One volume goes through them all: what is written in one mode opens in the other.
	for n, c := range []struct {
		facts contract.Facts
		opts  untorn.Options
		want  untorn.Mode
		why   string
	}{
		{contracttest.Conforming(), untorn.Options{}, untorn.ModeFsyncFree, "cache"},
		{contracttest.Conforming(), untorn.Options{Mode: untorn.ModeSync}, untorn.ModeSync, "asked for"},
		{contracttest.Conforming(), untorn.Options{Mode: untorn.ModeFsyncFree}, untorn.ModeFsyncFree, "cache"},
		{contracttest.Volatile(), untorn.Options{}, untorn.ModeSync, "cache"},
		{contracttest.Volatile(), untorn.Options{Assume: enginetest.AssumeAll}, untorn.ModeFsyncFree, "assumed"},
		{contracttest.BackupFailed(), untorn.Options{Assume: enginetest.AssumeAll}, untorn.ModeSync, "health"},
	} {
		var log logBuffer
		p.become(c.facts)
		c.opts.Logger = log.Logger()
		e := enginetest.Open(t, path, c.opts)
		if e.Mode() != c.want || log.Count("mode="+c.want.String()) != 1 || log.Count(c.why) == 0 {
			t.Fatalf("case %d: mode %v, want %v because of %q; the log:\n%s", n, e.Mode(), c.want, c.why, log.String())
		}
		p.writes.Store(0)
		p.flushes.Store(0)
		const writes = 40
		for i := range writes / 2 {
			must(t, e.Put(numbered(n), enginetest.Value(uint64(n), 100*i)))
			must(t, e.Delete(numbered(-1)))
		}
		// An idle spell may add empty commits, each of which is one write and, in sync mode, one flush.
		eventually(t, "one write and the mode's flushes a commit", func() bool {
			commits := int64(e.Stats().Commits)
			wantFlushes := map[untorn.Mode]int64{untorn.ModeSync: commits}[c.want]
			return commits >= writes && p.writes.Load() == commits && p.flushes.Load() == wantFlushes
		})
		wantValue(t, e, numbered(0), enginetest.Value(0, 100*(writes/2-1)))
		enginetest.Close(t, e)
	}
	p.writes.Store(0)
	_, err := untorn.Open(path, untorn.Options{Mode: untorn.ModeFsyncFree, Assume: enginetest.AssumeAll})
	wantError(t, err, untorn.ErrContractNotMet, "health")
	if p.writes.Load() != 0 {
		t.Error("a refused Open wrote")
	}
}

// tigerbeetle/tigerbeetle 1835: O_DIRECT is refused at open, or only at the first write.
func TestBufferedIOMeansSyncMode(t *testing.T) {
	for after := range int64(2) {
		path := enginetest.Path(t)
		p := simulateFacts(t, path)
		p.become(contracttest.Conforming())
		p.noDirect, p.noDirectAfter = errors.New("O_DIRECT was refused"), after
		e := enginetest.Open(t, path, untorn.Options{})
		if report := e.Contract(); e.Mode() != untorn.ModeSync || report.Met || !strings.Contains(report.Reasons(), "O_DIRECT was refused") {
			t.Errorf("after %d writes: mode %v, because %s", after, e.Mode(), report.Reasons())
		}
	}
}

func TestDeviceGetsWorseWhileRunning(t *testing.T) {
	untorn.RecheckOften(t)
	volatile, readOnlyMedia := contracttest.Volatile(), contracttest.Conforming()
	readOnlyMedia.Device.Drive.Health.CriticalWarning = 1 << 3
	for name, worse := range map[string]*contract.Facts{"cache": &volatile, "health": &readOnlyMedia} {
		for _, mode := range []untorn.Mode{untorn.ModeAuto, untorn.ModeFsyncFree} {
			t.Run(name+"/"+mode.String(), func(t *testing.T) {
				path := enginetest.Path(t)
				p := simulateFacts(t, path)
				p.become(contracttest.Conforming())
				var log logBuffer
				e := enginetest.Open(t, path, untorn.Options{Mode: mode, Logger: log.Logger()})
				must(t, e.Put([]byte("k"), []byte("v")))
				p.flushes.Store(0)
				p.facts.Store(worse)
				eventually(t, "a flush and a logged error", func() bool { return p.flushes.Load() > 0 && log.Count("level=ERROR") > 0 })
				if e.Contract().Met {
					t.Error("the report still says met")
				}
				wantValue(t, e, []byte("k"), []byte("v"))
				if mode == untorn.ModeFsyncFree {
					wantError(t, e.Put([]byte("k"), nil), untorn.ErrFailed)
					wantError(t, e.Close(), untorn.ErrContractNotMet)
					return
				}
				p.flushes.Store(0)
				if must(t, e.Put([]byte("k"), nil)); e.Mode() != untorn.ModeSync || p.flushes.Load() == 0 {
					t.Errorf("mode %v, and a put made %d flushes", e.Mode(), p.flushes.Load())
				}
			})
		}
	}
}

func TestDeviceThatCannotBeAskedIsFlushedUntilItAnswers(t *testing.T) {
	untorn.RecheckOften(t)
	for _, mode := range []untorn.Mode{untorn.ModeAuto, untorn.ModeFsyncFree} {
		path := enginetest.Path(t)
		p := simulateFacts(t, path)
		p.become(contracttest.Conforming())
		var log logBuffer
		e := enginetest.Open(t, path, untorn.Options{Mode: mode, Logger: log.Logger()})
		p.flushes.Store(0)
		p.facts.Store(nil)
		eventually(t, "a flush and a warning", func() bool { return p.flushes.Load() > 0 && log.Count("sysfs has gone") == 1 })
		p.flushes.Store(0)
		must(t, e.Put([]byte("k"), []byte("v")))
		if e.Mode() != untorn.ModeSync || e.Contract().Met || p.flushes.Load() == 0 {
			t.Errorf("in doubt: mode %v, met %v, and a put made %d flushes", e.Mode(), e.Contract().Met, p.flushes.Load())
		}
		p.become(contracttest.Conforming())
		eventually(t, "the return to fsync-free mode", func() bool { return e.Mode() == untorn.ModeFsyncFree })
		must(t, e.Put([]byte("k"), nil))
		enginetest.Close(t, e)
	}
}

func TestOpenLogsOneShortLine(t *testing.T) {
	path := enginetest.Path(t)
	simulateFacts(t, path).become(contract.Facts{Device: contract.Device{Name: "sda", Kind: contract.Opaque, What: "a SCSI disk"}})
	var log logBuffer
	e := enginetest.Open(t, path, untorn.Options{Logger: log.Logger()})
	if log.Count("\n") != 1 || log.Count(`mode=sync why="cache unknown, atomic unknown" `) != 1 || log.Count("remedy") != 0 {
		t.Errorf("the log is:\n%s", log.String())
	}
	if why := e.Contract().Reasons(); !strings.Contains(why, "remedy") {
		t.Errorf("the report has no remedy: %s", why)
	}
}
