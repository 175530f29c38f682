package contract_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/nvmeid"
)

const allMet = contracttest.AllMet

var (
	expect = contracttest.Expect
	none   = contract.Assumptions{}
	both   = contract.Assumptions{ProtectedCache: true, AtomicWrites: true}
)

// drive returns a conforming namespace with the given block size, after change.
func drive(blockBytes int64, change func(*contract.Drive)) contract.Device {
	d := contracttest.Conforming().Device
	d.BlockBytes, d.WriteBack = blockBytes, true
	if blockBytes == 512 {
		d.Drive.Namespace.FLBAS = 0
	}
	if change != nil {
		change(d.Drive)
	}
	return d
}

func judge(d contract.Device, a contract.Assumptions) contract.Report {
	return contract.Judge(contract.Facts{Device: d}, a)
}

func cacheOff(d *contract.Drive) { d.Controller.VWC, d.CacheOn = 7, new(false) }

// The values are those of public "nvme id-ctrl" output.
func TestKnownDrives(t *testing.T) {
	for _, c := range []struct {
		nvmeid.Controller
		with512, with4K string // cache and atomic
	}{
		{nvmeid.Controller{MN: "Samsung PM1733", VWC: 0, AWUN: 65535}, "met not-met", "met met"},
		{nvmeid.Controller{MN: "Intel P4610", VWC: 0}, "met not-met", "met met"},
		{nvmeid.Controller{MN: "Samsung PM9A3", VWC: 6, AWUN: 1023, AWUPF: 7}, "met met", "met met"},
		{nvmeid.Controller{MN: "Samsung 970 EVO Plus", VWC: 1, AWUN: 1023}, "not-met not-met", "not-met met"},
		{nvmeid.Controller{MN: "Corsair MP600 PRO LPX", VWC: 7, AWUN: 255}, "not-met not-met", "not-met met"},
		{nvmeid.Controller{MN: "ORCL-VBOX-NVME-VER12", VWC: 0}, "unknown not-met", "unknown met"},
	} {
		for blockBytes, want := range map[int64]string{512: c.with512, 4096: c.with4K} {
			d := drive(blockBytes, func(d *contract.Drive) { d.Controller, d.CacheOn = &c.Controller, new(true) })
			r := judge(d, none)
			expect(t, r, want+" met met", c.MN)
			if unit := (int64(c.AWUPF) + 1) * blockBytes; r.AtomicWriteBytes != unit {
				t.Errorf("%s: the unit is %d, want %d", c.MN, r.AtomicWriteBytes, unit)
			}
			expect(t, contract.Judge(contract.Facts{Device: d, Saved: true}, none), want+" unknown unknown")
		}
	}
}

func TestCache(t *testing.T) {
	for name, c := range map[string]struct {
		change         func(*contract.Drive)
		status, phrase string
	}{
		"flush bits only": {func(d *contract.Drive) { d.Controller.VWC = 4 }, "met", "VWC 0x4"},
		"off":             {cacheOff, "met", "is off"},
		"on":              {func(d *contract.Drive) { d.Controller.VWC, d.CacheOn = 1, new(true) }, "not-met", "that is on"},
		"not this one's":  {func(d *contract.Drive) { d.Controller.VWC, d.CacheOn, d.Uncached = 1, new(true), true }, "met", "other namespaces"},
		"may not ask":     {func(d *contract.Drive) { d.Controller.VWC, d.CacheErr = 1, fs.ErrPermission }, "unknown", "run as root"},
		"refused":         {func(d *contract.Drive) { d.Controller.VWC, d.CacheErr = 1, nvmeid.StatusError(0x4002) }, "unknown", "0x4002"},
		"VMware by id":    {func(d *contract.Drive) { d.Controller.VID = 0x15AD }, "unknown", "emulated"},
		"QEMU as Intel":   {func(d *contract.Drive) { d.Controller.VID, d.Controller.MN = 0x8086, "QEMU NVMe Ctrl" }, "unknown", "emulated"},
		"Linux target":    {func(d *contract.Drive) { cacheOff(d); d.Controller.MN = "Linux" }, "unknown", "emulated"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, judge(drive(4096, c.change), none), c.status+" met met met", c.phrase) })
	}
}

