package index

import (
	"encoding/binary"
	"errors"
)

// maxTopBytes is the largest top page that is itself the root. The caller keeps
// the root's reference in a superblock and may keep a spare copy of the blob,
// so it must stay small. A larger page is saved twice, behind a small root.
const maxTopBytes = 8 * blockBytes

// topEntry describes the top page, whose totals nothing else records.
var topEntry = pageEntry{span: span{"", beyond}, kind: kindPage}

// readTop returns the entries of the top page. It passes the references of any
// copies to found, before it reads them.
func readTop(l Loader, root []byte, s *scratch, found func(ref string) error) ([]pageEntry, error) {
	blob, err := l.Load(root, s.blob)
	if err != nil {
		return nil, err
	}
	if s.blob = blob; len(blob) == 0 || blob[0] != tagCopies {
		return decodePage(blob, topEntry, &s.builder.key)
	}
	size, n := binary.Uvarint(blob[1:])
	if n <= 0 || size == 0 || size >= uint64(len(blob)-1-n) {
		return nil, malformed("the root does not hold two references")
	}
	refs := blob[1+n:]
	first, second := topEntry, topEntry
	first.ref, second.ref = string(refs[:size]), string(refs[size:])
	for _, ref := range []string{first.ref, second.ref} {
		if err := found(ref); err != nil {
			return nil, err
		}
	}
	entries, err := readPage(l, first, s)
	if err == nil {
		return entries, nil
	}
	entries, secondErr := readPage(l, second, s)
	if secondErr != nil && !errors.Is(err, ErrDamaged) {
		return nil, err // the first may yet be read, so this is not damage
	}
	return entries, secondErr
}

// saveTop saves the top page, and returns its blobs with the root last.
func (v *saving) saveTop() (refs []string, err error) {
	if e := v.entries[0]; len(v.entries) == 1 && e.kind == kindLeaf && e.size == 0 {
		return nil, nil
	}
	first, err := v.page(v.entries)
	if err != nil || len(v.blob) <= maxTopBytes {
		return []string{first}, err
	}
	second, err := v.page(v.entries)
	if err != nil {
		return nil, err
	}
	root, err := v.store(tagCopies, append(binary.AppendUvarint(nil, uint64(len(first))), first+second...))
	return []string{first, second, root}, err
}
