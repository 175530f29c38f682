package raftstore

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
)

const (
	versionPrefix = Prefix + "1/"
	versionEnd    = Prefix + "10" // the first key after all of those
	logPrefix     = versionPrefix + "l"
	roomPrefix    = versionPrefix + "r"
	stablePrefix  = versionPrefix + "s"

	// copyingKey is outside versionPrefix, so that every release refuses it.
	copyingKey = Prefix + "copying"

	headerBytes = 25
)

// MaxEntrySize is the limit, in bytes, on the combined length of a log entry's Data and Extensions.
const MaxEntrySize = untorn.MaxValueSize - headerBytes

// A logKey is big-endian so that the engine's order is the log's.
type logKey [len(logPrefix) + 8]byte

func (k *logKey) of(index uint64) []byte {
	binary.BigEndian.PutUint64(k[copy(k[:], logPrefix):], index)
	return k[:]
}

func indexOf(key []byte) (uint64, error) {
	if len(key) == len(logKey{}) {
		if index := binary.BigEndian.Uint64(key[len(logPrefix):]); index != 0 {
			return index, nil
		}
	}
	return 0, fmt.Errorf("%q is not the key of a log entry: %w", key, untorn.ErrCorrupt)
}

func stableKey(key []byte) []byte { return append([]byte(stablePrefix), key...) }

func appendEntry(buf []byte, log *raft.Log) []byte {
	buf = binary.LittleEndian.AppendUint64(buf, log.Term)
	buf = binary.LittleEndian.AppendUint64(buf, uint64(log.AppendedAt.Unix()))
	buf = binary.LittleEndian.AppendUint32(buf, uint32(log.AppendedAt.Nanosecond()))
	buf = binary.LittleEndian.AppendUint32(buf, uint32(len(log.Extensions)))
	buf = append(buf, byte(log.Type))
	return append(append(buf, log.Extensions...), log.Data...)
}

// decodeEntry returns an entry whose slices are parts of value.
func decodeEntry(index uint64, value []byte) (raft.Log, error) {
	if len(value) < headerBytes {
		return raft.Log{}, fmt.Errorf("%d bytes are too few for an entry: %w", len(value), untorn.ErrCorrupt)
	}
	seconds := int64(binary.LittleEndian.Uint64(value[8:]))
	nanoseconds := binary.LittleEndian.Uint32(value[16:])
	extensionBytes := binary.LittleEndian.Uint32(value[20:])
	body := value[headerBytes:]
	if nanoseconds >= 1e9 || uint64(extensionBytes) > uint64(len(body)) {
		return raft.Log{}, fmt.Errorf("the header %x is not that of an entry of %d bytes: %w",
			value[:headerBytes], len(value), untorn.ErrCorrupt)
	}
	return raft.Log{
		Index:      index,
		Term:       binary.LittleEndian.Uint64(value),
		Type:       raft.LogType(value[24]),
		AppendedAt: time.Unix(seconds, int64(nanoseconds)).UTC(),
		Extensions: own(body[:extensionBytes]),
		Data:       own(body[extensionBytes:]),
	}, nil
}

// own returns nil for no bytes, and otherwise a slice that an append cannot
// grow over its neighbour.
func own(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	return b[:len(b):len(b)]
}
