package contract_test

import (
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
)

func TestOnlyWritesKnownNotToBeDurableAreRefused(t *testing.T) {
	type device = contract.Device
	raw := func(d device) contract.Facts { return contract.Facts{Device: d} }
	mounted := func(option string, d device) contract.Facts {
		f := onFile(func(f *contract.File) { f.Options = []string{"rw", option} })
		f.Device = d
		return f
	}
	through := func(d device) device {
		d.WriteBack = false
		return d
	}
	loop := func(kind contract.DeviceKind, behind contract.Facts) device {
		d := layer(kind, behind.Device)
		d.Backing, d.ReportsCache = behind.File, true
		return d
	}
	var (
		cached, uncached = contracttest.Volatile().Device, contracttest.Conforming().Device
		virtio, memory   = layer(contract.Opaque), layer(contract.Memory)
		unread           = unasked(4096, func(k *contract.KernelWord) { k.WriteThrough, k.NoFUA = false, false })
		failedWithCache  = contracttest.Volatile()
		image            = through(loop(contract.Indirect, mounted("barrier", cached)))
	)
	failedWithCache.Device.Drive.Health.CriticalWarning = 0x10
	image.ReadOnly = true
	for name, c := range map[string]struct {
		facts  contract.Facts
		reason string // empty if writes are taken
	}{
		"nothing known":                 {contract.Facts{}, ""},
		"a cloud disk with a cache":     {mounted("barrier", virtio), ""},
		"a cloud disk without":          {mounted("barrier", through(virtio)), ""},
		"a consumer drive":              {mounted("barrier", cached), ""},
		"nobarrier, cache on":           {mounted("nobarrier", cached), "nobarrier"},
		"nobarrier, cloud disk":         {mounted("barrier=0", mapping(0, virtio)), "barrier=0"},
		"nobarrier, not root":           {mounted("nobarrier", unread), "nobarrier"},
		"nobarrier, thin":               {mounted("nobarrier", layer(contract.Indirect, uncached)), "nobarrier"},
		"nobarrier behind a loop":       {raw(loop(contract.Opaque, mounted("nobarrier", cached))), "nobarrier"},
		"nobarrier, no cache":           {mounted("nobarrier", uncached), ""},
		"nobarrier, array of uncached":  {mounted("nobarrier", layer(contract.Opaque, uncached, uncached)), ""},
		"nobarrier, cache off":          {mounted("nobarrier", drive(4096, cacheOff)), ""},
		"nobarrier, device unseen":      {mounted("nobarrier", device{}), ""},
		"nobarrier, a loop in memory":   {mounted("nobarrier", loop(contract.Indirect, raw(memory))), ""},
		"write through, cache on":       {raw(through(cached)), "write through"},
		"write through above it":        {raw(through(mapping(0, uncached, virtio))), "write through"},
		"write through, not root":       {raw(through(unread)), "write through"},
		"write through, buffered loop":  {raw(through(loop(contract.Indirect, mounted("barrier", uncached)))), "write through"},
		"write through, direct loop":    {raw(through(loop(contract.Opaque, mounted("barrier", uncached)))), ""},
		"write through, cache off":      {raw(through(drive(4096, cacheOff))), ""},
		"a snapshot of a read-only one": {raw(layer(contract.Indirect, image, cached)), ""},
		"failed backup":                 {contracttest.BackupFailed(), "replace the drive"},
		"failed backup under crypt":     {raw(layer(contract.Opaque, contracttest.BackupFailed().Device)), "replace the drive"},
		"failed backup, flushed":        {failedWithCache, ""},
		"tmpfs":                         {raw(memory), ""},
		"a volatile overlay":            {mounted("volatile", device{}), ""},
	} {
		got := strings.Join(contract.Judge(c.facts, contract.Assumptions{AtomicWrites: true}).NotDurable, "; ")
		if (got == "") != (c.reason == "") || !strings.Contains(got, c.reason) {
			t.Errorf("%s: got %q, want %q", name, got, c.reason)
		}
		if got := contract.Judge(c.facts, contract.Assumptions{ProtectedCache: true}).NotDurable; len(got) > 0 {
			t.Errorf("%s, with the cache assumed: %q", name, got)
		}
	}
}
