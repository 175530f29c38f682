package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// mostRewarms is how often in one row a peer may read its data into memory again.
const mostRewarms = 3

// blocksRead returns how many blocks this process has had read from a disk, by page faults too.
func blocksRead() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return usage.Inblock
}

// residentSlice runs a slice. The table is of data in memory, and a peer whose page cache has been
// reclaimed would flatter untorn. So a peer that reads from the disk in a row that writes nothing
// is warmed again, and repeats the slice. untorn gets no second try.
func (r *rowRun) residentSlice() (answer, error) {
	for {
		before := blocksRead()
		rate, err := r.slice()
		fromDisk := r.PageCache != "" && r.row.kind != writes && blocksRead() > before
		if err != nil || !fromDisk || r.rewarms == mostRewarms {
			return answer{Number: rate, FromDisk: fromDisk}, err
		}
		r.rewarms++
		if _, err := r.warm(r.data, r.db); err != nil {
			return answer{}, err
		}
	}
}

// readFiles brings the files in a folder into the page cache, much faster than a store's own reads would.
func readFiles(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			err = readFiles(path)
		} else {
			err = readFile(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // a compaction may have removed the file
			return err
		}
	}
	return nil
}

func readFile(path string) error {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, file)
	return errors.Join(err, file.Close())
}
