package frombolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/progress"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("the error does not say %q: %v", word, err)
		}
	}
}

// database makes a bbolt file, with one transaction for each step.
func database(tb testing.TB, opts bolt.Options, steps ...func(*bolt.Tx)) string {
	file := filepath.Join(tb.TempDir(), "bolt.db")
	opts.NoSync, opts.NoGrowSync = true, true
	db, err := bolt.Open(file, 0o600, &opts)
	must(tb, err)
	for _, step := range steps {
		must(tb, db.Update(func(tx *bolt.Tx) error {
			step(tx)
			return nil
		}))
	}
	must(tb, db.Close())
	return file
}

func bucketAt(tb testing.TB, tx *bolt.Tx, names ...string) *bolt.Bucket {
	b := tx.Cursor().Bucket()
	for _, name := range names {
		var err error
		b, err = b.CreateBucketIfNotExists([]byte(name))
		must(tb, err)
	}
	return b
}

func numbered(tb testing.TB, keys, valueBytes int) func(*bolt.Tx) {
	return func(tx *bolt.Tx) {
		b := bucketAt(tb, tx, "numbered")
		for n := range keys {
			must(tb, b.Put(fmt.Appendf(nil, "%08d", n), enginetest.Value(uint64(n), valueBytes)))
		}
	}
}

// awkward has empty and nested buckets among keys, empty and long values, and the bytes of the namespace layout.
func awkward(tb testing.TB) func(*bolt.Tx) {
	return func(tx *bolt.Tx) {
		bucketAt(tb, tx, "empty", "emptier")
		for i, outer := range []string{"\x00", "\x00\x00", "\x01", "a", "a\x00", "\xff"} {
			must(tb, bucketAt(tb, tx, outer).SetSequence(uint64(i)<<40))
			must(tb, bucketAt(tb, tx, outer, "m", "\xff\x00").SetSequence(7))
			must(tb, bucketAt(tb, tx, outer, "/").Put([]byte("k"), []byte(outer)))
			for size, key := range []string{"\x00", "l", "n", "\xff", "\xff\xff"} {
				must(tb, bucketAt(tb, tx, outer).Put([]byte(key), enginetest.Value(1, size*size*i*100)))
			}
		}
	}
}

// A tree is what a bucket or a namespace holds.
type tree struct {
	Sequence uint64
	Keys     map[string]string
	Children map[string]tree
}

func treeOfBucket(b *bolt.Bucket) tree {
	found := tree{b.Sequence(), map[string]string{}, map[string]tree{}}
	_ = b.ForEach(func(key, value []byte) error {
		if value == nil {
			found.Children[string(key)] = treeOfBucket(b.Bucket(key))
		} else {
			found.Keys[string(key)] = string(value)
		}
		return nil
	})
	return found
}

func treeOfFile(t *testing.T, file string) (found tree) {
	db, err := bolt.Open(file, 0, &bolt.Options{ReadOnly: true})
	must(t, err)
	defer db.Close()
	must(t, db.View(func(tx *bolt.Tx) error {
		found = treeOfBucket(tx.Cursor().Bucket())
		return nil
	}))
	return found
}

func treeOfReader(t *testing.T, r untorn.Reader) tree {
	found := tree{0, map[string]string{}, map[string]tree{}}
	if n, ok := r.(*untorn.Namespace); ok {
		var err error
		found.Sequence, err = n.Sequence()
		must(t, err)
		for item, err := range n.Scan(untorn.ScanOptions{}) {
			must(t, err)
			found.Keys[string(item.Key)] = string(item.Value)
		}
	}
	for name, err := range untorn.Namespaces(r) {
		must(t, err)
		found.Children[name] = treeOfReader(t, untorn.NewNamespace(r, name))
	}
	return found
}

func wantTree(t *testing.T, path string, want tree) {
	t.Helper()
	e := enginetest.Open(t, path, untorn.Options{ReadOnly: true})
	if got := treeOfReader(t, e); !cmp.Equal(got, want) {
		t.Fatalf("the volume differs (-want +got):\n%.2000s", cmp.Diff(want, got))
	}
	enginetest.Close(t, e)
}

var quiet = untorn.LoadOptions{Logger: enginetest.Quiet}

