package contract

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// fakeHost makes a sysfs whose device 8:0 is the folder top. Each entry is
// "FILE=TEXT" or "LINK>TARGET"; a folder with a "dev" file gets a queue.
func fakeHost(t *testing.T, top string, entries ...string) host {
	root := t.TempDir()
	for i := 0; i <= len(entries); i++ {
		entry := "dev/block/8:0>" + top
		if i < len(entries) {
			entry = entries[i]
		}
		at := strings.IndexAny(entry, "=>")
		name, value := filepath.Join(root, entry[:at]), entry[at+1:]
		if dir, ok := strings.CutSuffix(entry[:at], "/dev"); ok {
			entries = append(entries, dir+"/queue/logical_block_size=512")
		}
		err := os.MkdirAll(filepath.Dir(name), 0o700)
		if err == nil && entry[at] == '=' {
			err = os.WriteFile(name, []byte(value+"\n"), 0o600)
		} else if err == nil {
			up := strings.Repeat("../", strings.Count(entry[:at], "/"))
			err = os.Symlink(up+value, name)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	kept := &keeper{}
	t.Cleanup(kept.close)
	folder, err := os.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = folder.Close() })
	return host{kept: kept, sysfs: sysDir{kept: kept, root: int(folder.Fd())}, askNVMe: func(n node, controller string) *Drive {
		return &Drive{Node: majorMinor(n.number) + controller}
	}}
}

func sketch(d Device) string {
	kinds := map[DeviceKind]string{Unseen: "unseen", NVMe: "nvme", Mapping: "mapping", Opaque: "opaque", Indirect: "indirect", Memory: "memory"}
	s := kinds[d.Kind]
	if d.Drive != nil {
		s += " " + d.Drive.Node
	}
	if d.Zoned {
		s += " zoned"
	}
	if d.Kind == Mapping && d.Offsets != nil {
		s += fmt.Sprint(d.Offsets)
	}
	for _, m := range d.Members {
		s += "(" + sketch(m) + ")"
	}
	return s
}

func TestSysfs(t *testing.T) {
	raid := func(more ...string) []string {
		return append(more, "md0/dev=9:0", "md0/md/chunk_size=65536", "md0/slaves/sda>sda", "sda/dev=8:0")
	}
	for _, c := range []struct {
		top     string
		entries []string
		want    string
	}{
		{"gone", nil, "unseen"},
		{"vda", []string{"vda/size=1"}, "unseen"},
		{"vda", []string{"vda/dev=8:0", "vda/queue/write_cache=write through"}, "opaque"},
		{"zram0", []string{"zram0/dev=8:0"}, "memory"},
		{"ram1", []string{"ram1/dev=8:0"}, "memory"},
		{"bcache0", []string{"bcache0/dev=8:0"}, "indirect"},
		{"zd16", []string{"zd16/dev=8:0"}, "indirect"},
		{"sdb", []string{"sdb/dev=8:0", "sdb/queue/zoned=host-managed"}, "opaque zoned"},
		{"loop0", []string{"loop0/dev=8:0", "loop0/loop/dio=0"}, "indirect"},
		{"loop0", []string{"loop0/dev=8:0", "loop0/loop/dio=1", "loop0/loop/backing_file=/gone (deleted)"}, "opaque"},
		{"nvme0n1/p", []string{"nvme0n1/dev=259:0", "nvme0n1/p/partition=1", "nvme0n1/p/start=63"}, "mapping[32256](nvme 259:0)"},
		{"nvme0n1/p", []string{"nvme0n1/dev=259:0", "nvme0n1/p/partition=1"}, "unseen(nvme 259:0)"},
		{"s/nvme0n1", []string{
			"s/nvme0n1/dev=259:3", "s/nvme0n1/device>s", "s/nvme4/nvme0c4n1/x=", "s/nvme5/nvme0c5n11/x=", "s/nvme6/nvme0c6n1/x=",
		}, "mapping(nvme 259:3/dev/nvme4)(nvme 259:3/dev/nvme6)"},
		{"md0", raid("md0/md/level=raid0", "md0/md/dev-sda/offset=2049"), "mapping[65536 1049088](opaque)"},
		{"md0", raid("md0/md/level=raid0"), "unseen(opaque)"},
		{"md0", raid("md0/md/level=raid5"), "opaque(opaque)"},
		{"sda", []string{"sda/dev=8:0", "sda/slaves/sda>sda"}, strings.Repeat("opaque(", maxDepth) + "unseen" + strings.Repeat(")", maxDepth)},
	} {
		if got := sketch(fakeHost(t, c.top, c.entries...).numbered(unix.Mkdev(8, 0))); got != c.want {
			t.Errorf("%v: got %s, want %s", c.entries, got, c.want)
		}
	}
}

