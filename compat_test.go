package untorn_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/journal"
)

// Every later release must read these two files, which the first one made. Neither they nor format1Contents may change.
const (
	format1Volume = "testdata/format1.volume.gz"
	format1Backup = "testdata/format1.backup.gz"
)

func format1Value(key string, size int) string {
	return strings.Repeat(fmt.Sprintf("%.12s|", key), size)[:size]
}

func format1Contents() map[string]string {
	sizes := map[string]int{"\x00": 1, "\xff\xff": 2, "empty": 0, "large": 70000, "overwritten": 4096, "scattered": 9 << 20}
	for n := range 100 {
		sizes[fmt.Sprintf("long/%c%s", ' '+n, strings.Repeat("x", 3000))] = n
	}
	for n := 0; n < 4000; n += 8 {
		if n < 800 || n >= 1600 {
			sizes[string(numbered(n))] = 1000
		}
	}
	all := map[string]string{}
	for key, size := range sizes {
		all[key] = format1Value(key, size)
	}
	return all
}

func TestFormat1VolumeOpens(t *testing.T) {
	path := enginetest.Path(t)
	must(t, os.WriteFile(path, unzipped(t, format1Volume), 0o600))
	if kinds := unreplayedKinds(t, path); !slices.Equal(kinds, []journal.Kind{1, 2, 3, 4}) {
		t.Errorf("the journal has records of kinds %v", kinds)
	}
	for _, readOnly := range []bool{true, false, true} {
		e := enginetest.Open(t, path, untorn.Options{ReadOnly: readOnly})
		wantEverything(t, e, format1Contents())
		enginetest.Close(t, e)
	}
}

func TestFormat1BackupRestores(t *testing.T) {
	wantEverything(t, restored(t, unzipped(t, format1Backup)), format1Contents())
}

// An earlier release restores what it could have written itself.
func TestBackupOfFormat1IsWhatTheFirstReleaseWrote(t *testing.T) {
	var again bytes.Buffer
	_, err := restored(t, unzipped(t, format1Backup)).BackupWith(t.Context(), &again, untorn.BackupOptions{Format: 1})
	must(t, err)
	if !bytes.Equal(again.Bytes(), unzipped(t, format1Backup)) {
		t.Error("the two backups differ")
	}
}

func unreplayedKinds(t *testing.T, path string) (kinds []journal.Kind) {
	dev, err := blockdev.Open(path, blockdev.Options{ReadOnly: true})
	must(t, err)
	defer dev.Close()
	sb := enginetest.Superblock(t, dev)
	replay := journal.Replay{
		Ring: journal.Ring{Start: superblock.JournalStart, Blocks: sb.JournalBlocks, VolumeID: sb.VolumeID, Generation: sb.Generation},
		From: sb.JournalSeq, Epoch: sb.Epoch,
		Intact: func(*journal.Commit) (bool, error) { return true, nil },
		Apply: func(c *journal.Commit) error {
			records, err := journal.ParseRecords(nil, c.Records, untorn.MaxKeySize)
			for _, r := range records {
				kinds = append(kinds, r.Kind)
			}
			return err
		},
	}
	_, err = replay.Run(dev)
	must(t, err)
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

func writeOnce(t *testing.T, name string, data []byte) {
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("%s is a promise to users, and stays as it is", name)
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(data)
	must(t, errors.Join(err, w.Close(), os.WriteFile(name, zipped.Bytes(), 0o644)))
}
