package tree

import (
	"errors"
	"slices"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// maxTopBytes is the largest top page that is itself the root. The caller keeps
// the root's reference in a superblock and may keep a spare copy of the blob,
// so it must stay small. A larger page is saved twice, behind a small root.
const maxTopBytes = 8 * core.BlockBytes

// topEntry describes the top page, whose totals nothing else records.
var topEntry = pageEntry{Span: core.Span{Lo: "", Hi: core.Beyond}, kind: kindPage}

// Copies are the references of two copies of one blob.
type Copies [2]string

// Read passes the first copy to try, and if that fails the second.
func (refs Copies) Read(try func(ref string) error) error {
	err := try(refs[0])
	if err == nil {
		return nil
	}
	secondErr := try(refs[1])
	if secondErr != nil && !errors.Is(err, core.ErrDamaged) {
		return err // the first may yet be read, so this is not damage
	}
	return secondErr
}

// decodeRoot returns the references in a root that is not itself the top page.
func decodeRoot(blob []byte) (refs []string, err error) {
	count := 2
	if blob[0] == core.TagTiers {
		count = 4
	}
	r := wire.NewReader(blob[1:])
	for range count - 1 {
		refs = append(refs, string(r.Field()))
	}
	refs = append(refs, string(r.Rest()))
	if slices.Contains(refs, "") {
		return nil, core.Malformed("the root lacks a reference")
	}
	return refs, nil
}

// readTop returns the entries of the top page, and the tiers' directory if there is
// one. It passes the references of any copies to found, before it reads them.
func readTop(l Loader, root []byte, s *scratch, found func(ref string) error) (entries []pageEntry, directory Copies, err error) {
	blob, err := l.Load(root, s.blob)
	if err != nil {
		return nil, directory, err
	}
	s.blob = blob
	if len(blob) == 0 || blob[0] != core.TagCopies && blob[0] != core.TagTiers {
		entries, err = decodePage(blob, topEntry, &s.builder.key)
		return entries, directory, err
	}
	refs, err := decodeRoot(blob)
	if err != nil {
		return nil, directory, err
	}
	for _, ref := range refs {
		if err := found(ref); err != nil {
			return nil, directory, err
		}
	}
	copy(directory[:], refs[2:])
	err = Copies(refs).Read(func(ref string) (err error) {
		top := topEntry
		top.ref = ref
		entries, err = readPage(l, top, s)
		return err
	})
	return entries, directory, err
}

// saveTop saves the top page and the directory, which has its tag or is empty. It returns
// their blobs with the root last.
func (v *saving) saveTop(directory []byte) (refs []string, err error) {
	if e := v.entries[0]; len(directory) == 0 && len(v.entries) == 1 && e.kind == kindLeaf && e.size == 0 {
		v.tree.pathBlocks.Store(0)
		return nil, nil
	}
	var top, tiers Copies
	top[0], err = v.page(v.entries)
	v.tree.topBytes.Store(int64(len(v.blob)))
	v.tree.pathBlocks.Store(longestPath(v.entries))
	if err != nil || len(directory) == 0 && len(v.blob) <= maxTopBytes {
		return top[:1], err
	}
	top[1], err = v.storeAgain()
	if err != nil {
		return nil, err
	}
	tag := byte(core.TagCopies)
	refs = top[:]
	if len(directory) > 0 {
		tiers[0], err = v.store(directory[0], directory[1:])
		if err == nil {
			tiers[1], err = v.storeAgain()
		}
		if err != nil {
			return nil, err
		}
		tag, refs = core.TagTiers, append(refs, tiers[:]...)
	}
	var body []byte
	for _, ref := range refs[:len(refs)-1] {
		body = wire.AppendField(body, core.View(ref))
	}
	root, err := v.store(tag, append(body, refs[len(refs)-1]...))
	return append(refs, root), err
}

// storeAgain saves a second copy of the blob that was stored last.
func (v *saving) storeAgain() (string, error) {
	save := v.w.Save
	if w, can := v.w.(apartSaver); can {
		save = w.SaveApart
	}
	ref, err := save(v.blob)
	return string(ref), err
}
