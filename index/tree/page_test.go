package tree

import (
	"math"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
)

// The bound did not rise when pages gained summaries, since a full volume has no room for a higher one.
func TestPageEntryFitsItsOverhead(t *testing.T) {
	const (
		header = 4         // the lengths, less what a long shared prefix saves of the fence
		ref    = 3 + 8 + 7 // a size, a hash and one block; the bound counts further blocks with the bytes
	)
	longest := core.Summary{Version: core.LostVersion, Expires: math.MaxInt64}
	leaf := pageEntry{size: MaxLeafBytes, summary: longest, ref: strings.Repeat("r", ref)}
	page := pageEntry{kind: kindPage, depth: core.MaxKeyBytes, pathBlocks: maxPathBlocks, totals: Totals{MaxTotal, MaxTotal, MaxTotal}, summary: longest, ref: leaf.ref}
	leafBytes, pageBytes := header+len(leaf.appendValue(nil)), 1+header+len(page.appendValue(nil))
	inTopPage, inLowerPage := 1+2*leafBytes, 1+leafBytes+(2*pageBytes+MinPageEntries-2)/(MinPageEntries-1)
	if most := max(inTopPage, inLowerPage); most > 2*LeafOverheadBytes {
		t.Errorf("a leaf may add %d bytes, and the bound allows %d", most, 2*LeafOverheadBytes)
	}
}

func TestPageEntryFormat(t *testing.T) {
	const seedStamp = "\x03\x89\x80\x80\x00" + "\x07\x00\x00\x00\x00\x00\x00\x00"
	e := pageEntry{size: 17, summary: core.Summary{Version: 2, Expires: 7}, ref: "ref"}
	if got := string(e.appendValue(nil)); got != seedStamp+"\x00\x11ref" {
		t.Errorf("a page's entry is written as %q", got)
	}
}
