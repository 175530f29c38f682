package datazone

import "github.com/untorn-kv/untorn/blockdev"

// blobBufferBytes is how much a checkpoint sends at once. It is small, because a
// commit may have to wait for the device behind it.
const blobBufferBytes = 256 << 10

// A BlobWriter stores a checkpoint's blobs, each in blocks of its own, and merges
// their writes.
type BlobWriter struct {
	Dev  blockdev.Device
	Zone Zone
	Plot *Plot
	// Pause, if set, is called after each full buffer has been written.
	Pause func()

	buf  []byte
	used int
	reqs []blockdev.Request
	runs []Run
}

// Write returns the pointer to a copy of blob, which is on the device after Drain.
func (w *BlobWriter) Write(blob []byte) (pointer []byte, err error) { return w.write(blob, false) }

// WriteApart is Write at the other end of the plot, for a spare copy.
func (w *BlobWriter) WriteApart(blob []byte) (pointer []byte, err error) { return w.write(blob, true) }

func (w *BlobWriter) write(blob []byte, far bool) (pointer []byte, err error) {
	p := Pointer{Size: int64(len(blob)), Hash: Hash(blob)}
	w.runs, err = w.Plot.take(p.Blocks(), far, w.runs[:0])
	if err != nil {
		return nil, err
	}
	for _, run := range w.runs {
		for block := run.Start; block < run.End(); block++ {
			dst, err := w.nextBlock(w.Zone.offset(block))
			if err != nil {
				return nil, err
			}
			n := copy(dst, blob)
			clear(dst[n:])
			blob = blob[n:]
		}
	}
	return appendPointer(nil, p, w.runs), nil
}

// nextBlock returns the part of the buffer that will be written at offset.
func (w *BlobWriter) nextBlock(offset int64) ([]byte, error) {
	if w.buf == nil {
		w.buf = blockdev.Alloc(blobBufferBytes)
	}
	if w.used == len(w.buf) {
		if err := w.Drain(); err != nil {
			return nil, err
		}
		if w.Pause != nil {
			w.Pause()
		}
	}
	block := w.buf[w.used:][:blockSize]
	w.used += blockSize
	if n := len(w.reqs) - 1; n >= 0 && w.reqs[n].Offset+int64(len(w.reqs[n].Buf)) == offset {
		w.reqs[n].Buf = w.reqs[n].Buf[:len(w.reqs[n].Buf)+blockSize]
	} else {
		w.reqs = append(w.reqs, blockdev.Request{Offset: offset, Buf: block})
	}
	return block, nil
}

// Drain writes what is buffered. It does not flush.
func (w *BlobWriter) Drain() error {
	reqs := w.reqs
	w.reqs, w.used = w.reqs[:0], 0
	if len(reqs) == 0 {
		return nil
	}
	return w.Dev.Write(reqs)
}

// Close gives the buffer back, and drops what is still in it.
func (w *BlobWriter) Close() {
	if w.buf != nil {
		blockdev.Free(w.buf)
		w.buf = nil
	}
}
