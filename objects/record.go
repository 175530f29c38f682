package objects

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/untorn-kv/untorn"
)

// The values of the layout. A number is an unsigned varint. A text is its length, then its
// bytes. A time is Unix seconds as a signed varint, then nanoseconds.
//
//	description  time, content type, count of metadata, and each key and value in key order
//	hashes       a text: the ETag, and then a space and the checksum if there is one
//	head         description, hashes, count of segments, and then
//	               with no segments: the object's bytes, to the end
//	               with some: blob, each segment, and [count of parts, then number, size and checksum of each]
//	summary      description, hashes, size
//	segment      its 8 bytes of name, size, size of its chunks
//	upload       description, object's name, nanoseconds that it may be idle, 1 for MD5 or 0, [clock]
//	part         time, 16 bytes of hash, segment, [clock, checksum]
//
// Fields in brackets are missing from the records of version 1. A head lists no empty segment,
// and lists parts only if the object came in parts.

// A head is all that is known of an object without reading a chunk.
type head struct {
	info     Info
	inline   []byte
	blob     string
	segments []segment
	parts    []Part
}

// A segment is a run of an object's bytes, in chunks of one size but for the last.
type segment struct {
	id              string
	size, chunkSize int64
}

// A storedPart is a part, and where its bytes are.
type storedPart struct {
	Part
	sum     string
	segment segment
	// arrived is the store's clock when the part was stored.
	arrived time.Duration
}

// appendInfo writes the fields that a head and its summary begin with.
func appendInfo(b []byte, info Info) []byte {
	b = appendDescription(b, info.ModTime, info.ContentType, info.Metadata)
	if info.Checksum == "" {
		return appendText(b, info.ETag)
	}
	return appendText(b, info.ETag+" "+info.Checksum)
}

func (d *decoder) info(name string) Info {
	info := Info{Name: name}
	info.ModTime, info.ContentType, info.Metadata = d.description()
	info.ETag, info.Checksum, _ = strings.Cut(d.text(), " ")
	return info
}

// entry encodes the head into buffer, with its summary if the head is long.
func (h *head) entry(buffer []byte) entry {
	buffer = appendNumber(appendInfo(buffer[:0], h.info), h.info.Size)
	summarySize := len(buffer)
	buffer = h.append(buffer)
	e := entry{head: buffer[summarySize:], blob: h.blob}
	if len(e.head) > summarySize+summaryGain {
		e.summary = buffer[:summarySize]
	}
	return e
}

func decodeSummary(name string, value []byte) (Info, error) {
	d := decoder{rest: value}
	info := d.info(name)
	info.Size = d.number(math.MaxInt64)
	return info, d.finish("summary")
}

func (h *head) append(b []byte) []byte {
	b = appendInfo(b, h.info)
	b = appendNumber(b, int64(len(h.segments)))
	if len(h.segments) == 0 {
		return append(b, h.inline...)
	}
	b = append(b, h.blob...)
	for _, seg := range h.segments {
		b = seg.append(b)
	}
	if len(h.parts) > 0 {
		b = appendNumber(b, int64(len(h.parts)))
	}
	for _, p := range h.parts {
		b = appendText(appendNumber(appendNumber(b, int64(p.Number)), p.Size), p.Checksum)
	}
	return b
}

func decodeHead(name string, value []byte) (head, error) {
	d := decoder{rest: value}
	h := head{info: d.info(name)}
	count := d.number(MaxParts)
	if count == 0 {
		h.inline = d.take(int64(len(d.rest)))
		h.info.Size = int64(len(h.inline))
	} else {
		h.blob = string(d.take(blobIDSize))
	}
	for range count {
		seg := d.segment()
		d.need(seg.size > 0 && seg.size <= math.MaxInt64-h.info.Size)
		h.segments = append(h.segments, seg)
		h.info.Size += seg.size
	}
	if len(d.rest) > 0 {
		left := h.info.Size
		for range d.number(MaxParts) {
			p := Part{Number: int(d.number(MaxParts)), Size: d.number(left), Checksum: d.text()}
			h.parts, left = append(h.parts, p), left-p.Size
		}
		d.need(left == 0)
	}
	if err := d.finish("head"); err != nil {
		return head{}, err
	}
	return h, nil
}