func TestAtomic(t *testing.T) {
	own := func(nawupf, nabo, nabspf uint16) func(*contract.Drive) {
		return func(d *contract.Drive) {
			d.Controller.AWUPF = 15
			d.Namespace.NSFEAT, d.Namespace.NAWUPF, d.Namespace.NABO, d.Namespace.NABSPF = 2, nawupf, nabo, nabspf
		}
	}
	aws := func(vid uint16, w nvmeid.TornWrite) func(*contract.Drive) {
		return func(d *contract.Drive) { d.Controller.VID, d.Namespace.AWS = vid, w }
	}
	for name, c := range map[string]struct {
		change func(*contract.Drive)
		status string
		unit   int64
	}{
		"one block short":          {func(d *contract.Drive) { d.Controller.AWUPF = 6 }, "not-met", 3584},
		"the largest AWUPF":        {func(d *contract.Drive) { d.Controller.AWUPF = 65535 }, "met", 32 << 20},
		"units with power on":      {func(d *contract.Drive) { d.Controller.AWUN, d.Namespace.NAWUN, d.Namespace.NSFEAT = 63, 63, 2 }, "not-met", 512},
		"NAWUPF not marked valid":  {func(d *contract.Drive) { d.Namespace.NAWUPF, d.Namespace.NSFEAT = 7, 0xFD }, "not-met", 512},
		"NABSPF not marked valid":  {func(d *contract.Drive) { d.Controller.AWUPF, d.Namespace.NABSPF = 7, 8 }, "met", 4096},
		"NAWUPF decides":           {own(7, 0, 0), "met", 4096},
		"NAWUPF decides against":   {own(3, 0, 0), "not-met", 2048},
		"NAWUPF 0 defers":          {own(0, 0, 0), "met", 8192},
		"aligned boundaries":       {own(7, 8, 63), "met", 4096},
		"shifted boundaries":       {own(7, 4, 63), "not-met", 4096},
		"odd boundaries":           {own(7, 0, 11), "not-met", 4096},
		"boundaries under AWUPF":   {own(0, 0, 11), "not-met", 8192},
		"an offset of no boundary": {own(7, 4, 0), "met", 4096},
		"AWS":                      {aws(0x1D0F, nvmeid.TornWrite{Unit: 31, Granularity: 7, Boundary: 31}), "met", 16384},
		"AWS with no boundaries":   {aws(0x1D0F, nvmeid.TornWrite{Unit: 31}), "met", 16384},
		"AWS without it":           {aws(0x1D0F, nvmeid.TornWrite{}), "not-met", 512},
		"AWS too coarse":           {aws(0x1D0F, nvmeid.TornWrite{Unit: 31, Granularity: 31, Boundary: 31}), "not-met", 16384},
		"AWS odd boundaries":       {aws(0x1D0F, nvmeid.TornWrite{Unit: 31, Boundary: 35}), "not-met", 16384},
		"another vendor's bytes":   {aws(0x144D, nvmeid.TornWrite{Unit: 31, Granularity: 7, Boundary: 31}), "not-met", 512},
		"no such format":           {func(d *contract.Drive) { d.Namespace.FLBAS = 2 }, "unknown", 0},
		"the kernel disagrees":     {func(d *contract.Drive) { d.Namespace.FLBAS = 1 }, "unknown", 0},
		"no namespace page":        {func(d *contract.Drive) { d.Namespace, d.IdentifyErr = nil, nvmeid.ErrBadPage }, "unknown", 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := judge(drive(512, c.change), none)
			expect(t, r, "met "+c.status+" met met")
			if r.AtomicWriteBytes != c.unit {
				t.Errorf("the unit is %d, want %d", r.AtomicWriteBytes, c.unit)
			}
		})
	}
	d := drive(512, func(d *contract.Drive) { d.Controller.AWUPF = 7 })
	d.KernelAtomic = 512
	expect(t, judge(d, none), allMet, "4096 bytes atomically", "the kernel says 512 bytes")
}

func TestFormatRemedy(t *testing.T) {
	formats := func(f ...nvmeid.Format) func(*contract.Drive) {
		return func(d *contract.Drive) { d.Namespace.LBAF = f }
	}
	small, withMetadata, plain := nvmeid.Format{LBADS: 9}, nvmeid.Format{MS: 8, LBADS: 12}, nvmeid.Format{LBADS: 12}
	const statuses = "met not-met met met"
	expect(t, judge(drive(512, formats(small, withMetadata, plain)), none), statuses, "ERASES THE DRIVE", "nvme format /dev/nvme0n1 --lbaf=2")
	expect(t, judge(drive(512, formats(small, withMetadata)), none), statuses, "--lbaf=1")
	expect(t, judge(drive(512, formats(small)), none), statuses, "no format with 4 KiB blocks")
	expect(t, judge(drive(8192, formats(plain, nvmeid.Format{LBADS: 13})), none), "met not-met met not-met", "--lbaf=0")
}

