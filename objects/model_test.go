package objects

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
	"github.com/zeebo/xxh3"
)

// A state is all that a user can see of a store: the hash and content type of each object under its name, and
// of each part under its upload's name and its number. An upload itself has the number 0.
type state map[string]string

func partName(upload string, number int) string { return fmt.Sprintf("%s part %d", upload, number) }

func hashOf(data []byte) string { return fmt.Sprintf("%x", xxh3.Hash128(data).Bytes()) }

func stateOf(t *testing.T, s *Store) state {
	seen := state{}
	for info, err := range s.List(ListOptions{}) {
		ok(t, err)
		data := must(get(s, info.Name))
		if info.Size != int64(len(data)) {
			t.Fatalf("%q is listed with %d bytes, and has %d", info.Name, info.Size, len(data))
		}
		seen[info.Name] = hashOf(data) + info.ContentType
	}
	for u, err := range s.Uploads() {
		ok(t, err)
		seen[partName(u.Name(), 0)] = ""
		for _, p := range must(u.Parts()) {
			seen[partName(u.Name(), p.Number)] = p.ETag
		}
	}
	return seen
}

// A model makes random calls on a store, and knows what they should leave.
type model struct {
	t      *testing.T
	random *rand.Rand
	store  *Store
	state  state
	// upload is the one unfinished upload, if there is any, and parts holds its bytes.
	upload *Upload
	parts  [4][]byte
	// open has the hash that each open object had when it was opened.
	open map[*Object]string
}

func (m *model) name() string { return string(rune('a' + m.random.IntN(3))) }

func (m *model) data() []byte {
	return content(m.random.Uint64(), edgeSizes[m.random.IntN(len(edgeSizes))])
}

func (m *model) step() {
	name := m.name()
	old, found := m.state[name]
	switch m.random.IntN(14) {
	case 0, 1, 2:
		data := m.data()
		put(m.t, m.store, name, data)
		m.state[name] = hashOf(data)
	case 3:
		_, err := m.store.Put(ctx, name, io.MultiReader(bytes.NewReader(m.data()), then(func() error { return io.ErrClosedPipe })), PutOptions{})
		wantError(m.t, err, io.ErrClosedPipe)
	case 4:
		ok(m.t, m.store.Delete(name))
		delete(m.state, name)
	case 5:
		to := m.name()
		err := m.store.Rename(name, to)
		if !found {
			wantError(m.t, err, ErrNotFound)
			return
		}
		ok(m.t, err)
		delete(m.state, name)
		m.state[to] = old
	case 6, 7:
		if len(m.open) == 3 {
			m.closeAll()
		} else if found {
			m.open[must(m.store.Open(name))] = strings.TrimRight(old, "+")
		}
	case 8:
		if found {
			must(m.store.Edit(name, func(info *Info) error { info.ContentType += "+"; return nil }))
			m.state[name] += "+"
		}
	case 9:
		if found {
			ok(m.t, m.store.DeleteIf(name, func(Info) error { return nil }))
			delete(m.state, name)
		}
	default:
		m.stepUpload(name)
	}
}

func (m *model) stepUpload(name string) {
	if m.upload == nil {
		m.upload = must(m.store.StartUpload(name, UploadOptions{}))
		m.state[partName(name, 0)] = ""
		return
	}
	name = m.upload.Name()
	if m.random.IntN(4) > 0 {
		number := 1 + m.random.IntN(len(m.parts)-1)
		m.parts[number] = m.data()
		must(m.upload.PutPart(ctx, number, bytes.NewReader(m.parts[number])))
		m.state[partName(name, number)] = hashOf(m.parts[number])
		return
	}
	var taken []Part
	var whole []byte
	for number, data := range m.parts {
		delete(m.state, partName(name, number))
		if data != nil && m.random.IntN(4) > 0 {
			taken, whole = append(taken, Part{Number: number}), append(whole, data...)
		}
	}
	if taken == nil {
		ok(m.t, m.upload.Abort())
	} else {
		must(m.upload.Complete(ctx, CompleteOptions{Parts: taken}))
		m.state[name] = hashOf(whole)
	}
	m.upload = nil
	clear(m.parts[:])
}

func (m *model) closeAll() {
	for o, want := range m.open {
		if hashOf(must(io.ReadAll(o))) != want {
			m.t.Fatalf("%q has changed since it was opened", o.Info().Name)
		}
		ok(m.t, o.Close())
	}
	clear(m.open)
}

// recovered opens what a power cut left, and returns its state. Nothing may have leaked.
func recovered(t *testing.T, disk *simdisk.Disk) state {
	path, detach := disk.Attach()
	defer detach()
	e := must(untorn.Open(path, untorn.Options{Logger: enginetest.Quiet}))
	defer e.Close()
	s := must(New(e, []byte("files")))
	audit(t, s)
	return stateOf(t, s)
}

