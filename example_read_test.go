package untorn_test

import (
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn"
)

// putPairs stores keys and values that are given in turn.
func putPairs(db *untorn.Engine, pairs ...string) {
	var batch untorn.Batch
	for i := 0; i < len(pairs); i += 2 {
		batch.Put([]byte(pairs[i]), []byte(pairs[i+1]))
	}
	check(db.Apply(&batch))
}

func ExampleCursor() {
	db, _, done := scratch()
	defer done()
	putPairs(db, "team/ops", "3 people", "user/alice", "admin", "user/bob", "guest", "user/carol", "editor")

	c := db.Cursor(untorn.ScanOptions{Prefix: []byte("user/")})
	defer c.Close()
	for ok := c.First(); ok; ok = c.Next() {
		value, err := c.Value() // The key and the value are valid only until the cursor moves.
		check(err)
		fmt.Printf("%s: %s\n", c.Key(), value)
	}
	check(c.Err()) // The loop also ends if a move fails.
	// Output:
	// user/alice: admin
	// user/bob: guest
	// user/carol: editor
}

// Seek and then Prev find the last key before a given one, even if no key comes after it.
func ExampleCursor_Seek() {
	db, _, done := scratch()
	defer done()
	putPairs(db, "reading/08:00", "17", "reading/12:00", "23", "reading/16:00", "21")

	c := db.Cursor(untorn.ScanOptions{Prefix: []byte("reading/")})
	defer c.Close()
	for _, at := range []string{"13:30", "23:00"} {
		c.Seek([]byte("reading/" + at))
		if c.Prev() {
			fmt.Printf("the last key before %s is %s\n", at, c.Key())
		}
		check(c.Err())
	}
	// Output:
	// the last key before 13:30 is reading/12:00
	// the last key before 23:00 is reading/16:00
}

func ExampleEngine_Count() {
	db, _, done := scratch()
	defer done()
	putPairs(db, "log/2025-12-31", "a", "log/2026-01-15", "b", "log/2026-02-01", "c", "user/alice", "admin")

	logs, err := db.Count(untorn.ScanOptions{Prefix: []byte("log/")})
	check(err)
	// The range includes Start and excludes End.
	january, err := db.Count(untorn.ScanOptions{Start: []byte("log/2026-01-01"), End: []byte("log/2026-02-01")})
	check(err)
	fmt.Println(logs, "logs,", january, "in January")
	// Output: 3 logs, 1 in January
}

func ExampleEngine_GetMany() {
	db, _, done := scratch()
	defer done()
	putPairs(db, "user/alice", "admin", "user/bob", "guest")

	keys := [][]byte{[]byte("user/bob"), []byte("user/zoe"), []byte("user/alice")}
	for item, err := range db.GetMany(keys) { // The items come in the order of the keys.
		if errors.Is(err, untorn.ErrNotFound) {
			fmt.Printf("%s is missing\n", item.Key)
			continue
		}
		check(err)
		fmt.Printf("%s: %s\n", item.Key, item.Value)
	}
	// Output:
	// user/bob: guest
	// user/zoe is missing
	// user/alice: admin
}

func ExampleEngine_View() {
	db, _, done := scratch()
	defer done()
	putPairs(db, "account/alice", "70", "account/bob", "30")

	check(db.View(func(s *untorn.Snapshot) error {
		alice, err := s.Get([]byte("account/alice"))
		if err != nil {
			return err
		}

		// A transfer commits between the two reads, but the snapshot does not see it.
		putPairs(db, "account/alice", "0", "account/bob", "100")

		bob, err := s.Get([]byte("account/bob"))
		if err != nil {
			return err
		}
		fmt.Printf("alice has %s and bob has %s\n", alice, bob)
		return nil
	}))
	// Output: alice has 70 and bob has 30
}
