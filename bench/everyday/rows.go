package main

import "slices"

// A kind is a set of rows that share a target.
type kind int

const (
	gets kind = 1 << iota
	scans
	listing
	writes
	cursors
	counting

	reads = gets | scans | listing
	// everyday is the table proper, of which the geometric mean is taken.
	everyday = reads | writes
)

// A row is one job, which every store is given.
type row struct {
	name, title string
	kind        kind
	goroutines  int
	do          func(*client) error
}

// The rows that write come last, so that the others find each store as it was loaded.
// A rate is of calls, unless the title names another unit.
var rows = []row{
	{"get-1", "Get, 1 goroutine", gets, 1, often((*client).get)},
	{"get-16", "Get, 16 goroutines", gets, 16, often((*client).get)},
	{"get-missing", "Get of a missing key", gets, 1, often((*client).getMissing)},
	{"snapshot", "A snapshot and five gets", scans, 1, often((*client).getTogether)},
	{"scan-1", "Scan of 1", scans, 1, shortScans(1, false)},
	{"scan-1-reverse", "Scan of 1, in reverse", scans, 1, shortScans(1, true)},
	{"scan-50", "Scan of 50", scans, 1, shortScans(50, false)},
	{"scan-50-reverse", "Scan of 50, in reverse", scans, 1, shortScans(50, true)},
	{"scan-all", "Scan of everything (values)", scans, 1, (*client).scanAll},
	{"scan-all-reverse", "Scan of everything, in reverse (values)", scans, 1, (*client).scanAllInReverse},
	{"list", "Listing of 1,000 keys", listing, 1, func(c *client) error { return c.list(1000) }},

	{"cursor-50", "Cursor: a seek and 50 steps", cursors, 1, often(func(c *client) error { return c.seekAndStep(50) })},
	{"cursor-all", "Cursor: a full pass (values)", cursors, 1, (*client).walkAll},
	{"cursor-join", "Cursor: a merge-join (values)", cursors, 1, (*client).join},
	{"count", "Count of 100,000 keys", counting, 1, func(c *client) error { return c.count(100_000) }},

	{"put-1", "Overwrite, 1 goroutine", writes, 1, (*client).overwrite},
	{"put-8", "Overwrite, 8 goroutines", writes, 8, (*client).overwrite},
	{"put-64", "Overwrite, 64 goroutines", writes, 64, (*client).overwrite},
	{"modify-1", "Read-modify-write, 1 goroutine", writes, 1, (*client).modify},
	{"modify-8", "Read-modify-write, 8 goroutines", writes, 8, (*client).modify},
	{"modify-64", "Read-modify-write, 64 goroutines", writes, 64, (*client).modify},
	{"batch", "Ordered batches of 1,000 (values)", writes, 1, (*client).appendBatch},
}

// rowIndex returns the place of a row in rows.
func rowIndex(name string) int {
	return slices.IndexFunc(rows, func(r row) bool { return r.name == name })
}

// often repeats a quick call, so that reading the clock is no part of its cost.
func often(do func(*client) error) func(*client) error {
	return func(c *client) error {
		for range 16 {
			if err := do(c); err != nil {
				return err
			}
		}
		return nil
	}
}

func shortScans(limit int, reverse bool) func(*client) error {
	return often(func(c *client) error { return c.scanSome(limit, reverse) })
}
