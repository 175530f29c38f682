package contract_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/nvmeid"
)

// unasked returns a local namespace with no cache, as a user who may not ask it
// sees it, after change.
func unasked(blockBytes int64, change func(*contract.KernelWord)) contract.Device {
	d := drive(blockBytes, func(d *contract.Drive) {
		*d = contract.Drive{IdentifyErr: fs.ErrPermission, HealthErr: fs.ErrPermission, Kernel: &contract.KernelWord{
			Transport: "pcie", VID: 0x144D, Model: "Test Drive", WriteThrough: true, NoFUA: true, BlockBytes: blockBytes,
		}}
		if change != nil {
			change(d.Kernel)
		}
	})
	d.WriteBack, d.ReportsCache = !d.Drive.Kernel.WriteThrough, !d.Drive.Kernel.NoFUA
	return d
}

func TestKernelsWordStandsInForIdentify(t *testing.T) {
	type word = contract.KernelWord
	for name, c := range map[string]struct {
		blockBytes       int64
		change           func(*word)
		statuses, phrase string
	}{
		"no cache":           {4096, nil, "met met", "no volatile write cache, on the kernel's word"},
		"a cache":            {4096, func(k *word) { k.WriteThrough, k.NoFUA = false, false }, "unknown met", "run as root"},
		"root hid the cache": {4096, func(k *word) { k.NoFUA = false }, "unknown met", "sync mode is unsafe too"},
		"write back":         {4096, func(k *word) { k.WriteThrough = false }, "unknown met", "does not rule out"},
		"a fabric":           {4096, func(k *word) { k.Transport = "tcp" }, "unknown unknown", `not for "tcp"`},
		"emulated, by id":    {4096, func(k *word) { k.VID = 0x80EE }, "unknown met", "emulated"},
		"emulated, by model": {4096, func(k *word) { k.Model = "VMware Virtual NVMe Disk" }, "unknown met", "emulated"},
		"no vendor":          {4096, func(k *word) { k.VID = 0 }, "unknown met", "lacks the vendor"},
		"no model":           {4096, func(k *word) { k.Model = "" }, "unknown met", "lacks the vendor"},
		"nothing read":       {4096, func(k *word) { *k = word{} }, "unknown unknown", "permission denied"},
		"paths disagree":     {4096, func(k *word) { k.BlockBytes = 512 }, "met unknown", "does not promise"},
		"small blocks":       {512, nil, "met unknown", "--assume atomic"},
		"too small a unit":   {512, func(k *word) { k.AtomicBytes = 2048 }, "met unknown", "does not promise"},
		"a unit of 4 KiB":    {512, func(k *word) { k.AtomicBytes = 4096 }, "met met", "4096 bytes atomically, on the kernel's word"},
		"aligned boundaries": {512, func(k *word) { k.AtomicBytes, k.BoundaryBytes = 4096, 8192 }, "met met", "atomic_write_unit_max_bytes"},
		"odd boundaries":     {512, func(k *word) { k.AtomicBytes, k.BoundaryBytes = 4096, 6144 }, "met unknown", "does not promise"},
	} {
		t.Run(name, func(t *testing.T) {
			d := unasked(c.blockBytes, c.change)
			expect(t, judge(d, none), c.statuses+" not-read met", c.phrase, "would go unnoticed")
			expect(t, judge(mapping(0, unasked(4096, nil), d), none), c.statuses+" not-read met")
		})
	}
}

func TestIdentifyOutranksTheKernelsWord(t *testing.T) {
	d := drive(512, func(d *contract.Drive) { d.Controller.VWC, d.CacheOn = 1, new(true) })
	d.Drive.Kernel = unasked(512, func(k *contract.KernelWord) { k.AtomicBytes = 4096 }).Drive.Kernel
	expect(t, judge(d, none), "not-met not-met met met")

	d = unasked(4096, nil)
	d.Drive.IdentifyErr = nvmeid.ErrBadPage
	expect(t, judge(d, none), "unknown unknown not-read met")
}

func TestUnseenOffsetsNeedWholeBlocks(t *testing.T) {
	small := unasked(512, func(k *contract.KernelWord) { k.AtomicBytes = 4096 })
	volume := layer(contract.Mapping, unasked(4096, nil))
	volume.OffsetsUnseen, volume.BlockBytes = true, 4096
	expect(t, judge(volume, none), "met met not-read met")
	volume.Members = append(volume.Members, mapping(0, small))
	expect(t, judge(volume, none), "met unknown not-read met", "may cut 4 KiB blocks")
}

func TestFirstRemedyErasesNothing(t *testing.T) {
	cached := drive(512, func(d *contract.Drive) { d.Controller.VWC, d.CacheOn = 1, new(true) })
	failed := drive(512, func(d *contract.Drive) { d.Health.CriticalWarning = 0x10 })
	for name, c := range map[string]struct {
		report  contract.Report
		offered bool
	}{
		"small blocks":    {judge(drive(512, nil), none), true},
		"saved output":    {contract.Judge(contract.Facts{Device: drive(512, nil), Saved: true}, none), true},
		"misaligned":      {judge(mapping(512, drive(4096, nil)), none), true},
		"cache assumed":   {judge(cached, contract.Assumptions{ProtectedCache: true}), true},
		"cache fails too": {judge(cached, none), false},
		"health too":      {judge(failed, none), false},
	} {
		remedy := c.report.Clauses[1].Remedy
		offered := strings.HasPrefix(remedy, "pass --assume atomic") && strings.Contains(remedy, "tear a block in flight")
		if offered != c.offered || c.report.Met {
			t.Errorf("%s: met is %v, and the remedy is %q", name, c.report.Met, remedy)
		}
	}
}
