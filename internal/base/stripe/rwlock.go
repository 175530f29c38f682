package stripe

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A Mutex is a lock whose readers write no shared memory while it has no writer. It is as
// small as a lock for each leaf of an index has to be.
//
// A reader normally takes the lock as a writer does. After some reads with no write between
// them, the lock becomes biased toward readers. A reader then only announces itself, in
// its stripe of a table that all locks share. The next writer ends the bias, and waits until the
// table has no reader of this lock. The scheme is that of BRAVO (Dice and Kogan, 2019).
//
// The zero value is unlocked.
type Mutex struct {
	mu     sync.Mutex
	biased atomic.Bool
	// reads counts those since the last write, until the lock is biased.
	reads uint32
}

// readsToBias reads pay for the search of the table that the next writer has to make.
const readsToBias = 16

// announced has the address of each biased lock that is being read. A stripe has several places,
// because a goroutine may hold two locks, or be preempted while it holds one.
var announced Array[[4]atomic.Uintptr]

// A Reader is one hold of a Mutex for reading.
type Reader struct {
	// place is nil if the reader has locked mu.
	place *atomic.Uintptr
}

// Alone says that the reader shuts out all others, so that it may write what only readers write.
// The first reader after each writer is alone.
func (r Reader) Alone() bool { return r.place == nil }

func (m *Mutex) address() uintptr { return uintptr(unsafe.Pointer(m)) }

// RLock locks m for reading. m must lie on the heap.
func (m *Mutex) RLock() Reader {
	if m.biased.Load() {
		places := announced.Mine()
		for i := range places {
			if !places[i].CompareAndSwap(0, m.address()) {
				continue
			}
			if m.biased.Load() {
				return Reader{&places[i]}
			}
			places[i].Store(0)
			break
		}
	}
	m.mu.Lock()
	return Reader{}
}

// RUnlock undoes RLock.
func (m *Mutex) RUnlock(r Reader) {
	if r.place != nil {
		r.place.Store(0)
		return
	}
	m.reads++
	if m.reads == readsToBias {
		m.biased.Store(true)
	}
	m.mu.Unlock()
}

// Lock locks m for writing.
func (m *Mutex) Lock() {
	m.mu.Lock()
	m.reads = 0
	if m.biased.Load() {
		m.awaitReaders()
	}
}

func (m *Mutex) awaitReaders() {
	// A running reader is done within microseconds. One that takes longer has been preempted.
	// The writer must not sleep. Others may be waiting for mu, which stops the clock of a test under testing/synctest.
	const spins = 200
	m.biased.Store(false)
	for places := range announced.All() {
		for i := range places {
			for tries := 0; places[i].Load() == m.address(); tries++ {
				if tries > spins {
					runtime.Gosched()
				}
			}
		}
	}
}

// TryExclude keeps writers out until Unlock, if that needs no wait. Some readers may go on meanwhile, so the caller must not write.
func (m *Mutex) TryExclude() bool { return m.mu.TryLock() }

// Unlock undoes Lock or TryExclude.
func (m *Mutex) Unlock() { m.mu.Unlock() }

// Downgrade turns the caller's Lock into an RLock.
func (m *Mutex) Downgrade() Reader { return Reader{} }
