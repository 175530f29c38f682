// Everyday measures untorn with its default options beside bbolt and Pebble, on data
// that fits in memory. Its second mode runs untorn under a memory limit, on data
// that does not fit. From the root of the repository:
//
//	go run -C bench ./everyday -dir /mnt/disk
//	go run -C bench ./everyday limit -dir /mnt/disk
//
// Each store runs in a child process, so that its heap and its garbage are its own.
// It needs Linux, and the second mode needs the right to make a cgroup. The exit status
// is 2 if a store failed, gave a wrong answer or was killed, and 0 if it was only slow.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/untorn-kv/untorn/bench/internal/host"
)

func main() {
	var err error
	if text := os.Getenv(orderVariable); text != "" {
		err = obey(text)
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, os.Args[1:], os.Stdout, os.Stderr)
		stop()
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "everyday:", err)
		os.Exit(2)
	}
}

// run writes to stderr from several goroutines and processes at once.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) > 0 && args[0] == "limit" {
		return runLimits(ctx, args[1:], stdout, stderr)
	}
	return compare(ctx, args, stdout, stderr)
}

func parseFlags(flags *flag.FlagSet, args []string) error {
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf(`%q is not a flag: the only other word is "limit", which comes first`, flags.Arg(0))
	}
	return nil
}

// numbers is a flag that takes a list of positive numbers.
type numbers []int64

func (n *numbers) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int64(*n)), "[]"), " ", ",")
}

func (n *numbers) Set(text string) error {
	*n = nil
	for word := range strings.SplitSeq(text, ",") {
		number, err := strconv.ParseInt(strings.TrimSpace(word), 10, 32)
		if err != nil || number < 1 {
			return errors.New("give positive whole numbers without units, with commas between them")
		}
		*n = append(*n, number)
	}
	return nil
}

func (s shape) validate() error {
	if s.ValueBytes < 2*versionBytes || s.ValueBytes > 16<<10 || s.Records() < hotRecords {
		return fmt.Errorf("%v: a value has 16 to 16,384 bytes, and the data at least %d records", s, hotRecords)
	}
	return nil
}

func (s shape) String() string {
	return fmt.Sprintf("%d MB, values of %d bytes", s.DataBytes/megabyte, s.ValueBytes)
}

// folders says where the stores go.
type folders struct{ scratch, keep string }

func (f *folders) addFlags(flags *flag.FlagSet) {
	flags.StringVar(&f.scratch, "dir", ".", "a `folder` on the disk to measure, for stores that are removed afterwards")
	flags.StringVar(&f.keep, "keep", "", "keep the loaded stores in this `folder` instead, and use those that are already there")
}

// use calls work with the folder for the stores, which it then removes unless it is to be kept.
func (f folders) use(work func(parent string) error) (err error) {
	parent := f.keep
	if parent != "" {
		if err := os.MkdirAll(parent, 0o750); err != nil {
			return fmt.Errorf("-keep: %w", err)
		}
	} else {
		if parent, err = os.MkdirTemp(f.scratch, "untorn-bench-"); err != nil {
			return fmt.Errorf("-dir: %w", err)
		}
		defer func() { err = errors.Join(err, os.RemoveAll(parent)) }()
	}
	if _, err := host.Describe(parent); err != nil {
		return err
	}
	return work(parent)
}
