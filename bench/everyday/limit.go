package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/report"
)

const mebibyte = 1 << 20

// An outcome is how a confined child fared.
type outcome struct {
	tally
	killed    bool
	peakBytes int64
}

// runLimits runs untorn under each limit twice: with the program's own memory
// outside Go's heap, and with it inside.
func runLimits(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var where folders
	limits := numbers{128, 1024}
	flags := flag.NewFlagSet("everyday limit", flag.ContinueOnError)
	flags.SetOutput(stderr)
	where.addFlags(flags)
	flags.Var(&limits, "limits", "a list of memory limits, in `MiB`")
	factor := flags.Float64("times", 10, "the size of the data, as a multiple of the limit")
	valueBytes := flags.Int("value", 1000, "the size of a value, in `bytes`")
	duration := flags.Duration("duration", 30*time.Second, "how long each trial lasts")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	if *duration < time.Millisecond {
		return errors.New("-duration is at least 1ms")
	}
	shapeOf := func(limit int64) shape { return shape{int64(*factor * float64(limit*mebibyte)), *valueBytes} }
	for _, limit := range limits {
		if err := shapeOf(limit).validate(); err != nil {
			return err
		}
	}
	// Find out now, and not after loading, whether a cgroup can be made.
	group, err := host.NewMemoryGroup(limits[0] * mebibyte)
	if err == nil {
		err = os.Remove(group)
	}

	var (
		lines  [][]string
		failed error
	)
	for i := 0; i < len(limits) && err == nil; i++ {
		err = where.use(func(parent string) error {
			o := order{Store: untornName, Shape: shapeOf(limits[i]), Parent: parent}
			if err := o.load(ctx, stderr); err != nil {
				return err
			}
			for _, inHeap := range []bool{false, true} {
				o.Confine = &confinement{LimitBytes: limits[i] * mebibyte, InHeap: inHeap, Duration: *duration}
				result, err := o.runConfined(ctx, stderr)
				if err != nil {
					return err
				}
				if result.killed || result.Wrong > 0 {
					failed = errors.New("untorn was killed or gave a wrong answer under a memory limit")
				}
				lines = append(lines, result.cells(o))
			}
			return nil
		})
	}
	_, writeErr := io.WriteString(stdout, report.Table([]string{
		"limit, MiB:", "data, MiB:", "the program's half", "killed", "wrong values:",
		"peak charged, MiB:", "peak held, MiB:", "gets/s:", "values scanned/s:", "puts/s:",
	}, lines))
	return errors.Join(err, failed, writeErr)
}

// runConfined runs the order in a new cgroup, which it then removes.
func (o order) runConfined(ctx context.Context, stderr io.Writer) (result outcome, err error) {
	if o.Confine.Group, err = host.NewMemoryGroup(o.Confine.LimitBytes); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, os.Remove(o.Confine.Group)) }()
	c, err := o.start(ctx, stderr)
	if err != nil {
		return result, err
	}
	// The last whole tally counts, so a child that is killed still leaves figures.
	for latest := (tally{}); c.answers.Decode(&latest) == nil; {
		result.tally = latest
	}
	if err := c.Wait(); err != nil {
		if ctx.Err() != nil || c.ProcessState == nil {
			return result, err
		}
		if result.killed = c.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL; !result.killed {
			return result, fmt.Errorf("under a limit of %d MiB: %w", o.Confine.LimitBytes/mebibyte, err)
		}
	}
	result.peakBytes, err = host.GroupPeak(o.Confine.Group)
	return result, err
}

func (r outcome) cells(o order) []string {
	place, killed := "outside the heap", "no"
	if o.Confine.InHeap {
		place = "in the heap"
	}
	if r.killed {
		killed = fmt.Sprintf("**yes**, after %.1f s", r.Elapsed.Seconds())
	}
	inMiB := func(bytes int64) string { return fmt.Sprint(bytes / mebibyte) }
	rate := func(n int64) string { return report.Number(float64(n) / max(r.Elapsed, 1).Seconds()) }
	return []string{
		inMiB(o.Confine.LimitBytes), inMiB(o.Shape.DataBytes), place, killed, fmt.Sprint(r.Wrong),
		inMiB(r.peakBytes), inMiB(r.HeldBytes), rate(r.Gets), rate(r.Scanned), rate(r.Puts),
	}
}