func importQuietly(ctx context.Context, path, file string) error {
	_, err := Import(ctx, path, file, quiet, func(Stage, int64, int64) {})
	return err
}

func contentOf(t *testing.T, file string) []byte {
	content, err := os.ReadFile(file)
	must(t, err)
	return content
}

func fileWith(t *testing.T, content []byte) string {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, content, 0o600))
	return file
}

func wantNothingAt(t *testing.T, path string) {
	t.Helper()
	if left, _ := filepath.Glob(path + "*"); len(left) > 0 {
		t.Fatalf("the import left %q", left)
	}
}

func TestImportKeepsBucketsKeysAndSequences(t *testing.T) {
	thinOut := func(tx *bolt.Tx) {
		for n := 100; n < 1500; n++ {
			must(t, bucketAt(t, tx, "numbered").Delete(fmt.Appendf(nil, "%08d", n)))
		}
	}
	for name, opts := range map[string]bolt.Options{"usual": {}, "no free list": {NoFreelistSync: true}, "large pages": {PageSize: 16 << 10}} {
		t.Run(name, func(t *testing.T) {
			file, path := database(t, opts, awkward(t), numbered(t, 3000, 100), thinOut), enginetest.Path(t)
			before := contentOf(t, file)
			totals, err := Import(t.Context(), path, file, quiet, func(Stage, int64, int64) {})
			must(t, err)
			if totals.Buckets != 27 || totals.Keys != 1636 {
				t.Errorf("the totals are %+v", totals)
			}
			wantTree(t, path, treeOfFile(t, file))
			if !bytes.Equal(before, contentOf(t, file)) {
				t.Error("the import changed the database")
			}
		})
	}
}

func TestImportOfANewDatabaseAndOfAHotBackup(t *testing.T) {
	backups := []string{filepath.Join(t.TempDir(), "even"), filepath.Join(t.TempDir(), "odd")}
	db, err := bolt.Open(database(t, bolt.Options{}, awkward(t)), 0, &bolt.Options{NoSync: true})
	must(t, err)
	defer db.Close()
	for _, backup := range backups {
		must(t, db.Update(func(tx *bolt.Tx) error { return bucketAt(t, tx, "a").Put([]byte(backup), nil) }))
		must(t, db.View(func(tx *bolt.Tx) error { return tx.CopyFile(backup, 0o400) }))
	}
	for _, file := range append(backups, database(t, bolt.Options{})) {
		path := enginetest.Path(t)
		must(t, importQuietly(t.Context(), path, file))
		wantTree(t, path, treeOfFile(t, file))
	}
}

func TestBadFilesAreRefusedBeforeAnythingIsWritten(t *testing.T) {
	good := contentOf(t, database(t, bolt.Options{PageSize: 4096}, numbered(t, 1000, 100)))
	with := func(bucket string, keyBytes, valueBytes int) string {
		return database(t, bolt.Options{}, func(tx *bolt.Tx) {
			must(t, bucketAt(t, tx, "outer", bucket).Put(bytes.Repeat([]byte("k"), keyBytes), make([]byte, valueBytes)))
		})
	}
	spoiled := func(spoil func(content []byte)) string {
		content := bytes.Clone(good)
		spoil(content)
		return fileWith(t, content)
	}
	locked := fileWith(t, good)
	db, err := bolt.Open(locked, 0, nil)
	must(t, err)
	defer db.Close()
	branch := 0
	for native.Uint16(good[branch+8:]) != branchPage {
		branch += 4096
	}
	for words, file := range map[string]string{
		"member/snap/db":                t.TempDir(),
		"is empty":                      fileWith(t, nil),
		"not a bbolt database|path":     fileWith(t, []byte("text")),
		"not a bbolt database|unpacked": fileWith(t, enginetest.Value(1, 100_000)),
		"truncated|copy it again":       fileWith(t, good[:40_000]),
		"a whole bbolt database":        fileWith(t, good[:5000]),
		"locked|stop that program":      locked,
		"neither meta page":             spoiled(func(b []byte) { b[64]++; b[4096+64]++ }),
		"overwritten|backup":            spoiled(func(b []byte) { clear(b[5*4096:][:4096]) }),
		"used twice":                    spoiled(func(b []byte) { native.PutUint64(b[branch+24:], uint64(branch/4096)) }),
		"past the end":                  spoiled(func(b []byte) { native.PutUint64(b[branch+24:], 1<<40) }),
		"malformed":                     spoiled(func(b []byte) { b[branch+10]-- }),
		"keys may be missing": spoiled(func(b []byte) { // The bucket's root becomes its first leaf.
			root := native.AppendUint64([]byte("numbered"), uint64(branch/4096))
			copy(b[bytes.Index(b, root)+8:], b[branch+24:][:8])
		}),
		`"outer"/"b"|4097 bytes|shorten`: with("b", untorn.MaxKeySize-10, 1),
		"16777217 bytes|split":           with("b", 1, untorn.MaxValueSize+1),
		"its name|rename":                with(strings.Repeat("\x00", 2100), 1, 1),
	} {
		path := enginetest.Path(t)
		_, err := Import(t.Context(), path, file, quiet, func(stage Stage, _, _ int64) {
			if stage != Reading && stage != Measuring {
				t.Errorf("%s: the import got to %s", words, stage)
			}
		})
		wantError(t, err, append(strings.Split(words, "|"), file)...)
		wantNothingAt(t, path)
	}
	file, path := with("b", untorn.MaxKeySize-11, untorn.MaxValueSize), enginetest.Path(t)
	must(t, importQuietly(t.Context(), path, file))
	wantTree(t, path, treeOfFile(t, file))
}

