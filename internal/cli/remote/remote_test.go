package remote

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
	"github.com/untorn-kv/untorn/untorntest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantSame[T any](t *testing.T, what any, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%+v (-want +got)\n%.2000s", what, diff)
	}
}

// eventually waits for what the service does in the background. The deadline only turns a hang into a failure.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatal("it never came about that", what)
		}
	}
}

// serve offers e until stop is called or the test ends.
func serve(t testing.TB, e *untorn.Engine) (c *Client, stop func()) {
	socket := testenv.Socket(t)
	listener, err := net.Listen("unix", socket)
	must(t, err)
	served := make(chan struct{})
	go func() {
		defer close(served)
		Serve(listener, Local{e}, e.Path())
	}()
	stop = func() {
		_ = listener.Close()
		<-served
	}
	t.Cleanup(stop)
	return &Client{socket: socket}, stop
}

func all[T any](t *testing.T, seq iter.Seq2[T, error]) (found []T) {
	t.Helper()
	for one, err := range seq {
		must(t, err)
		found = append(found, one)
	}
	return found
}

func putAll(t *testing.T, v Volume, keys [][]byte, value func(key []byte) []byte) {
	t.Helper()
	var waits []func() error
	for _, key := range keys {
		waits = append(waits, v.PutUntil(t.Context(), key, value(key), time.Time{}))
	}
	for _, wait := range waits {
		must(t, wait())
	}
}

func TestMoreThanOneRequestHoldsGoesInSeveral(t *testing.T) {
	e := untorntest.Open(t)
	client, _ := serve(t, e)
	var keys [][]byte
	for i := range maxWrites + 1 {
		keys = append(keys, fmt.Appendf(nil, "%05d/\xff", i))
	}
	putAll(t, client, keys, func(key []byte) []byte { return key[:3] })
	wantSame(t, "keys", e.Stats().Keys, int64(len(keys)))
	for _, opts := range []untorn.ListOptions{
		{}, {Limit: maxEntries}, {Limit: maxEntries + 1, Reverse: true}, {After: keys[0]},
		{Delimiter: []byte("/")}, {Delimiter: []byte("/"), Reverse: true}, {Prefix: []byte("none")},
	} {
		got, want := all(t, client.List(t.Context(), opts)), all(t, e.List(opts))
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%+v: %d entries, which are not the engine's %d", opts, len(got), len(want))
		}
	}
	must(t, client.Delete(t.Context(), keys))
	wantSame(t, "keys", e.Stats().Keys, 0)
}

func TestErrorsKeepTheirTextAndTheirKind(t *testing.T) {
	disk := untorntest.NewDisk(t)
	e := disk.Open(untorn.Options{})
	client, _ := serve(t, e)
	ctx, key := t.Context(), []byte("key")
	check := func(kind error, call func(Volume) error) {
		t.Helper()
		got, want := call(client), call(Local{e})
		if !errors.Is(got, kind) || got.Error() != want.Error() || errors.Is(got, untorn.ErrCorrupt) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	put := func(v Volume) error { return v.PutUntil(ctx, key, key, time.Time{})() }
	check(untorn.ErrNotFound, func(v Volume) error { _, err := v.Get(ctx, key); return err })
	check(untorn.ErrEmptyKey, func(v Volume) error { return v.Delete(ctx, [][]byte{nil}) })
	check(untorn.ErrEmptyKey, func(v Volume) error { return v.DeletePrefix(ctx, nil) })
	disk.Fill(e)
	check(untorn.ErrFull, put)
	disk.Free(e)
	must(t, e.Sync()) // The refusal of a command is not the service's.
	disk.Fail()
	_ = e.Put(key, key)
	check(untorn.ErrFailed, put)
	_ = e.Close()
	check(untorn.ErrClosed, func(v Volume) error { _, err := v.Get(ctx, key); return err })
	if _, err := client.Info(ctx, 8); err != nil {
		t.Errorf("info after the engine has closed: %v", err)
	}
}

func TestUsageAddsUpAsANaiveCountDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	word := func(most int) string {
		text := make([]byte, random.IntN(most+1))
		for i := range text {
			text[i] = "a//\xff"[random.IntN(4)]
		}
		return string(text)
	}
	e := untorntest.Open(t)
	client, _ := serve(t, e)
	var keys [][]byte
	for range 300 {
		keys = append(keys, []byte(word(7)+"/a"[random.IntN(2):][:1]))
	}
	putAll(t, Local{e}, keys, func([]byte) []byte { return make([]byte, random.IntN(5000)) })
	entries, reads := all(t, e.List(untorn.ListOptions{})), e.Stats().Gets

	for range testenv.Scale(50) {
		prefix, delimiter, depth := word(2), word(2), random.IntN(4)
		want := map[string]Usage{prefix: {Prefix: []byte(prefix), IsTotal: true}}
		for _, entry := range entries {
			rest, more := strings.CutPrefix(string(entry.Key), prefix)
			for level, under := 0, prefix; more && level <= depth; level++ {
				u := want[under]
				want[under] = Usage{[]byte(under), u.Keys + 1, u.KeyBytes + int64(len(entry.Key)), u.ValueBytes + entry.Size, u.IsTotal}
				var part string
				part, rest, more = strings.Cut(rest, delimiter)
				under, more = under+part+delimiter, more && delimiter != ""
			}
		}
		opts := UsageOptions{[]byte(prefix), []byte(delimiter), depth}
		lines, got := all(t, client.Usage(t.Context(), opts)), map[string]Usage{}
		for i, u := range lines {
			got[string(u.Prefix)] = u
			if slices.ContainsFunc(lines[i+1:], func(later Usage) bool { return strings.HasPrefix(string(later.Prefix), string(u.Prefix)) }) {
				t.Errorf("%q comes before a prefix under it", u.Prefix)
			}
		}
		wantSame(t, opts, got, want)
	}
	wantSame(t, "gets", e.Stats().Gets, reads)
}

func TestUsageIsOfOneMomentUntilWritersNeedItsSpace(t *testing.T) {
	t.Parallel()
	e := untorntest.NewDisk(t).Open(untorn.Options{MaxSize: untorn.MinVolumeSize})
	var keys [][]byte
	for i := range 2000 {
		keys = append(keys, fmt.Appendf(nil, "%04d/", i))
	}
	value := func([]byte) []byte { return make([]byte, 4096) }
	putAll(t, Local{e}, keys, value)
	total := func(meanwhile func()) int64 {
		var last Usage
		for u, err := range (Local{e}).Usage(t.Context(), UsageOptions{Delimiter: []byte("/"), Depth: 1}) {
			must(t, err)
			if last.Keys == 0 {
				meanwhile()
			}
			last = u
		}
		return last.Keys
	}
	wantSame(t, "beside a delete", total(func() { must(t, e.Delete(keys[1999])) }), 2000)
	wantSame(t, "beside overwrites", total(func() { putAll(t, Local{e}, keys[:1999], value) }), 1999)
	wantSame(t, "expired snapshots", e.Stats().ExpiredSnapshots, 1)
}