func (seg segment) append(b []byte) []byte {
	return appendNumber(appendNumber(append(b, seg.id...), seg.size), seg.chunkSize)
}

func (u *Upload) encode() []byte {
	b := appendDescription(nil, u.started, u.opts.ContentType, u.opts.Metadata)
	b = appendNumber(appendText(b, u.name), int64(u.opts.MaxIdle))
	var md5 int64
	if u.opts.MD5 {
		md5 = 1
	}
	return appendNumber(appendNumber(b, md5), int64(u.began))
}

func (s *Store) decodeUpload(blob string, value []byte) (*Upload, error) {
	d := decoder{rest: value}
	u := &Upload{store: s, blob: blob}
	u.started, u.opts.ContentType, u.opts.Metadata = d.description()
	u.name = d.text()
	u.opts.MaxIdle = time.Duration(d.number(math.MaxInt64))
	u.opts.MD5 = d.number(1) == 1
	if len(d.rest) > 0 {
		u.began = time.Duration(d.number(math.MaxInt64))
	}
	if err := d.finish("upload"); err != nil {
		return nil, err
	}
	return u, nil
}

func (p storedPart) encode() []byte {
	b := p.segment.append(append(appendTime(nil, p.ModTime), p.sum...))
	return appendText(appendNumber(b, int64(p.arrived)), p.Checksum)
}

func decodePart(key, value []byte) (storedPart, error) {
	d := decoder{rest: value}
	var p storedPart
	p.Number = int(binary.BigEndian.Uint16(key[len(key)-2:]))
	p.ModTime = d.time()
	p.sum = string(d.take(sumSize))
	p.segment = d.segment()
	if len(d.rest) > 0 {
		p.arrived = time.Duration(d.number(math.MaxInt64))
		p.Checksum = d.text()
	}
	p.Size, p.ETag = p.segment.size, etagOf(p.sum)
	return p, d.finish("part")
}

func appendNumber(b []byte, n int64) []byte { return binary.AppendUvarint(b, uint64(n)) }

func appendText(b []byte, text string) []byte {
	return append(appendNumber(b, int64(len(text))), text...)
}

func appendTime(b []byte, t time.Time) []byte {
	return appendNumber(binary.AppendVarint(b, t.Unix()), int64(t.Nanosecond()))
}

func appendDescription(b []byte, t time.Time, contentType string, metadata map[string]string) []byte {
	b = appendText(appendTime(b, t), contentType)
	b = appendNumber(b, int64(len(metadata)))
	if len(metadata) == 0 {
		return b
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		b = appendText(appendText(b, key), metadata[key])
	}
	return b
}

// A decoder takes fields off a value. After one that is wrong it returns zeros, and finish says so.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) need(ok bool) bool {
	if !ok {
		d.rest, d.bad = nil, true
	}
	return ok
}

func (d *decoder) take(n int64) []byte {
	if !d.need(n >= 0 && n <= int64(len(d.rest))) {
		return nil
	}
	field := d.rest[:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) number(limit int64) int64 {
	n, size := binary.Uvarint(d.rest)
	if !d.need(size > 0 && n <= uint64(limit)) {
		return 0
	}
	d.take(int64(size))
	return int64(n)
}

func (d *decoder) text() string { return string(d.take(d.number(math.MaxInt64))) }

func (d *decoder) time() time.Time {
	seconds, size := binary.Varint(d.rest)
	d.need(size > 0)
	d.take(int64(size))
	return time.Unix(seconds, d.number(int64(time.Second)-1)).UTC()
}

func (d *decoder) description() (t time.Time, contentType string, metadata map[string]string) {
	t = d.time()
	contentType = d.text()
	for range d.number(int64(len(d.rest))) {
		if metadata == nil {
			metadata = map[string]string{}
		}
		key := d.text()
		metadata[key] = d.text()
	}
	return t, contentType, metadata
}

func (d *decoder) segment() segment {
	seg := segment{id: string(d.take(segmentIDSize))}
	seg.size = d.number(math.MaxInt64)
	seg.chunkSize = d.number(untorn.MaxValueSize)
	d.need(seg.chunkSize > 0)
	return seg
}

func (d *decoder) finish(what string) error {
	if d.bad || len(d.rest) > 0 {
		return fmt.Errorf("the record of this %s was not written by package objects: %w", what, untorn.ErrCorrupt)
	}
	return nil
}
