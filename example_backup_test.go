package untorn_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/untorn-kv/untorn"
)

func printVolume(path string) {
	db, err := untorn.Open(path, untorn.Options{ReadOnly: true})
	check(err)
	for item, err := range db.Scan(untorn.ScanOptions{}) {
		check(err)
		fmt.Printf("%s: %s\n", item.Key, item.Value)
	}
	check(db.Close())
}

func ExampleRestoreChain() {
	db, dir, done := scratch()
	defer done()
	ctx := context.Background()
	var full, incremental bytes.Buffer

	check(db.Put([]byte("apples"), []byte("3")))
	check(db.Put([]byte("pears"), []byte("5")))
	first, err := db.BackupWith(ctx, &full, untorn.BackupOptions{})
	check(err)

	check(db.Delete([]byte("apples")))
	check(db.Put([]byte("plums"), []byte("8")))
	second, err := db.BackupWith(ctx, &incremental, untorn.BackupOptions{Since: first.Position})
	check(err)
	fmt.Println(second.Keys, "key and", second.Deletes, "delete")

	path := filepath.Join(dir, "copy.untorn")
	check(untorn.RestoreChain(ctx, path, []io.Reader{&full, &incremental}, untorn.RestoreOptions{}))
	printVolume(path)
	// Output:
	// 1 key and 1 delete
	// pears: 5
	// plums: 8
}

func ExampleStandby() {
	db, dir, done := scratch()
	defer done()
	path := filepath.Join(dir, "standby.untorn")

	// For a primary in another process, pass admin.Primary(socket) in place of db.
	standby := untorn.NewStandby(path, db, untorn.StandbyOptions{})
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- standby.Follow(ctx) }()

	check(db.Put([]byte("greeting"), []byte("hello")))

	// For a planned switch, stop writing, and wait until the standby has it all.
	last, err := db.Position(ctx)
	check(err)
	for standby.Status().Position.Compare(last) < 0 && len(ended) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		check(err)
	}
	printVolume(path)
	// Output: greeting: hello
}
