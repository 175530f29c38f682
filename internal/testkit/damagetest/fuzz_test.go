package damagetest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

var fuzzedKinds = []string{label, copyOfSuper, confirmed, unconfirmed, sharedValue, wholeValue, leaf, innerPage, root, mapSheet, mapDirectory}

// FuzzOpen uses a volume after edits of five bytes each: a kind of part, which of
// them, an offset in it, and the bits to invert. With forge, the checksums are
// then made right all the way up, so that the edits reach the decoders.
func FuzzOpen(f *testing.F) {
	crashed, closed := standard(f)
	parts := map[*volume][]part{crashed: crashed.parts(f), closed: closed.parts(f)}
	for kind := range byte(len(fuzzedKinds)) {
		f.Add([]byte{kind, 0, 2, 0, 1}, kind%2 == 0, true)
		f.Add([]byte{kind, 1, 74, 0, 4}, true, kind%2 == 0)
	}
	f.Fuzz(func(t *testing.T, edits []byte, crash, forge bool) {
		v := map[bool]*volume{true: crashed, false: closed}[crash]
		disk, journalHit := v.image.disk(t), false
		for ; len(edits) >= 5; edits = edits[5:] {
			if some := ofKind(parts[v], fuzzedKinds[int(edits[0])%len(fuzzedKinds)]); len(some) > 0 {
				p := some[int(edits[1])%len(some)]
				offset := p.offset(int64(binary.LittleEndian.Uint16(edits[2:])) % p.size)
				disk.Poke(offset, []byte{disk.Peek(offset, 1)[0] ^ edits[4]})
				journalHit = journalHit || crash && (p.kind == unconfirmed || p.key == tailKey)
			}
		}
		if forge {
			reseal(disk, parts[v])
		}
		// Forged bytes are as good as true ones, and a bad tail passes for a torn one.
		if forge || journalHit {
			v = nil
		}
		exercise(t, disk, v)
	})
}

// reseal puts each changed blob's hash in place of its old one, and sets every CRC.
func reseal(disk *simdisk.Disk, parts []part) {
	le := binary.LittleEndian
	renamed := map[uint64]uint64{}
	for _, p := range ofKind(parts, leaf, innerPage, root, spareRoot, mapSheet, mapDirectory, confirmed, unconfirmed, copyOfSuper) {
		data := p.read(disk)
		for old, now := range renamed {
			data = bytes.ReplaceAll(data, le.AppendUint64(nil, old), le.AppendUint64(nil, now))
		}
		switch hash := datazone.Hash(data); {
		case p.kind == copyOfSuper:
			superblock.Seal(data)
		case p.kind == confirmed || p.kind == unconfirmed:
			le.PutUint32(data, crc32.Checksum(data[4:], crc32.MakeTable(crc32.Castagnoli)))
		case hash != p.hash:
			renamed[p.hash] = hash
		}
		p.write(disk, data)
	}
}

// failed says whether err is one of the errors that damage may cause. Any other ends the test.
func failed(tb testing.TB, err error) bool {
	tb.Helper()
	if !slices.ContainsFunc([]error{untorn.ErrCorrupt, untorn.ErrNotFormatted, untorn.ErrVersion, untorn.ErrFailed, untorn.ErrFull},
		func(kind error) bool { return errors.Is(err, kind) }) {
		must(tb, err)
	}
	return err != nil
}

// exercise does all that a user could. v, unless nil, has the right answers.
func exercise(t *testing.T, disk *simdisk.Disk, v *volume) {
	if _, _, err := salvage(t, disk); !failed(t, err) && v != nil {
		v.checkSalvage(t, disk, anything)
	}
	for _, opts := range []untorn.Options{{ReadOnly: true, IndexBytes: 1}, {}, {}} {
		e, err := tryOpen(t, disk, opts)
		if failed(t, err) {
			return
		}
		if v != nil {
			v.checkVerify(t, e, v.checkReads(t, e, anything))
		} else {
			readBlindly(t, e)
		}
		if !opts.ReadOnly {
			writeBlindly(t, e)
			v = nil
		}
		failed(t, e.Close())
	}
}

func readBlindly(t *testing.T, e *untorn.Engine) {
	for _, opts := range []untorn.ListOptions{{}, {Reverse: true, Delimiter: []byte("/")}} {
		n := 0
		for entry, err := range e.List(opts) {
			n++
			if !failed(t, err) && !entry.IsPrefix && n%16 == 0 {
				_, err = e.Get(entry.Key)
				failed(t, err)
			}
		}
	}
	_, err := e.Verify(t.Context(), untorn.VerifyOptions{})
	failed(t, err)
}

func writeBlindly(t *testing.T, e *untorn.Engine) {
	failed(t, e.DeleteRange([]byte(long(1, 5)), []byte(long(2, 5))))
	failed(t, e.Delete([]byte(whole(3))))
	for _, key := range []string{"a", long(0, 7), long(3, 16), small(0), small(399), whole(1)} {
		if !failed(t, e.Put([]byte(key), []byte(key))) {
			if got, err := e.Get([]byte(key)); !failed(t, err) && string(got) != key {
				t.Fatalf("%.20q has %.20q after its put", key, got)
			}
		}
	}
	failed(t, e.Backup(t.Context(), io.Discard))
}