// Damage to the bytes of a key or a value cannot be seen, since bbolt has no checksums.
func TestDamagedPagesNeverCrashOrDropKeys(t *testing.T) {
	r := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	good := contentOf(t, database(t, bolt.Options{PageSize: 4096}, func(tx *bolt.Tx) { awkward(t)(tx); numbered(t, 500, 20)(tx) }))
	good = good[:native.Uint64(good[56:])*4096] // The first meta page is the newer, and has the count of pages.
	read := func(file string) (totals Totals, err error) {
		src, err := openSource(file)
		if err != nil {
			return totals, err
		}
		defer src.close()
		if err := src.checkPages(t.Context(), &progress.Meter{}); err != nil {
			return totals, err
		}
		return measure(t.Context(), src, &untorn.LoadOptions{}, &progress.Meter{})
	}
	file := fileWith(t, good)
	want, err := read(file)
	must(t, err)
	out, err := os.OpenFile(file, os.O_WRONLY, 0)
	must(t, err)
	defer out.Close()
	refused := 0
	for range testenv.Scale(1500) {
		at := 4096*(2+r.IntN(len(good)/4096-2)) + r.IntN(16<<r.IntN(9))
		bit := byte(1) << r.IntN(8)
		if at%elementBytes == 0 && good[at] == bucketElement && bit == bucketElement {
			continue // This turns a small bucket into a key with a value, which is well formed.
		}
		_, err := out.WriteAt([]byte{good[at] ^ bit}, int64(at))
		must(t, err)
		if got, err := read(file); err != nil {
			wantError(t, err, "is damaged")
			refused++
		} else if got.Keys+got.Buckets < want.Keys+want.Buckets {
			t.Fatalf("with byte %d changed, the import finds %+v of %+v", at, got, want)
		}
		_, err = out.WriteAt(good[at:at+1], int64(at))
		must(t, err)
	}
	if refused == 0 {
		t.Error("no damage was found")
	}
}

func TestVolumeWithKeysIsLeftAsItWas(t *testing.T) {
	file, path := database(t, bolt.Options{}, awkward(t)), enginetest.Path(t)
	must(t, importQuietly(t.Context(), path, file))
	before := contentOf(t, path)
	if err := importQuietly(t.Context(), path, file); !errors.Is(err, untorn.ErrNotBlank) || !bytes.Equal(before, contentOf(t, path)) {
		t.Errorf("a second import changed the volume, or gave %v", err)
	}
}