func TestCacheIsSeenBehindWriteThrough(t *testing.T) {
	for _, c := range []struct {
		disk, entry string
		refused     bool
	}{
		{"vda", "vda/cache_type=write back", true},
		{"vda", "vda/cache_type=write through", false},
		{"sda", "sda/device/scsi_disk/0:0:0:0/cache_type=write back, no read (daft)", true},
		{"sda", "sda/device/scsi_disk/0:0:0:0/cache_type=write through", false},
		{"nvme0n1", "nvme0n1/queue/fua=1", true},
		{"nvme0n1", "nvme0n1/queue/fua=0", false},
		{"xvda", "xvda/size=1", false},
		{"loop0", "loop0/loop/dio=0", true},
	} {
		for _, readOnly := range []string{"0", "1"} {
			h := fakeHost(t, c.disk, c.disk+"/dev=8:0", c.disk+"/queue/write_cache=write through", c.disk+"/ro="+readOnly, c.entry)
			got := Judge(Facts{Device: h.numbered(unix.Mkdev(8, 0))}, Assumptions{}).NotDurable
			if want := c.refused && readOnly == "0"; len(got) > 0 != want {
				t.Errorf("%s, ro %s: got %q, want a refusal: %v", c.entry, readOnly, got, want)
			}
		}
	}
}

func TestKernelWithoutTheWriteCacheSettingSendsFlushes(t *testing.T) {
	h := fakeHost(t, "vda", "vda/dev=8:0", "vda/cache_type=write back")
	if got := Judge(Facts{Device: h.numbered(unix.Mkdev(8, 0))}, Assumptions{}).NotDurable; len(got) > 0 {
		t.Errorf("the disk is refused: %q", got)
	}
}

func TestMapperTables(t *testing.T) {
	h := fakeHost(t, "dm-0", "dm-0/dev=8:0", "dm-0/dm/name=vg-lv")
	for table, want := range map[string]string{
		"linear 8:1 2048":               "mapping[0 1048576]",
		"linear 8:1 1;linear 8:2 2":     "mapping[0 512 4096 1024]",
		"striped 2 128 8:1 8 8:2 16":    "mapping[0 65536 4096 8192]",
		"crypt;linear 8:1 0":            "opaque",
		"thin;crypt":                    "indirect",
		"linear 8:1 0;cache":            "indirect",
		"writecache":                    "indirect",
		"linear 8:1 0;yet-to-be-coined": "unseen",
		"linear 8:1":                    "unseen",
		"linear 8:1 x":                  "unseen",
		"":                              "unseen",
	} {
		h.dmTable = func(uint64) (targets []dmTarget, err error) {
			for i, line := range strings.FieldsFunc(table, func(r rune) bool { return r == ';' }) {
				words := strings.Fields(line)
				targets = append(targets, dmTarget{startSector: 8 * int64(i), kind: words[0], params: words[1:]})
			}
			return targets, nil
		}
		if got := sketch(h.numbered(unix.Mkdev(8, 0))); got != want {
			t.Errorf("%q: got %s, want %s", table, got, want)
		}
	}
	h.dmTable = func(uint64) ([]dmTarget, error) { return nil, fs.ErrPermission }
	if got := sketch(h.numbered(unix.Mkdev(8, 0))); got != "unseen" {
		t.Errorf("an unreadable table: got %s", got)
	}
}

func TestFindMount(t *testing.T) {
	const mountinfo = "21 1 8:1 / /a\\040-\\040b rw shared:1 - ext4 /dev/sda1 rw,nobarrier\n" +
		"2 1 0:40 / /o rw - overlay overlay rw,volatile\n" + "junk\n" + "3 1 0:41 / /t rw - tmpfs  rw\n"
	byID := func(id uint64) *unix.Statx_t { return &unix.Statx_t{Mask: unix.STATX_MNT_ID, Mnt_id: id} }
	for want, stat := range map[string]*unix.Statx_t{
		"ext4[rw nobarrier]": {}, "overlay[rw volatile]": byID(2), "tmpfs[rw]": byID(3), "[]": byID(4),
	} {
		if system, options := findMount(mountinfo, stat, unix.Mkdev(8, 1)); system+fmt.Sprint(options) != want {
			t.Errorf("got %s%v, want %s", system, options, want)
		}
	}
}

func TestExtentFlags(t *testing.T) {
	for flags, want := range map[uint32]FlawKind{
		0: "", 0x1001: "", 0x801: Unwritten, 0x2000: Shared, 0x6: Unsettled, 0x300: Unsettled, 0x8: Unsettled, 1 << 30: Unsettled,
	} {
		if got := flawOf(flags); got != want {
			t.Errorf("flags %#x: got %q, want %q", flags, got, want)
		}
	}
}

func TestOnlyPlainLogicalVolumesPassWithoutTheirTable(t *testing.T) {
	for change, want := range map[string]DeviceKind{
		"dm-0/dm/name=vg-lv":                Mapping,
		"dm-0/dm/uuid=CRYPT-LUKS2-x":        Unseen,
		"dm-0/queue/fua=1":                  Unseen,
		"dm-0/queue/write_cache=write back": Unseen,
		"below/dm/name=vg-pool-tpool":       Unseen,
	} {
		h := fakeHost(t, "dm-0", "dm-0/dev=8:0", "dm-0/dm/uuid=LVM-x", "dm-0/queue/write_cache=write through", "dm-0/queue/fua=0",
			"dm-0/slaves/below>below", "below/dev=8:1", change)
		h.dmTable = func(uint64) ([]dmTarget, error) { return nil, fs.ErrPermission }
		if d := h.numbered(unix.Mkdev(8, 0)); d.Kind != want || d.OffsetsUnseen != (want == Mapping) {
			t.Errorf("%s: got %s", change, sketch(d))
		}
	}
}
