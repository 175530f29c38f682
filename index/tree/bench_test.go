package tree_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

const benchLocBytes = 15

// fileDisk keeps blobs in a file, so that they do not count as memory.
type fileDisk struct {
	file *os.File
	end  int64
	ref  [14]byte
}

func newFileDisk(b *testing.B) *fileDisk {
	f, err := os.Create(filepath.Join(b.TempDir(), "blobs"))
	must(b, err)
	b.Cleanup(func() { must(b, f.Close()) })
	return &fileDisk{file: f}
}

func (d *fileDisk) Load(ref, buf []byte) ([]byte, error) {
	buf = append(buf[:0], make([]byte, binary.LittleEndian.Uint32(ref[8:]))...)
	_, err := d.file.ReadAt(buf, int64(binary.LittleEndian.Uint64(ref)))
	return buf, err
}

func (d *fileDisk) Save(blob []byte) ([]byte, error) {
	binary.LittleEndian.PutUint64(d.ref[:], uint64(d.end))
	binary.LittleEndian.PutUint32(d.ref[8:], uint32(len(blob)))
	_, err := d.file.WriteAt(blob, d.end)
	d.end += int64(indextest.BlocksOf(blob)) * core.BlockBytes
	return d.ref[:], err
}

func (*fileDisk) Drop([]byte) {}

func (d *fileDisk) save(b *testing.B, s *tree.Snapshot) []byte {
	defer s.Release()
	root, err := s.Save(d)
	if err != nil {
		b.Error(err)
	}
	s.Saved()
	return root
}

func benchTree(b *testing.B, l tree.Loader, root []byte, budgetBytes int64) *tree.Tree {
	tr, err := tree.Open(l, root, budgetBytes)
	must(b, err)
	b.Cleanup(tr.Close)
	return tr
}

func benchGet(b *testing.B, tr *tree.Tree, shape indextest.KeyShape, keys uint64) {
	key, buf := []byte(nil), make([]byte, 64)
	for i := uint64(0); b.Loop(); i++ {
		key = shape(key, indextest.Mix(i)%keys)
		if _, found, err := tr.Get(key, buf); !found {
			b.Fatalf("a key is missing: %v", err)
		}
	}
}

// benchInsert puts new keys, and takes them out again before the tree has
// grown by a tenth. With warm, it announces them a hundred at a time.
func benchInsert(b *testing.B, tr *tree.Tree, keys uint64, warm bool) {
	key, loc, coming := []byte(nil), make([]byte, benchLocBytes), make([][]byte, 100)
	first, next := keys, keys
	undo := func() {
		for ; first < next; first++ {
			key = indextest.RandomKey(key, first)
			_, _, err := tr.Delete(key, nil)
			must(b, err)
		}
	}
	for b.Loop() {
		if warm && next%100 == 0 {
			for i := range coming {
				coming[i] = indextest.RandomKey(coming[i], next+uint64(i))
			}
			tr.Warm(coming)
		}
		key = indextest.RandomKey(key, next)
		indextest.Put(b, tr, key, loc)
		if next++; next-first == keys/10 {
			b.StopTimer()
			undo()
			b.StartTimer()
		}
	}
	undo()
}

func benchScan(b *testing.B, tr *tree.Tree, reverse bool) {
	q, p := tree.Query{Limit: 100, Reverse: reverse}, new(tree.Page)
	for i := uint64(0); b.Loop(); i++ {
		if reverse {
			q.End = indextest.RandomKey(q.End, i)
		} else {
			q.Start = indextest.RandomKey(q.Start, i)
		}
		_, err := tr.Scan(q, p)
		must(b, err)
	}
}

