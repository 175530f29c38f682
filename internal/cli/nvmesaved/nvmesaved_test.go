package nvmesaved

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/nvmeid"
)

// sample returns what nvme-cli 2.3 printed for a namespace of QEMU 7.2.
func sample(tb testing.TB, name string) string {
	tb.Helper()
	b, err := os.ReadFile("testdata/qemu-id-" + name)
	if err != nil {
		tb.Fatal(err)
	}
	return strings.ReplaceAll(string(b), "\r\n", "\n")
}

func facts(ctrl, ns string) (contract.Facts, error) {
	return Facts(File{"ctrl-file", []byte(ctrl)}, File{"ns-file", []byte(ns)})
}

var sampleDrive = contract.Drive{
	Controller: &nvmeid.Controller{VID: 0x1B36, SN: "off512", MN: "QEMU NVMe Ctrl", FR: "7.2.22", VWC: 7},
	Namespace: &nvmeid.Namespace{NSZE: 655360, NSFEAT: 0x14, LBAF: []nvmeid.Format{
		{LBADS: 9}, {MS: 8, LBADS: 9}, {MS: 16, LBADS: 9}, {MS: 64, LBADS: 9},
		{LBADS: 12}, {MS: 8, LBADS: 12}, {MS: 16, LBADS: 12}, {MS: 64, LBADS: 12},
	}},
	Missing: []string{"vs"},
}

func replacing(pattern, with string) func(string) string {
	return func(s string) string { return regexp.MustCompile(pattern).ReplaceAllString(s, with) }
}

func inUTF16(order binary.AppendByteOrder) func(string) string {
	return func(s string) string {
		var b []byte
		for _, unit := range utf16.Encode([]rune("\uFEFF" + s)) {
			b = order.AppendUint16(b, unit)
		}
		return string(b)
	}
}

var pastings = map[string]func(string) string{
	"as printed":      func(s string) string { return s },
	"prompts":         func(s string) string { return "root@db1:~{main}# nvme id-x /dev/nvme0n1\n" + s + "root@db1:~# " },
	"code fence":      func(s string) string { return "Here it is:\n\n```console\n" + s + "```\n" },
	"tight fence":     func(s string) string { return "```" + strings.TrimSpace(s) + "```" },
	"byte order mark": func(s string) string { return "\uFEFF" + s },
	"no last newline": strings.TrimSpace,
	"CRLF":            replacing(`\n`, "\r\n"),
	"CR":              replacing(`\n`, "\r"),
	"ssh -t twice":    replacing(`\n`, "\r\r\n"),
	"double spaced":   replacing(`\n`, "\n\n"),
	"indented":        replacing(`(?m)^`, "\t  "),
	"quoted in mail":  replacing(`(?m)^`, "> > "),
	"squeezed":        replacing(`[ \t]+`, " "),
	"no-break spaces": replacing(` `, "\u00A0"),
	"coloured":        replacing(`(vwc|flbas)`, "\x1b[01;31m\x1b[K$1\x1b[m"),
	"serial console":  replacing(`\n`, "\r\x00\n"),
	"pasted twice":    func(s string) string { return s + s },
	"UTF-16LE":        inUTF16(binary.LittleEndian),
	"UTF-16BE":        inUTF16(binary.BigEndian),
}

func TestPastedOutput(t *testing.T) {
	for _, form := range []string{".txt", "-human.txt", ".json"} {
		ctrl, ns := sample(t, "ctrl"+form), sample(t, "ns"+form)
		for name, paste := range pastings {
			for _, files := range [][2]string{{ctrl, ns}, {ctrl + ns, ctrl + ns}} {
				f, err := facts(paste(files[0]), paste(files[1]))
				if err != nil {
					t.Errorf("%s, %s: %v", form, name, err)
				} else if diff := cmp.Diff(sampleDrive, *f.Device.Drive); diff != "" {
					t.Errorf("%s, %s:\n%s", form, name, diff)
				}
			}
		}
	}
}

const (
	goodCtrl = "vid : 0x144d\nmn : A Drive\nvwc : 0x6\nawupf : 7\n"
	goodNS   = "nsfeat : 0x2\nnlbaf : 1\nflbas : 0\nnawupf : 0\nnabo : 0\nnabspf : 0\n" +
		"lbaf  0 : ms:0 lbads:9 rp:0 (in use)\nlbaf  1 : ms:0 lbads:12 rp:0\n"
)

func expect(t *testing.T, ctrl, ns, statuses string, phrases ...string) {
	t.Helper()
	f, err := facts(ctrl, ns)
	if err != nil {
		t.Fatal(err)
	}
	contracttest.Expect(t, contract.Judge(f, contract.Assumptions{}), statuses+" unknown unknown", phrases...)
}

func without(text string, starts ...string) string {
	return replacing(`(?m)^(`+strings.Join(starts, "|")+`) .*\n`, "")(text)
}

