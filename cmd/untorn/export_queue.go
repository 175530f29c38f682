package main

import (
	"bytes"
	"slices"
)

// Each exported file is synced before it gets its name. One after another, that would cost
// a flush of the device for each file, so several are written at once and share their flushes.
const (
	maxQueuedFiles = 64
	maxQueuedBytes = 32 << 20
)

// A queuedFile is a key that is being saved under its own name.
type queuedFile struct {
	key, value []byte
	// obstacle receives nil once the file has its name, or why it cannot have it.
	obstacle chan error
}

// An exportQueue holds the files that are being written, in the order of their keys.
type exportQueue struct {
	files []queuedFile
	bytes int
}

// blocks says that the oldest file must be finished before this key is started. The key a/b
// waits for the key a, so that it is always a that gets the name which both need.
func (q *exportQueue) blocks(key []byte) bool {
	return len(q.files) == maxQueuedFiles || q.bytes > maxQueuedBytes || slices.ContainsFunc(q.files, func(f queuedFile) bool {
		return len(key) > len(f.key) && key[len(f.key)] == '/' && bytes.EqualFold(key[:len(f.key)], f.key)
	})
}

// start copies a key and its value, and saves them in the background.
func (q *exportQueue) start(into *folder, key, value []byte) {
	file := queuedFile{bytes.Clone(key), bytes.Clone(value), make(chan error, 1)}
	q.files, q.bytes = append(q.files, file), q.bytes+len(value)
	name, err := into.prepare(key)
	if err != nil {
		file.obstacle <- err
		return
	}
	go func() { file.obstacle <- into.create(name, file.value) }()
}

// takeOldest removes the first file from the queue.
func (q *exportQueue) takeOldest() queuedFile {
	oldest := q.files[0]
	q.files, q.bytes = slices.Delete(q.files, 0, 1), q.bytes-len(oldest.value)
	return oldest
}