func TestPowerCutLeavesEachCallWholeOrUndone(t *testing.T) {
	steps := testenv.Scale(60)
	if testing.Short() {
		steps /= 5
	}
	for _, character := range []simdisk.Character{simdisk.Conforming, simdisk.Volatile} {
		t.Run(character.String(), func(t *testing.T) {
			seed := testenv.Seed(t)
			disk := newDisk(t, character)
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), store: storeOn(t, disk), state: state{}, open: map[*Object]string{}}

			// Each step keeps one cut, drawn evenly from the moments at which it has a write in flight or just done.
			var mu sync.Mutex
			var cut *simdisk.Disk
			var moments int
			chance := rand.New(rand.NewPCG(seed, 1))
			disk.Watch(func(op simdisk.Op) {
				mu.Lock()
				defer mu.Unlock()
				if op.Kind == simdisk.Read {
					return
				}
				moments++
				if chance.IntN(moments) == 0 {
					cut = disk.Crash(chance.Uint64())
				}
			})
			takeCut := func() *simdisk.Disk {
				mu.Lock()
				defer mu.Unlock()
				taken := cut
				cut, moments = nil, 0
				return taken
			}

			for i := range steps {
				before := maps.Clone(m.state)
				m.step()
				if during := takeCut(); during != nil {
					if got := recovered(t, during); !maps.Equal(got, before) && !maps.Equal(got, m.state) {
						t.Fatalf("a cut in step %d leaves %v, want %v or %v", i, got, before, m.state)
					}
				}
				if i%4 == 0 {
					if got := recovered(t, disk.Crash(seed)); !maps.Equal(got, m.state) {
						t.Fatalf("a cut after step %d leaves %v, want %v", i, got, m.state)
					}
				}
				if got := stateOf(t, m.store); !maps.Equal(got, m.state) {
					t.Fatalf("step %d leaves %v, want %v", i, got, m.state)
				}
			}
			m.closeAll()
		})
	}
}

func TestFailedWriteLeavesOneWholeObjectAfterReopening(t *testing.T) {
	old, next := content(1, 600_000), content(2, 600_000)
	for n := 1; ; n++ {
		disk := newDisk(t, simdisk.Volatile)
		e := must(untorn.Open(disk.Path(), untorn.Options{Logger: enginetest.Quiet}))
		s := must(New(e, []byte("files")))
		put(t, s, "a", old)
		fired := disk.Inject(simdisk.Write, n, simdisk.Fault{Fail: true})
		_, err := s.Put(ctx, "a", bytes.NewReader(next), PutOptions{})
		reached := fired()
		_ = e.Close()
		allowed := []string{hashOf(next)}
		if err != nil {
			wantError(t, err, untorn.ErrFailed)
			allowed = append(allowed, hashOf(old))
		}
		if got := recovered(t, disk.Crash(uint64(n)))["a"]; !slices.Contains(allowed, got) {
			t.Fatalf("after write %d failed with %v, the object is %q", n, err, got)
		}
		if !reached {
			return
		}
	}
}

// Every reader must see some whole version, whatever the writers, closers and sweeps do meanwhile.
func TestReadersWritersAndSweepsRace(t *testing.T) {
	s, seed := newStore(t), testenv.Seed(t)
	calls := testenv.Scale(120)
	if testing.Short() {
		calls /= 5
	}
	var wg sync.WaitGroup
	for worker := range uint64(6) {
		wg.Add(1)
		go func() {
			defer wg.Done()
			s := must(New(s.engine, []byte("files")))
			random := rand.New(rand.NewPCG(seed, worker))
			name := func() string { return string(rune('a' + random.IntN(2))) }
			for range calls {
				var err error
				switch random.IntN(10) {
				case 0, 1, 2:
					size := []int{10, inlineSize + 1, chunkSize + 1}[random.IntN(3)]
					_, err = s.Put(ctx, name(), bytes.NewReader(content(random.Uint64(), size)), PutOptions{})
				case 3:
					err = s.Delete(name())
				case 4:
					err = s.Rename(name(), name())
				case 5:
					err = s.Sweep(ctx)
				default:
					err = checkETag(s, name())
				}
				if err != nil && !errors.Is(err, ErrNotFound) {
					t.Error(err)
				}
			}
		}()
	}
	wg.Wait()
}

func checkETag(s *Store, name string) error {
	o, err := s.Open(name)
	if err != nil {
		return err
	}
	defer o.Close()
	data, err := io.ReadAll(o)
	if err == nil && hashOf(data) != o.Info().ETag {
		return fmt.Errorf("%q does not match its ETag", name)
	}
	return err
}