func TestMissingFieldIsUnknown(t *testing.T) {
	expect(t, goodCtrl, goodNS, "met met", "saved output cannot show")
	expect(t, without(goodCtrl, "vwc"), goodNS, "unknown met", "lacks vwc")
	expect(t, strings.Replace(goodCtrl, "0x6", "", 1), goodNS, "unknown met", "lacks vwc")
	expect(t, `{"vid":5197,"vwc":null,"awupf":7}`, goodNS, "unknown met", "lacks vwc")
	expect(t, without(goodCtrl, "vid", "mn"), goodNS, "unknown met", "emulated")
	expect(t, without(goodCtrl, "awupf"), goodNS, "met unknown", "lacks awupf")
	for _, field := range []string{"nsfeat", "nawupf", "nabo", "nabspf", "lbaf"} {
		expect(t, goodCtrl, without(goodNS, field), "met unknown", "lacks "+field)
	}
	expect(t, goodCtrl, without(goodNS, "lbaf  0"), "met unknown", "lacks lbaf")
	expect(t, goodCtrl, without(strings.Replace(goodNS, "(in use)", "", 1), "flbas"), "met unknown", "lacks flbas")
	expect(t, strings.Replace(goodCtrl, ": 7", ": 0", 1), without(goodNS, "lbaf  1"), "met not-met", "to see whether the drive has a format")

	// What the rest of the output settles is not needed.
	expect(t, goodCtrl, without(goodNS, "flbas"), "met met")
	expect(t, without(goodCtrl, "awupf"), strings.Replace(goodNS, "nawupf : 0", "nawupf : 7   <-- here", 1), "met met")
}

func TestOtherForms(t *testing.T) {
	drive := contracttest.Conforming().Device.Drive
	expect(t, string(contracttest.ControllerPage(*drive.Controller)), string(contracttest.NamespacePage(*drive.Namespace)), "met met")
	expect(t, `{"vid":"0x144d","vwc":"0","awupf":0}`,
		`{"nsfeat":0,"flbas":1,"lbafs":[{"Metadata Size":0,"Data Size":512},{"Metadata Size":0,"Data Size":4096}]}`, "met met")

	const aws = "vid : 0x1d0f\nvwc : 0\nawupf : 0\n"
	const dump = "vs[]:\n0100: 1f 00 07 00 1f 00 00 00 00 00 00 00 00 00 00 00 \"................\"\n"
	expect(t, aws, goodNS, "met unknown", "--vendor-specific")
	expect(t, aws, goodNS+dump, "met met", "16384 bytes")
	expect(t, goodNS+aws+dump, goodNS+aws+dump, "met unknown") // that dump is the controller's
}

// vendorDump prints a namespace's page as nvme does, from the given byte on.
func vendorDump(w nvmeid.TornWrite, from int) string {
	page := contracttest.NamespacePage(nvmeid.Namespace{AWS: w})[from:]
	dump := "vs[]:\n       0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f\n"
	for at := 0; at < len(page); at += 16 {
		row := page[at:min(at+16, len(page))]
		dump += fmt.Sprintf("%04x: %-47s \"%s\"\n", at, fmt.Sprintf("% x", row), strings.Repeat(".", len(row)))
	}
	return dump
}

func TestVendorBytesFromEitherStart(t *testing.T) {
	const aws = "vid : 0x1d0f\nvwc : 0\nawupf : 0\n"
	for _, from := range []int{384, 392} {
		dump := vendorDump(nvmeid.TornWrite{Unit: 31, Granularity: 7}, from)
		for name, paste := range pastings {
			t.Run(fmt.Sprint(from, name), func(t *testing.T) { expect(t, aws, paste(goodNS+dump), "met met", "16384 bytes") })
		}
		last := strings.Index(dump, "0e70:")
		expect(t, aws, goodNS+dump[:last], "met met")
		expect(t, aws, goodNS+dump[:last+5+8*3], "met met") // cut off after eight bytes of the last row
		expect(t, aws, goodNS+without(dump, "00f0:", "0100:"), "met unknown", "--vendor-specific")
		expect(t, aws, goodNS+vendorDump(nvmeid.TornWrite{}, from), "met not-met")
		if _, err := facts(aws, goodNS+dump+goodNS+vendorDump(nvmeid.TornWrite{}, from)); err == nil {
			t.Errorf("from byte %d: the dumps of two namespaces passed for one", from)
		}
	}
	// These could each come from either start.
	const early, usual = "00f0: 00 00 00 00 00 00 00 00 1f 00 00 00 00 00 00 00\n", "0100: 1f 00 00 00 00 00 00 00\n"
	expect(t, aws, goodNS+early+usual, "met unknown")
	expect(t, aws, goodNS+"0100: 00 00 00 00 00 00 00 00\n", "met unknown")
}

func TestControllerAlone(t *testing.T) {
	for _, c := range []struct{ text, statuses, phrase string }{
		{goodCtrl, "met unknown", "be met with 512-byte blocks and met with 4096-byte blocks, unless the namespace overrides it"},
		{sample(t, "ctrl.json"), "not-met unknown", "be not-met with 512-byte blocks and met with 4096-byte blocks"},
		{without(goodCtrl, "awupf"), "met unknown", "lacks awupf"},
		{goodCtrl + goodNS, "met met", "4096 bytes atomically"},
	} {
		f, err := FactsOfOne(File{Data: []byte(c.text)})
		if err != nil {
			t.Fatal(err)
		}
		contracttest.Expect(t, contract.Judge(f, contract.Assumptions{}), c.statuses+" unknown unknown", c.phrase)
	}
}

