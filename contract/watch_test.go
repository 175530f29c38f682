package contract

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/nvmeid"
)

// TestWatcherTellsSilenceFromNo follows a drive with 512-byte blocks, whose atomic
// unit only Identify shows, through a series of checks.
func TestWatcherTellsSilenceFromNo(t *testing.T) {
	type step []func(*Drive)
	var (
		notRoot = func(d *Drive) {
			*d = Drive{Kernel: d.Kernel, IdentifyErr: fs.ErrPermission, HealthErr: fs.ErrPermission}
		}
		cacheOff = func(d *Drive) {
			d.Controller.VWC, d.CacheOn, d.Kernel.WriteThrough, d.Kernel.NoFUA = 1, new(false), false, false
		}
		cacheOn  = func(d *Drive) { cacheOff(d); d.CacheOn = new(true) }
		failed   = func(d *Drive) { d.Health.CriticalWarning = 0x10 }
		silent   = func(d *Drive) { d.Health, d.HealthErr = nil, nvmeid.StatusError(6) }
		firmware = func(d *Drive) { d.Kernel.Firmware = "2.0" }
		// The kernel overlooks these boundaries, since NAWUPF is 0.
		oddBounds = func(d *Drive) { d.Namespace.NSFEAT, d.Namespace.NABSPF, d.Kernel.AtomicBytes = 2, 11, 4096 }
	)
	for name, c := range map[string]struct {
		steps []step
		want  string
	}{
		"root given up":            {[]step{{}, {notRoot}, {notRoot}}, "yes yes yes"},
		"then new firmware":        {[]step{{}, {notRoot}, {notRoot, firmware}}, "yes yes error"},
		"a cache that is only off": {[]step{{cacheOff}, {cacheOff, notRoot}, {cacheOff, notRoot}, {cacheOff}}, "yes error error yes"},
		"a cache that is on":       {[]step{{cacheOn}, {cacheOn, notRoot}}, "no no"},
		"a failed backup stays":    {[]step{{}, {failed}, {notRoot}, {notRoot}}, "yes no no no"},
		"Identify's no stays":      {[]step{{oddBounds}, {oddBounds, notRoot}}, "no no"},
		"a silent drive":           {[]step{{}, {silent}, {notRoot}, {}}, "yes error error yes"},
		"a no amid silence":        {[]step{{cacheOff}, {cacheOn, silent}}, "yes no"},
	} {
		var w Watcher
		var got []string
		for _, changes := range c.steps {
			d := &Drive{
				Controller: &nvmeid.Controller{VID: 0x144D, MN: "Test Drive", AWUPF: 7},
				Namespace:  &nvmeid.Namespace{LBAF: []nvmeid.Format{{LBADS: 9}}},
				Health:     &nvmeid.Health{},
				Kernel:     &KernelWord{Transport: "pcie", VID: 0x144D, Model: "Test Drive", WriteThrough: true, NoFUA: true, BlockBytes: 512},
			}
			for _, change := range changes {
				change(d)
			}
			facts := Facts{Device: Device{Name: "nvme0n1", Kind: NVMe, BlockBytes: 512, WriteBack: !d.Kernel.WriteThrough, Drive: d}}
			switch err := w.follow(facts); {
			case err != nil:
				got = append(got, "error")
			case Judge(facts, Assumptions{}).Met:
				got = append(got, "yes")
			default:
				got = append(got, "no")
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