func TestHealth(t *testing.T) {
	unread := func(err error) func(*contract.Drive) {
		return func(d *contract.Drive) { d.Health, d.HealthErr = nil, err }
	}
	for name, c := range map[string]struct {
		change         func(*contract.Drive)
		status, phrase string
	}{
		"backup failed":   {func(d *contract.Drive) { d.Health.CriticalWarning = 0x10 }, "not-met", "warning: sync mode is unsafe too"},
		"read-only":       {func(d *contract.Drive) { d.Health.CriticalWarning = 0x08 }, "not-met", "read-only"},
		"other warnings":  {func(d *contract.Drive) { d.Health.CriticalWarning, d.Health.UnsafeShutdowns = 0x07, 12 }, "met", "12 unsafe shutdowns"},
		"weak capacitor":  {func(d *contract.Drive) { d.OCP = &nvmeid.OCP{CapacitorHealth: 3} }, "met", "capacitor health 3%"},
		"not root":        {unread(fs.ErrPermission), "not-read", "warning: a failed power-loss backup in nvme0n1 would go unnoticed"},
		"no device node":  {unread(fs.ErrNotExist), "not-read", "visible under /dev"},
		"refused":         {unread(nvmeid.StatusError(6)), "unknown", "NVMe status 0x6"},
		"a page of zeros": {unread(nvmeid.ErrBadPage), "unknown", "not a valid page"},
		"zeros from EBS": {func(d *contract.Drive) {
			unread(nvmeid.ErrBadPage)(d)
			d.Controller.VID, d.Controller.MN = nvmeid.VendorAWS, "Amazon Elastic Block Store"
		}, "met", "keeps no SMART log"},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, judge(drive(4096, c.change), none), "met met "+c.status+" met", c.phrase)
			expect(t, judge(drive(4096, c.change), both), "assumed assumed "+c.status+" met", c.phrase)
		})
	}
}

func TestUnknownIsNo(t *testing.T) {
	expect(t, contract.Judge(contract.Facts{}, none), "unknown unknown not-read unknown")
	expect(t, contract.Judge(contract.Facts{File: &contract.File{}}, both), "assumed assumed not-read unknown")
	expect(t, judge(contract.Device{Name: "md0", Kind: contract.Mapping}, none), "unknown unknown met met")
	expect(t, judge(contract.Device{Name: "nvme0n1", Kind: contract.NVMe}, none), "unknown unknown met met")
	for _, err := range []error{fs.ErrPermission, nvmeid.StatusError(0x4002), nvmeid.ErrBadPage, errors.New("timed out")} {
		d := drive(4096, func(d *contract.Drive) { d.Controller, d.Namespace, d.IdentifyErr = nil, nil, err })
		expect(t, judge(d, none), "unknown unknown met met", err.Error())
	}
}

func TestAssumptions(t *testing.T) {
	d := drive(512, func(d *contract.Drive) { d.Controller.VWC, d.CacheOn = 1, new(true) })
	expect(t, judge(d, contract.Assumptions{ProtectedCache: true}), "assumed not-met met met", "otherwise not-met, as nvme0n1 has a volatile")
	expect(t, judge(d, contract.Assumptions{AtomicWrites: true}), "not-met assumed met met")
	expect(t, judge(d, both), "assumed assumed met met")
}

func TestNeedsDSync(t *testing.T) {
	for name, c := range map[string]struct {
		facts contract.Facts
		a     contract.Assumptions
		want  bool
	}{
		"raw, no cache":  {contract.Facts{Device: drive(4096, nil)}, none, false},
		"raw, cache off": {contract.Facts{Device: mapping(0, drive(4096, nil), drive(4096, cacheOff))}, none, true},
		"file":           {onFile(nil), none, true},
		"file, assumed":  {onFile(nil), both, true},
		"raw, assumed":   {contract.Facts{Device: drive(4096, cacheOff)}, both, false},
		"atomic assumed": {onFile(nil), contract.Assumptions{AtomicWrites: true}, true},
		"not met":        {contracttest.Volatile(), none, false},
	} {
		if got := contract.Judge(c.facts, c.a).NeedsDSync; got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestReasons(t *testing.T) {
	for _, c := range []struct {
		facts contract.Facts
		a     contract.Assumptions
		want  string
	}{
		{contracttest.Conforming(), none, "cache met; atomic met; health met; direct met"},
		{contracttest.Volatile(), both, "cache assumed; atomic assumed; health met; direct met"},
		{contracttest.BackupFailed(), contract.Assumptions{AtomicWrites: true}, "atomic assumed; health not-met: " +
			"nvme0n1 reports that its power-loss backup has failed (remedy: back up the volume now, and replace the drive)"},
	} {
		if got := contract.Judge(c.facts, c.a).Reasons(); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestJSON(t *testing.T) {
	b, err := json.Marshal(judge(drive(512, nil), none))
	for _, want := range []string{
		`{"met":false,"mode":"sync","atomic_write_bytes":512,`, `{"id":"atomic","status":"not-met","evidence":"`, `"remedy":"pass --assume atomic`,
		`"not_durable":[],"warnings":[]`,
	} {
		if err != nil || !strings.Contains(string(b), want) {
			t.Errorf("%s (%v) lacks %s", b, err, want)
		}
	}
}
