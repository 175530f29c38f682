package untorn_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/untorn-kv/untorn"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// scratch opens a new volume in a temporary folder.
func scratch() (db *untorn.Engine, dir string, done func()) {
	dir, err := os.MkdirTemp("", "untorn")
	check(err)
	db, err = untorn.Open(filepath.Join(dir, "app.untorn"), untorn.Options{Size: 16 << 20})
	check(err)
	return db, dir, func() { check(errors.Join(db.Close(), os.RemoveAll(dir))) }
}

func Example() {
	dir, err := os.MkdirTemp("", "untorn")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	db, err := untorn.Open(filepath.Join(dir, "app.untorn"), untorn.Options{MaxSize: 10 << 30})
	check(err)
	check(db.Put([]byte("greeting"), []byte("hello"))) // Durable once it returns.

	value, err := db.Get([]byte("greeting"))
	check(err)
	fmt.Printf("%s\n", value)

	_, err = db.Get([]byte("farewell"))
	fmt.Println(errors.Is(err, untorn.ErrNotFound))
	check(db.Close())
	// Output:
	// hello
	// true
}

func ExampleWriteGroup() {
	db, _, done := scratch()
	defer done()

	// One goroutine can keep many puts in flight, and they share their commits.
	writes := db.NewWriteGroup()
	for n := range 100 {
		writes.PutAsync(fmt.Appendf(nil, "event/%03d", n), []byte("payload"))
	}
	check(writes.Wait())
	fmt.Println(db.Stats().Keys, "keys")
	// Output: 100 keys
}

func ExampleEngine_Apply() {
	db, _, done := scratch()
	defer done()
	check(db.Put([]byte("inbox/7"), []byte("a job")))

	var move untorn.Batch
	move.Delete([]byte("inbox/7"))
	move.Put([]byte("running/7"), []byte("a job"))
	check(db.Apply(&move))

	for entry, err := range db.List(untorn.ListOptions{}) {
		check(err)
		fmt.Printf("%s\n", entry.Key)
	}
	// Output: running/7
}

func ExampleEngine_List() {
	db, _, done := scratch()
	defer done()
	for _, key := range []string{"photos/2025/a.jpg", "photos/2025/b.jpg", "photos/cover.jpg", "notes.txt"} {
		check(db.Put([]byte(key), []byte("data")))
	}

	for entry, err := range db.List(untorn.ListOptions{Prefix: []byte("photos/"), Delimiter: []byte("/")}) {
		check(err)
		fmt.Printf("%s %d %v\n", entry.Key, entry.Size, entry.IsPrefix)
	}
	// Output:
	// photos/2025/ 0 true
	// photos/cover.jpg 4 false
}

func ExampleEngine_Backup() {
	db, dir, done := scratch()
	defer done()
	check(db.Put([]byte("key"), []byte("value")))

	ctx, path := context.Background(), filepath.Join(dir, "copy.untorn")
	var backup bytes.Buffer
	check(db.Backup(ctx, &backup))
	check(untorn.Restore(ctx, path, &backup, untorn.RestoreOptions{}))

	restored, err := untorn.Open(path, untorn.Options{ReadOnly: true})
	check(err)
	report, err := restored.Verify(ctx, untorn.VerifyOptions{})
	check(errors.Join(err, restored.Close()))
	fmt.Println(report.Keys, "intact,", len(report.Damage), "damaged")
	// Output: 1 intact, 0 damaged
}
