package nvmesaved

import (
	"encoding/binary"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"github.com/untorn-kv/untorn/nvmeid"
)

// AWS states torn-write prevention in bytes 640 to 647 of the namespace's page.
// nvme id-ns --vendor-specific dumps the page's end in rows of 16 bytes, and
// numbers them from wherever it starts:
//
//	nvme-cli     starts at byte   AWS's fields are          the last row has
//	2.0 to 2.6   392              the second half of 00f0   8 bytes
//	others       384              the first half of 0100    16 bytes
const earlyRow, usualRow, lastRow = "00f0", "0100", "0e70"

// dumpLine matches those rows. Its last group starts the column of text.
var dumpLine = regexp.MustCompile(`(?i)^(00f0|0100|0e70):((?: +[0-9a-f]{2}\b)+)( +[^0-9a-f ])?`)

// setRow records a match of dumpLine. A last row that was cut short says nothing
// by its length, so it is left out.
func (f *fields) setRow(match []string) error {
	row := strings.ToLower(match[1])
	b, _ := hex.DecodeString(strings.ReplaceAll(match[2], " ", "")) // the pattern allows only pairs of digits
	if row == lastRow && len(b) < 16 && match[3] == "" {
		return nil
	}
	return setOnce(f.rows, row, "row "+row+" of the vendor-specific bytes", string(b))
}

// tornWrite returns AWS's fields, if the dump shows which bytes they are.
func (f *fields) tornWrite() (nvmeid.TornWrite, bool) {
	half := func(row string, from int) []byte {
		if len(f.rows[row]) < from+8 {
			return nil
		}
		return []byte(f.rows[row][from : from+8])
	}
	blank := func(b []byte) bool { return b == nil || slices.Max(b) == 0 }
	early, usual := half(earlyRow, 8), half(usualRow, 0)

	// AWS leaves the bytes around its fields zero. So without the last row, a dump
	// is clear unless both places or neither hold something.
	var b []byte
	switch last := len(f.rows[lastRow]); {
	case last == 8, last == 0 && !blank(early) && usual != nil && blank(usual):
		b = early
	case last == 16, last == 0 && blank(early) && (early != nil || !blank(usual)):
		b = usual
	}
	if b == nil {
		return nvmeid.TornWrite{}, false
	}
	le := binary.LittleEndian
	return nvmeid.TornWrite{Unit: le.Uint16(b), Granularity: le.Uint16(b[2:]), Boundary: le.Uint32(b[4:])}, true
}
