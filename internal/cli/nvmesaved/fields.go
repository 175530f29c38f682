package nvmesaved

import (
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/untorn-kv/untorn/nvmeid"
)

const maxFormats = 64

// The fields that bear on the contract, with their widths in bits; 0 is text.
var (
	controllerFields = map[string]int{"vid": 16, "sn": 0, "mn": 0, "fr": 0, "vwc": 8, "awun": 16, "awupf": 16}
	namespaceFields  = map[string]int{
		"nsze": 64, "nsfeat": 8, "nlbaf": 8, "flbas": 8,
		"nawun": 16, "nawupf": 16, "nabsn": 16, "nabo": 16, "nabspf": 16,
	}
)

// fields collects what text or JSON states.
type fields struct {
	numbers map[string]uint64
	texts   map[string]string
	formats map[int]nvmeid.Format
	inUse   map[string]int    // at most one entry: the format that is marked so
	rows    map[string]string // bytes of the vendor-specific dump, by row
}

func newFields() *fields {
	return &fields{
		numbers: map[string]uint64{}, texts: map[string]string{},
		formats: map[int]nvmeid.Format{}, inUse: map[string]int{}, rows: map[string]string{},
	}
}

// setOnce refuses a second, different value: the file then mixes two drives, and
// either choice could be the wrong yes.
func setOnce[K, V comparable](m map[K]V, key K, name string, v V) error {
	if old, ok := m[key]; ok && old != v {
		return fmt.Errorf("%s appears twice with different values; give the output for one drive and one namespace", name)
	}
	m[key] = v
	return nil
}

// set records a field, or ignores it if it is not one of ours.
func (f *fields) set(name, value string) error {
	width, ok := controllerFields[name]
	if !ok {
		width, ok = namespaceFields[name]
	}
	value = strings.TrimSpace(value)
	switch {
	case !ok || value == "":
		return nil
	case width == 0:
		return setOnce(f.texts, name, name, value)
	}
	n, err := parseNumber(name, value, width)
	if err != nil {
		return err
	}
	return setOnce(f.numbers, name, name, n)
}

// parseNumber reads decimal or 0x-prefixed hexadecimal. A remark may follow, but
// not one that could be more digits.
func parseNumber(name, value string, width int) (uint64, error) {
	words := strings.Fields(strings.ToLower(value))
	if len(words) == 1 || len(words) > 1 && (words[1][0] < '0' || words[1][0] > '9') {
		digits, hex := strings.CutPrefix(words[0], "0x")
		base := 10
		if hex {
			base = 16
		}
		if n, err := strconv.ParseUint(digits, base, width); err == nil {
			return n, nil
		}
	}
	return 0, fmt.Errorf("%s is %.40q, which is not a whole number of %d bits; give the output as nvme printed it", name, value, width)
}

// setFormat records an LBA format. Its size is in bytes if inBytes, and else a
// power of two.
func (f *fields) setFormat(index int, metadata, size string, inBytes, inUse bool) error {
	name := fmt.Sprint("format ", index)
	if index >= maxFormats {
		return fmt.Errorf("there is no %s: the limit is %d", name, maxFormats)
	}
	ms, err := parseNumber("the metadata size of "+name, metadata, 16)
	if err != nil {
		return err
	}
	width := 8
	if inBytes {
		width = 32
	}
	lbads, err := parseNumber("the block size of "+name, size, width)
	if err != nil {
		return err
	}
	if inBytes {
		if bits.OnesCount64(lbads) != 1 {
			return fmt.Errorf("the block size of %s is %d, which is not a power of two", name, lbads)
		}
		lbads = uint64(bits.TrailingZeros64(lbads))
	}
	if inUse {
		if err := setOnce(f.inUse, "", "the format in use", index); err != nil {
			return err
		}
	}
	return setOnce(f.formats, index, name, nvmeid.Format{MS: uint16(ms), LBADS: uint8(lbads)})
}

func (f *fields) has(name string) bool {
	_, number := f.numbers[name]
	return number || f.texts[name] != ""
}

func (f *fields) lacks(wanted map[string]int) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), f.has)
}

func (f *fields) pages() (p pages, err error) {
	if p.controllerLacks = f.lacks(controllerFields); len(p.controllerLacks) < len(controllerFields) {
		n := f.numbers
		p.controller = &nvmeid.Controller{
			VID: uint16(n["vid"]), SN: f.texts["sn"], MN: f.texts["mn"], FR: f.texts["fr"],
			VWC: uint8(n["vwc"]), AWUN: uint16(n["awun"]), AWUPF: uint16(n["awupf"]),
		}
	}
	if len(f.lacks(namespaceFields)) < len(namespaceFields) || len(f.formats) > 0 {
		p.namespace, p.namespaceLacks, err = f.namespace()
	}
	if err == nil && p.controller == nil && p.namespace == nil {
		err = errors.New(`it has none of the fields that nvme prints, such as "vwc : 0x6" or "flbas : 0", each on a line of its own; ` +
			"only the output of nvme-cli is read, not that of SPDK, smartctl or another tool, so run: " +
			"nvme id-ctrl DEVICE; nvme id-ns DEVICE --vendor-specific")
	}
	return p, err
}

func (f *fields) namespace() (*nvmeid.Namespace, []string, error) {
	marked, isMarked := f.inUse[""]
	n := f.numbers
	if isMarked && !f.has("flbas") {
		n["flbas"] = uint64(marked&0x0F | marked&0x30<<1)
	}
	ns := &nvmeid.Namespace{
		NSZE: n["nsze"], NSFEAT: uint8(n["nsfeat"]), FLBAS: uint8(n["flbas"]),
		NAWUN: uint16(n["nawun"]), NAWUPF: uint16(n["nawupf"]),
		NABSN: uint16(n["nabsn"]), NABO: uint16(n["nabo"]), NABSPF: uint16(n["nabspf"]),
	}
	for i, format := range f.formats {
		ns.LBAF = append(ns.LBAF, make([]nvmeid.Format, max(0, i+1-len(ns.LBAF)))...)
		ns.LBAF[i] = format
	}
	switch {
	case f.has("nsze") && ns.NSZE == 0:
		return nil, nil, errors.New("its size (nsze) is zero, as for a namespace that is not attached")
	case isMarked && marked != ns.FormatIndex():
		return nil, nil, fmt.Errorf("flbas selects format %d, but format %d is marked as in use", ns.FormatIndex(), marked)
	}

	lacks := f.lacks(namespaceFields)
	if _, ok := f.formats[ns.FormatIndex()]; !ok && f.has("flbas") {
		lacks = append(lacks, "lbaf")
	}
	if f.has("nlbaf") && uint64(len(f.formats)) <= n["nlbaf"] {
		lacks = append(lacks, "nlbaf") // the list that it counts is incomplete
	}
	aws, ok := f.tornWrite()
	if !ok {
		return ns, append(lacks, "vs"), nil
	}
	ns.AWS = aws
	return ns, lacks, nil
}
