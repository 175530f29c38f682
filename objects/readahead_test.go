package objects

import (
	"bytes"
	"io"
	"sync"
	"testing"
)

func heldChunks() int {
	chunkMemory.mu.Lock()
	defer chunkMemory.mu.Unlock()
	return chunkMemory.held
}

func TestPausedReadersShareOneBoundAndAllFinish(t *testing.T) {
	s, data := newStore(t), content(1, 4*chunkSize+5)
	put(t, s, "a", data)
	const pause = 2*chunkSize + 1
	before := heldChunks()
	readers := make([]*Object, maxFetches+40)
	for i := range readers {
		readers[i] = must(s.Open("a"))
		must(io.CopyN(io.Discard, readers[i], pause))
	}
	if held := heldChunks(); held > maxFetches || held < maxFetches/4 {
		t.Errorf("the readers hold %d chunks, and the bound is %d", held, maxFetches)
	}
	var finished sync.WaitGroup
	for i, o := range readers {
		finished.Go(func() {
			defer o.Close()
			if i%2 == 0 {
				return // Half are closed in the middle.
			}
			if rest, err := io.ReadAll(o); err != nil || !bytes.Equal(rest, data[pause:]) {
				t.Errorf("reader %d went on with %d bytes and %v", i, len(rest), err)
			}
		})
	}
	finished.Wait()
	if held := heldChunks(); held > before {
		t.Errorf("%d chunks are still held", held-before)
	}
}

// A pausedWriter blocks in its first write until it is resumed.
type pausedWriter struct {
	bytes.Buffer
	paused *sync.WaitGroup
	resume <-chan struct{}
}

func (w *pausedWriter) Write(p []byte) (int, error) {
	if w.Len() == 0 {
		w.paused.Done()
		<-w.resume
	}
	return w.Buffer.Write(p)
}

func TestBlockedWritersHoldUpNoOtherReader(t *testing.T) {
	s, data := newStore(t), content(1, 2*chunkSize+5)
	put(t, s, "a", data)
	o := must(s.Open("a"))
	defer o.Close()
	var paused, finished sync.WaitGroup
	resume := make(chan struct{})
	for i := range maxFetches + 10 {
		paused.Add(1)
		finished.Go(func() {
			w := &pausedWriter{paused: &paused, resume: resume}
			if n, err := o.WriteRange(w, int64(i), chunkSize); err != nil || n != chunkSize || !bytes.Equal(w.Bytes(), data[i:][:chunkSize]) {
				t.Errorf("writer %d got %d bytes and %v", i, n, err)
			}
		})
	}
	paused.Wait()
	wantObject(t, s, "a", data)
	close(resume)
	finished.Wait()
}
