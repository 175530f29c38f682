package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAPeerThatLostItsPageCacheIsWarmedAgainOrReported(t *testing.T) {
	dir, data, db := smallBolt(t)
	file, err := os.Create(filepath.Join(dir, "evicted"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.Write(make([]byte, 64<<10)); err != nil {
		t.Fatal(err)
	}
	if err := file.Sync(); err != nil {
		t.Fatal(err)
	}

	for _, always := range []bool{false, true} {
		run := &rowRun{serving: &serving{Slice: time.Millisecond, Warm: time.Minute, PageCache: dir}, db: db, data: data}
		run.row = row{name: "get-1", kind: gets, goroutines: 1, do: func(c *client) error {
			if always || run.rewarms == 0 {
				if err := unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
					return err
				}
			}
			c.done++
			return readFile(file.Name())
		}}
		if err := run.begin(); err != nil {
			t.Fatal(err)
		}
		got, err := run.residentSlice()
		if err != nil || got.FromDisk != always || run.rewarms == 0 {
			t.Errorf("evicted always: %v: got %+v and %v, after %d warmings", always, got, err, run.rewarms)
		}
	}
}
