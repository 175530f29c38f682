package contract

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// file describes the file or, if that is a folder, a new file in it.
func (h host) file(s *subject, number uint64) *File {
	f := &File{Exists: !s.info.IsDir()}
	var system unix.Statfs_t
	if f.Err = unix.Fstatfs(int(s.Fd()), &system); f.Err != nil {
		return f
	}
	f.BlockBytes = widen(system.Bsize)

	// Old kernels and some sandboxes refuse statx, which leaves its mask empty.
	var stat unix.Statx_t
	_ = h.kept.note(unix.Statx(int(s.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID|unix.STATX_DIOALIGN, &stat))
	mounts, err := h.kept.read("/proc/self/mountinfo")
	f.FileSystem, f.Options = findMount(mounts, &stat, number)
	if f.FileSystem == "" {
		// In a chroot, the mount that holds the root is not listed.
		f.FileSystem = systemName(uint32(system.Type))
	}
	if f.FileSystem != "ext4" && f.FileSystem != "xfs" {
		return f
	}
	if f.FileSystem == "ext4" {
		var all []string
		all, err = h.ext4Options(number) // A container may hide these.
		f.Options = append(f.Options, all...)
	}
	if stat.Mask&unix.STATX_DIOALIGN != 0 {
		err = nil // the kernel's own answer stands in for the options
		if stat.Dio_offset_align == 0 || stat.Dio_offset_align > blockBytes {
			f.NoDirectIO = "the kernel offers none in 4 KiB blocks (statx)"
		}
	}
	if f.Err = inspect(f, s); f.Err == nil {
		f.Err = err
	}
	return f
}

func widen[T int32 | uint32 | int64](n T) int64 { return int64(n) }

// findMount returns a file's type of file system and its options, from lines like
//
//	36 35 98:0 / /mnt rw,noatime shared:1 - ext4 /dev/sda1 rw,nobarrier
func findMount(mountinfo string, stat *unix.Statx_t, number uint64) (system string, options []string) {
	field, want := 2, majorMinor(number)
	if stat.Mask&unix.STATX_MNT_ID != 0 {
		field, want = 0, strconv.FormatUint(stat.Mnt_id, 10)
	}
	for _, line := range strings.Split(mountinfo, "\n") {
		before, after, _ := strings.Cut(line, " - ")
		mount, super := strings.Fields(before), strings.Fields(after)
		if len(mount) > field && mount[field] == want && len(super) > 1 {
			return super[0], strings.Split(super[len(super)-1], ",")
		}
	}
	return "", nil
}

func systemName(magic uint32) string {
	switch magic {
	case unix.EXT4_SUPER_MAGIC:
		return "ext4"
	case unix.XFS_SUPER_MAGIC:
		return "xfs"
	case unix.TMPFS_MAGIC:
		return "tmpfs"
	default:
		return fmt.Sprintf("of type %#x", magic)
	}
}

// ext4Options returns all options in force. mountinfo leaves out those that are
// defaults in the superblock, as after tune2fs -o journal_data.
func (h host) ext4Options(number uint64) ([]string, error) {
	device, err := h.sysfs.sub("dev/block/" + majorMinor(number)).resolve()
	if err != nil {
		return nil, err
	}
	options, err := h.kept.read(filepath.Join("/proc/fs/ext4", device.name(), "options"))
	return strings.Fields(options), err
}

// inspect reads the attributes that a file has or would inherit, and its extents.
func inspect(f *File, s *subject) error {
	if s.unreadable != nil {
		return s.unreadable
	}
	file := s.File

	const journalData, encrypted = 0x4000, 0x800 // FS_JOURNAL_DATA_FL, FS_ENCRYPT_FL
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	switch {
	case err != nil:
		return fmt.Errorf("read attributes: %w", err)
	case flags&journalData != 0:
		f.NoDirectIO = "its data is journalled (chattr +j)"
	case flags&encrypted != 0:
		f.NoDirectIO = "it is encrypted by the file system"
	}
	if slices.ContainsFunc(f.Options, func(o string) bool { return strings.HasPrefix(o, "rtdev=") }) && mayBeRealtime(file) {
		return errors.New("its data is on the XFS realtime device, not the one judged here")
	}
	if f.Exists {
		f.Flaws, err = mapFlaws(file)
	}
	return err
}

func mayBeRealtime(file *os.File) bool {
	const (
		getXattr = 0x801C581F  // FS_IOC_FSGETXATTR
		realtime = 0x1 | 0x100 // FS_XFLAG_REALTIME, FS_XFLAG_RTINHERIT
	)
	var attr [7]uint32 // struct fsxattr, which starts with the flags
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), getXattr, uintptr(unsafe.Pointer(&attr)))
	return errno != 0 || attr[0]&realtime != 0
}