func TestVolumeThatIsTooSmallIsLeftEmpty(t *testing.T) {
	file, path := database(t, bolt.Options{}, numbered(t, 250, 64<<10)), enginetest.Path(t)
	must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Size: untorn.MinVolumeSize}))
	wantError(t, importQuietly(t.Context(), path, file), "volume is full", "fit a volume of")
	wantTree(t, path, treeOfFile(t, database(t, bolt.Options{})))
}

func TestDatabaseThatChangesUnderTheImportFailsIt(t *testing.T) {
	last := enginetest.Value(1999, 1000)
	for words, spoil := range map[string]func(file string){
		"cut short": func(file string) { must(t, os.Truncate(file, 8192)) },
		"differs from": func(file string) {
			out, err := os.OpenFile(file, os.O_WRONLY, 0)
			must(t, err)
			_, err = out.WriteAt([]byte{^last[0]}, int64(bytes.Index(contentOf(t, file), last)))
			must(t, errors.Join(err, out.Close()))
		},
	} {
		file, path := database(t, bolt.Options{}, numbered(t, 2000, 1000)), enginetest.Path(t)
		var once sync.Once
		_, err := Import(t.Context(), path, file, quiet, func(stage Stage, _, _ int64) {
			if stage == Checking {
				once.Do(func() { spoil(file) })
			}
		})
		wantError(t, err, words)
		wantNothingAt(t, path)
	}
}

func TestWriteThatTheDeviceDropsFailsTheImport(t *testing.T) {
	file, disk := database(t, bolt.Options{}, numbered(t, 500, 4096)), simdisk.New(t, simdisk.Config{})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	value := enginetest.Value(250, 4096)
	disk.Intercept(func(op simdisk.Op) simdisk.Fault { return simdisk.Fault{Drop: bytes.Contains(op.Data, value)} })
	if err := importQuietly(t.Context(), disk.Path(), file); !errors.Is(err, untorn.ErrCorrupt) {
		t.Errorf("the import gave %v", err)
	}
}

func TestPowerCutsLeaveNothingThatOpensAsComplete(t *testing.T) {
	file := database(t, bolt.Options{}, awkward(t), numbered(t, 4000, 100))
	want, seed := treeOfFile(t, file), testenv.Seed(t)
	disk := simdisk.New(t, simdisk.Config{Character: simdisk.Volatile})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{JournalSize: 256 << 10}))
	var mu sync.Mutex
	var cuts []*simdisk.Disk
	disk.Watch(func(op simdisk.Op) {
		if op.Kind == simdisk.Flush && !op.Done {
			mu.Lock()
			defer mu.Unlock()
			cuts = append(cuts, disk.Crash(seed+uint64(len(cuts))))
		}
	})
	must(t, importQuietly(t.Context(), disk.Path(), file))
	wantTree(t, disk.Crash(seed).Path(), want)

	mu.Lock()
	taken := cuts
	mu.Unlock()
	unfinished := 0
	for _, cut := range taken {
		e, err := untorn.Open(cut.Path(), untorn.Options{Logger: enginetest.Quiet})
		if err == nil {
			// Only a cut before the volume was marked finds it as it was.
			got := treeOfReader(t, e)
			if untouched := unfinished == 0 && e.Stats().Keys == 0; !untouched && !cmp.Equal(got, want) {
				t.Fatalf("a volume with %d keys opens", e.Stats().Keys)
			}
			must(t, e.Close())
			continue
		}
		wantError(t, err, "interrupted", "run the import")
		if unfinished++; unfinished%4 == 1 {
			must(t, importQuietly(t.Context(), cut.Path(), file))
			wantTree(t, cut.Path(), want)
		}
	}
	if unfinished < 5 {
		t.Errorf("only %d of %d cuts came during the import", unfinished, len(taken))
	}
}

func BenchmarkImport(b *testing.B) {
	for _, valueBytes := range []int{100, 64 << 10} {
		b.Run(fmt.Sprint(valueBytes), func(b *testing.B) {
			keys := testenv.Scale(128<<20) / valueBytes
			file, path := database(b, bolt.Options{}, numbered(b, keys, valueBytes)), enginetest.Path(b)
			b.SetBytes(int64(keys * valueBytes))
			for b.Loop() {
				must(b, importQuietly(b.Context(), path, file))
				must(b, os.Remove(path))
			}
		})
	}
}