func BenchmarkResident(b *testing.B) {
	for _, keys := range []uint64{1e6, 10e6} {
		b.Run(fmt.Sprintf("%dM", keys/1e6), func(b *testing.B) {
			tr := benchTree(b, nil, nil, 0)
			indextest.Fill(b, tr, indextest.RandomKey, int(keys), benchLocBytes)
			b.Run("get", func(b *testing.B) { benchGet(b, tr, indextest.RandomKey, keys) })
			b.Run("scan100", func(b *testing.B) { benchScan(b, tr, false) })
			b.Run("reverse100", func(b *testing.B) { benchScan(b, tr, true) })
			b.Run("insert", func(b *testing.B) { benchInsert(b, tr, keys, false) })
			b.Run("insertWarmed", func(b *testing.B) { benchInsert(b, tr, keys, true) })
			b.Run("overwrite", func(b *testing.B) {
				key, loc := []byte(nil), make([]byte, benchLocBytes)
				for i := uint64(0); b.Loop(); i++ {
					key = indextest.RandomKey(key, indextest.Mix(i)%keys)
					indextest.Put(b, tr, key, loc)
				}
			})
		})
	}
}

func BenchmarkKeyShapes(b *testing.B) {
	for _, shape := range indextest.KeyShapes {
		b.Run(shape.Name, func(b *testing.B) {
			const keys = 100000
			var resident int64
			for b.Loop() {
				tr := benchTree(b, nil, nil, 0)
				indextest.Fill(b, tr, shape.Key, keys, benchLocBytes)
				resident = tr.Stats().ResidentBytes
				tr.Close()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/keys, "ns/put")
			b.ReportMetric(float64(resident)/keys, "B/put")
		})
	}
}

// watchPeak returns a function that gives the most resident memory that the
// whole process has had since this call.
func watchPeak(b *testing.B) func() float64 {
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Skipf("needs Linux to reset the peak of resident memory: %v", err)
	}
	return func() (bytes float64) {
		status, err := os.ReadFile("/proc/self/status")
		must(b, err)
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(peak, &bytes)
		must(b, err)
		return bytes * 1024
	}
}

// BenchmarkMemory loads ten million keys, with a checkpoint beside the writer
// after each million.
func BenchmarkMemory(b *testing.B) {
	const keys = 10e6
	for _, shape := range indextest.KeyShapes[:3] {
		b.Run(shape.Name, func(b *testing.B) {
			peak := watchPeak(b)
			for b.Loop() {
				d := newFileDisk(b)
				tr := benchTree(b, d, nil, 0)
				var saving sync.WaitGroup
				key, loc := []byte(nil), make([]byte, benchLocBytes)
				for i := range uint64(keys) {
					key = shape.Key(key, i)
					if indextest.Put(b, tr, key, loc); i%1e6 == 5e5 {
						saving.Wait()
						s := tr.Snapshot()
						saving.Go(func() { d.save(b, s) })
					}
				}
				saving.Wait()
				tr.Close()
			}
			b.ReportMetric(peak()/keys, "peak-RSS-B/key")
		})
	}
}

func BenchmarkSaved(b *testing.B) {
	const keys = 10e6
	d := newFileDisk(b)
	tr := benchTree(b, d, nil, 0)
	indextest.Fill(b, tr, indextest.RandomKey, keys, benchLocBytes)
	root := d.save(b, tr.Snapshot())
	tr.Close()

	b.Run("openAndGet", func(b *testing.B) {
		for i := uint64(0); b.Loop(); i++ {
			tr, err := tree.Open(d, root, 0)
			must(b, err)
			if _, found, err := tr.Get(indextest.RandomKey(nil, i%keys), nil); !found {
				b.Fatalf("a key is missing: %v", err)
			}
			if tr.Close(); i == 0 {
				b.ReportMetric(float64(tr.MaxBlocks(0, 0))*core.BlockBytes/keys, "bound-B/key")
			}
		}
		b.ReportMetric(float64(d.end)/keys, "disk-B/key")
	})
	b.Run("getWithin64MiB", func(b *testing.B) {
		peak := watchPeak(b)
		benchGet(b, benchTree(b, d, root, 64<<20), indextest.RandomKey, keys)
		b.ReportMetric(peak()/(1<<20), "peak-RSS-MiB")
	})
}
