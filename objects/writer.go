package objects

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/untorn-kv/untorn"
)

// window is the most chunks that one stream has on their way to or from the device.
const window = 16

// buffers holds memory for one chunk.
var buffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// A writer turns a stream into the chunks of one segment. It keeps the last chunk back
// for the transaction that gives the segment an owner, so a stream of one chunk costs one
// commit. A longer one is marked as being written from its first chunk until that transaction.
type writer struct {
	store   *Store
	blob    string
	segment segment
	hash    hasher
	// last is the bytes that have been read and not sent. They lie in buffer.
	last   []byte
	buffer *[chunkSize]byte
	// sent counts the chunks before last, and pending holds the latest of them.
	sent    int64
	pending []untorn.Pending
	// writes keeps the refusal of a chunk out of the Sync of the engine's other users.
	writes *untorn.WriteGroup
	// mark is the key that marks the segment, once it may have been stored.
	mark []byte
}

// name gives the segment its name, and the blob too unless it has one.
func (w *writer) name() {
	if w.blob == "" {
		w.blob = randomID(blobIDSize)
	}
	if w.segment.id == "" {
		w.segment.id, w.segment.chunkSize = randomID(segmentIDSize), chunkSize
	}
}

// readFrom returns the hash of all that r holds, once all but the last chunk is durable.
func (w *writer) readFrom(ctx context.Context, r io.Reader) (sum string, err error) {
	w.buffer = buffers.Get().(*[chunkSize]byte)
	var ended bool
	w.last, ended, err = fill(ctx, r, w.buffer)
	unhashed := w.last
	if err == nil && !ended {
		unhashed, err = nil, w.stream(ctx, r)
	}
	if err != nil {
		return "", err
	}
	w.segment.size += int64(len(w.last))
	return w.hash.sum(unhashed), w.await(0)
}

// stream sends the last chunk each time that another turns out to follow it. It hashes every chunk.
func (w *writer) stream(ctx context.Context, r io.Reader) error {
	spare := buffers.Get().(*[chunkSize]byte)
	defer func() { buffers.Put(spare) }()
	// Hashing takes longer than all the rest if the hash is MD5, so it has its own goroutine. That
	// hashes each full chunk while the chunk before is sent and the chunk after is read.
	full, hashed := make(chan []byte, 1), make(chan struct{}, 2)
	go func() {
		defer close(hashed)
		for chunk := range full {
			w.hash.add(chunk)
			hashed <- struct{}{}
		}
	}()
	defer func() {
		close(full)
		for range hashed {
			continue
		}
	}()
	full <- w.last
	for {
		next, ended, err := fill(ctx, r, spare)
		if err != nil || len(next) == 0 {
			return err
		}
		full <- next
		if err := w.send(w.last); err != nil {
			return err
		}
		<-hashed // The buffer of the chunk that was sent is about to be filled again.
		w.last, w.buffer, spare = next, spare, w.buffer
		if ended {
			return nil
		}
	}
}

// fill reads until buffer is full or r ends. It is not io.ReadFull, which would not tell
// the end of r from the io.ErrUnexpectedEOF of a request that was cut short.
func fill(ctx context.Context, r io.Reader, buffer *[chunkSize]byte) (data []byte, ended bool, err error) {
	for filled := 0; filled < chunkSize; {
		if err := ctx.Err(); err != nil {
			return nil, false, err
		}
		n, err := r.Read(buffer[filled:])
		filled += n
		if err == io.EOF {
			return buffer[:filled], true, nil
		}
		if err != nil {
			return nil, false, fmt.Errorf("read its contents: %w", err)
		}
	}
	return buffer[:], false, nil
}

func (w *writer) send(chunk []byte) error {
	if w.mark == nil {
		if err := w.markSegment(); err != nil {
			return err
		}
	}
	w.pending = append(w.pending, w.writes.PutAsync(w.store.keys.chunk(w.blob, w.segment.id, w.sent), chunk))
	w.sent++
	w.segment.size += int64(len(chunk))
	return w.await(window)
}

// markSegment waits for the mark, because a chunk must not be stored if its mark was refused.
func (w *writer) markSegment() error {
	w.name()
	w.mark = w.store.keys.key(kindWriting, w.blob+w.segment.id)
	w.writes = w.store.engine.NewWriteGroup()
	w.store.hold(w.mark)
	return w.store.engine.Put(w.mark, nil)
}

// await waits until no more than limit chunks are on their way.
func (w *writer) await(limit int) error {
	for len(w.pending) > limit {
		oldest := w.pending[0]
		w.pending = w.pending[1:]
		if err := oldest.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// finish adds the last chunk to the transaction that takes the segment, and lifts the mark.
func (w *writer) finish(tx *untorn.Tx) error {
	if w.mark != nil {
		if err := tx.Delete(w.mark); err != nil {
			return err
		}
	}
	if len(w.last) == 0 {
		return nil
	}
	return tx.Put(w.store.keys.chunk(w.blob, w.segment.id, w.sent), w.last)
}

// close frees the segment unless a transaction took it. If that fails, the mark stays for a sweep.
func (w *writer) close() {
	if w.buffer != nil {
		buffers.Put(w.buffer)
		w.buffer, w.last = nil, nil
	}
	if w.mark == nil {
		return
	}
	for _, p := range w.pending {
		_ = p.Wait() // No chunk may land after the segment has been freed.
	}
	w.store.release(w.mark)
	_ = w.store.free(w.mark)
	w.mark = nil
}