func TestBadOutput(t *testing.T) {
	drive := contracttest.Conforming().Device.Drive
	ctrlPage, nsPage := string(contracttest.ControllerPage(*drive.Controller)), string(contracttest.NamespacePage(*drive.Namespace))
	for _, c := range []struct{ ctrl, ns, want string }{
		{goodNS, goodCtrl, "ctrl-file as nvme id-ctrl output: it holds the output of nvme id-ns: are the two files swapped?"},
		{sample(t, "ns.json"), sample(t, "ctrl.json"), "swapped"},
		{sample(t, "ctrl-human.txt"), sample(t, "ctrl-human.txt"), "ns-file as nvme id-ns output: it holds the output of nvme id-ctrl"},
		{nsPage, ctrlPage, "swapped"},
		{"", goodNS, "empty"},
		{"identify controller: Permission denied\n", goodNS, "none of the fields"},
		{"Vendor ID:   8086\nVolatile Write Cache:   Not Present\nLBA Format #00: Data Size:   512  Metadata Size: 0\n", goodNS, "run: nvme id-ctrl DEVICE"},
		{`{"smartctl":{"version":[7,3]},"model_name":"A Drive"}`, goodNS, "run: nvme id-ctrl DEVICE"},
		{string(make([]byte, 4096)), nsPage, "all zeros"},
		{ctrlPage, string(make([]byte, 4096)), "all zeros"},
		{ctrlPage[:600], nsPage, "600 bytes, not 4096"},
		{ctrlPage, "\x01" + string(make([]byte, 4095)), "no valid block size"},
		{goodCtrl + "vwc : 0x7\n", goodNS, "line 5: vwc appears twice"},
		{`{"vwc":7,"vwc":0}`, goodNS, "vwc appears twice"},
		{"vwc : 0x\n", goodNS, `line 1: vwc is "0x"`},
		{"vwc : 256\n", goodNS, "of 8 bits"},
		{"\nawupf : -1\n", goodNS, "line 2: awupf"},
		{"awupf : 1 023\n", goodNS, "awupf"},
		{`{"vwc":0.5}`, goodNS, "vwc"},
		{sample(t, "ctrl.json")[:900], goodNS, "cut short"},
		{goodCtrl, `{"lbafs":3}`, "not a list"},
		{goodCtrl, strings.Replace(goodNS, "flbas : 0", "flbas : 1", 1), "format 0 is marked as in use"},
		{goodCtrl, goodNS + "nsze : 0\n", "not attached"},
		{goodCtrl, "lbaf 64 : ms:0 lbads:9 rp:0", "no format 64"},
		{goodCtrl, "LBA Format 0 : Metadata Size: 0 bytes - Data Size: 4097 bytes", "power of two"},
	} {
		if _, err := facts(c.ctrl, c.ns); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

// FuzzSaved checks that no input is judged met without the fields that say so,
// or gets a control character into a report.
func FuzzSaved(f *testing.F) {
	f.Add([]byte(goodCtrl + goodNS))
	f.Add([]byte(`{"vid":7439,"mn":"x","vwc":0,"awupf":0}{"nsfeat":0,"flbas":0,"lbafs":[{"ms":0,"ds":12}]}`))
	f.Add([]byte(goodCtrl + "nsfeat : 0\nLBA Format  0 : Metadata Size: 0 bytes - Data Size: 512 bytes (in use)\n0100: 1f 00 07 00 1f 00 00 00"))
	f.Add([]byte(inUTF16(binary.LittleEndian)(goodCtrl + goodNS)))
	f.Fuzz(func(t *testing.T, data []byte) {
		found, err := Facts(File{Data: data}, File{Data: data})
		if err != nil {
			return
		}
		r := contract.Judge(found, contract.Assumptions{})
		drive := found.Device.Drive
		if r.Clauses[0].Holds() && (drive.Controller.VWC&1 != 0 || slices.Contains(drive.Missing, "vwc")) {
			t.Errorf("cache is met for %+v", drive.Controller)
		}
		if r.Clauses[1].Holds() && (r.AtomicWriteBytes < 4096 || drive.Namespace.BlockBytes() == 0) {
			t.Errorf("atomic is met for %+v", drive.Namespace)
		}
		if text := r.Reasons() + strings.Join(r.Layers, ""); r.Met || strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("met is %v, with the text %q", r.Met, text)
		}
		if !bytes.Contains(data, []byte{0}) && data[0] < 0xFE {
			crlf := bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
			if again, err := Facts(File{Data: crlf}, File{Data: crlf}); err != nil || !cmp.Equal(found, again) {
				t.Errorf("with CRLF it reads differently: %v", err)
			}
		}
	})
}
