package damagetest

import (
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// wantDeviceError checks that err is the disk's own, and passes no verdict on the data.
func wantDeviceError(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, simdisk.ErrInjected) || errors.Is(err, untorn.ErrCorrupt) || strings.Contains(err.Error(), "delete") {
		t.Fatalf("got %v, want the device's error", err)
	}
}

func TestBackupOverABadSectorReturnsTheDevicesError(t *testing.T) {
	_, v := standard(t)
	parts, disk := v.parts(t), v.image.disk(t)
	e := open(t, disk, untorn.Options{IndexBytes: 1, CacheBytes: -1})
	for _, bad := range []*part{find(t, parts, wholeValue, whole(1)), find(t, parts, leaf, long(2, 3))} {
		unreadable(disk, *bad)
		wantDeviceError(t, e.Backup(t.Context(), io.Discard))
	}
	disk.Intercept(nil)
	must(t, e.Backup(t.Context(), io.Discard))
}

func TestDeviceThatStopsReadingIsNotTakenForDamage(t *testing.T) {
	_, v := standard(t)
	disk := v.image.disk(t)
	e := open(t, disk, untorn.Options{IndexBytes: 1, CacheBytes: -1, ReadOnly: true})
	closed := v.image.disk(t)
	for name, c := range map[string]struct {
		disk *simdisk.Disk
		read func() (untorn.Report, error)
	}{
		"backup": {disk, func() (untorn.Report, error) { return untorn.Report{}, e.Backup(t.Context(), io.Discard) }},
		"verify": {disk, func() (untorn.Report, error) { return e.Verify(t.Context(), untorn.VerifyOptions{}) }},
		"salvage": {closed, func() (untorn.Report, error) {
			return untorn.Salvage(t.Context(), closed.Path(), untorn.SalvageOptions{}, func(_, _ []byte) error { return nil })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for good := int64(0); ; good += 1 + good/6 {
				var reads atomic.Int64
				c.disk.Intercept(func(op simdisk.Op) simdisk.Fault {
					return simdisk.Fault{Fail: op.Kind == simdisk.Read && reads.Add(1) > good}
				})
				report, err := c.read()
				for _, d := range report.Damage {
					if name != "salvage" || d.Kind == untorn.DamageValue { // A salvage also says what it had to do without.
						t.Fatalf("after %d reads, found %.300v", good, d)
					}
				}
				if err == nil && good > 0 && len(report.Damage) == 0 {
					return
				}
				wantDeviceError(t, err)
			}
		})
	}
}
