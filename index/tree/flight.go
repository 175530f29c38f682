package tree

import "sync"

// maxLoads is how many blobs are read at once. It bounds the memory of their
// buffers, and is enough to keep a drive busy.
const maxLoads = 128

// flights lets one goroutine read a blob while all others that need it wait.
type flights struct {
	slots chan struct{}

	mu     sync.Mutex
	active map[any]*flight
}

// A flight is one read of a blob.
type flight struct {
	done sync.WaitGroup
	err  error
}

// lead makes the caller the one that reads a blob, and it must then call land. If
// another is reading it already, lead waits for that one and returns its error.
func (f *flights) lead(blob any) (leads bool, err error) {
	f.mu.Lock()
	other := f.active[blob]
	if other == nil {
		own := new(flight)
		own.done.Add(1)
		f.active[blob] = own
	}
	f.mu.Unlock()
	if other != nil {
		other.done.Wait()
		return false, other.err
	}
	f.slots <- struct{}{}
	return true, nil
}

// land ends the caller's flight, once what it has read is in place.
func (f *flights) land(blob any, err error) {
	<-f.slots
	f.mu.Lock()
	own := f.active[blob]
	delete(f.active, blob)
	f.mu.Unlock()
	own.err = err
	own.done.Done()
}

// ReadOnce calls read, unless another goroutine is reading the same blob. It then waits for that one, and returns
// its error. blob is any pointer that stands for the blob. The read counts towards the tree's limit on reads at once.
func (t *Tree) ReadOnce(blob any, read func() error) error {
	leads, err := t.flights.lead(blob)
	if leads {
		err = read()
		t.flights.land(blob, err)
	}
	return err
}

// LoadBlob reads a blob that is not the tree's own, and counts the read.
func (t *Tree) LoadBlob(ref string) ([]byte, error) {
	t.loads.Add(1)
	return t.loader.Load([]byte(ref), nil)
}
