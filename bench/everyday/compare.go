package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/report"
)

const megabyte = 1_000_000

// A comparison is a run of the everyday table.
type comparison struct {
	folders
	serving
	shapes []shape
	rows   []row
	stores []string
	rounds int
}

func parseComparison(args []string, stderr io.Writer) (*comparison, error) {
	var c comparison
	sizes, values := numbers{200, 2000}, numbers{100, 1000}
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	flags := flag.NewFlagSet(`everyday (see also "everyday limit -h")`, flag.ContinueOnError)
	flags.SetOutput(stderr)
	c.addFlags(flags)
	flags.Var(&sizes, "sizes", "a list of sizes of the data, in `MB`")
	flags.Var(&values, "values", "a list of sizes of a value, in `bytes`")
	rowPattern := flags.String("rows", "", "run the rows that match this `regexp`: "+strings.Join(names, ", "))
	storeList := flags.String("stores", "untorn,bbolt,pebble", "a `list` of the stores to run")
	flags.DurationVar(&c.Slice, "slice", 100*time.Millisecond, "how long a store runs before the next has its turn")
	flags.IntVar(&c.rounds, "rounds", 7, "how many slices each median is taken of")
	flags.DurationVar(&c.Warm, "warm", 3*time.Minute, "the most time that a store gets to read its data once, before the rows")
	flags.StringVar(&c.Profiles, "cpuprofile", "", "write a CPU profile of untorn for each row into this `folder`")
	if err := parseFlags(flags, args); err != nil {
		return nil, err
	}
	if c.Slice < time.Millisecond || c.rounds < 1 {
		return nil, errors.New("-slice is at least 1ms, and -rounds at least 1")
	}
	pattern, err := regexp.Compile(*rowPattern)
	if err != nil {
		return nil, fmt.Errorf("-rows: %w", err)
	}
	c.rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !pattern.MatchString(r.name) })
	if len(c.rows) == 0 {
		return nil, fmt.Errorf("-rows %q matches none of %s", *rowPattern, strings.Join(names, ", "))
	}
	for name := range strings.SplitSeq(strings.ToLower(*storeList), ",") {
		if name = strings.TrimSpace(name); stores[name] == nil || slices.Contains(c.stores, name) {
			return nil, fmt.Errorf("-stores has %q: name untorn, bbolt or pebble, each at most once", name)
		}
		c.stores = append(c.stores, name)
	}
	for _, size := range sizes {
		for _, valueBytes := range values {
			s := shape{size * megabyte, int(valueBytes)}
			if err := s.validate(); err != nil {
				return nil, err
			}
			c.shapes = append(c.shapes, s)
		}
	}
	return &c, nil
}

func compare(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	c, err := parseComparison(args, stderr)
	if err != nil {
		return err
	}
	if c.Profiles != "" {
		if err := os.MkdirAll(c.Profiles, 0o750); err != nil {
			return err
		}
	}
	for _, s := range c.shapes {
		err := c.use(func(parent string) error {
			t, err := c.measure(ctx, s, parent, stderr)
			if err == nil {
				_, err = io.WriteString(stdout, t.markdown())
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// measure makes the table of one shape. The stores are loaded and warmed at the
// same time, and then only one runs at a time.
func (c *comparison) measure(ctx context.Context, s shape, parent string, stderr io.Writer) (t *table, err error) {
	loads := make(chan error)
	for _, name := range c.stores {
		go func() { loads <- order{Store: name, Shape: s, Parent: parent}.load(ctx, stderr) }()
	}
	for range c.stores {
		err = errors.Join(err, <-loads)
	}
	if err := errors.Join(err, host.Settle(parent)); err != nil {
		return nil, err
	}

	children, began := map[string]*child{}, time.Now()
	defer func() {
		for name, child := range children {
			_ = child.requests.Close() // the child then closes its store and ends, if it has not failed already
			if failure := child.Wait(); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
			}
		}
	}()
	for _, name := range c.stores {
		work := c.serving
		o := order{Store: name, Shape: s, Parent: parent, Serve: &work}
		if name != untornName {
			work.Profiles, work.PageCache = "", o.dir()
		}
		started, err := o.start(ctx, stderr)
		if err != nil {
			return nil, err
		}
		children[name] = started
	}
	t = &table{shape: s, stores: c.stores, warmed: map[string]float64{}}
	for _, name := range c.stores {
		share, err := children[name].answer()
		if err != nil {
			return nil, fmt.Errorf("warming %s: %w", name, err)
		}
		t.warmed[name] = share.Number
	}
	fmt.Fprintf(stderr, "%v: opened and warmed in %.1f s\n", s, time.Since(began).Seconds())

	for _, r := range c.rows {
		rates, spoiled, err := c.measureRow(r, children)
		if err != nil {
			return nil, err
		}
		t.results = append(t.results, result{r, rates})
		if spoiled {
			t.spoiled = append(t.spoiled, r.name)
		}
	}
	return t, nil
}

// measureRow returns each store's median rate. Another store goes first in each round, and round 0
// is for warming up. The row is spoiled if a peer read from the disk in half of its slices.
func (c *comparison) measureRow(r row, children map[string]*child) (medians map[string]float64, spoiled bool, err error) {
	samples, fromDisk := map[string][]float64{}, map[string]int{}
	for round := range c.rounds + 1 {
		for turn := range c.stores {
			name := c.stores[(round+turn)%len(c.stores)]
			rate, err := children[name].ask(request{Row: r.name, First: round == 0, Last: round == c.rounds})
			if err != nil {
				return nil, false, fmt.Errorf("row %s of %s: %w", r.name, name, err)
			}
			samples[name] = append(samples[name], rate.Number)
			if rate.FromDisk {
				fromDisk[name]++
			}
		}
	}
	medians = map[string]float64{}
	for name, rates := range samples {
		medians[name] = report.Median(rates[1:])
		spoiled = spoiled || 2*fromDisk[name] >= c.rounds
	}
	return medians, spoiled, nil
}

func (c *child) ask(r request) (answer, error) {
	if err := json.NewEncoder(c.requests).Encode(r); err != nil {
		return answer{}, err
	}
	return c.answer()
}

func (c *child) answer() (reply answer, err error) {
	if err = c.answers.Decode(&reply); errors.Is(err, io.EOF) {
		err = errors.New("its process has ended")
	}
	return reply, err
}
