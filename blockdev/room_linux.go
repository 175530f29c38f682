package blockdev

import (
	"os"

	"golang.org/x/sys/unix"
)

// Package unix lacks these. The flags are from linux/fs.h.
const (
	flagCompress      = 0x00000004 // FS_COMPR_FL
	flagNoCopyOnWrite = 0x00800000 // FS_NOCOW_FL
	zfsMagic          = 0x2fc12fc1
)

func roomOf(f *os.File) Room {
	var system unix.Statfs_t
	var stat unix.Stat_t
	if unix.Fstatfs(int(f.Fd()), &system) != nil || unix.Fstat(int(f.Fd()), &stat) != nil {
		return Room{}
	}
	room := countedRoom(&system, &stat)
	switch uint32(system.Type) {
	case unix.BTRFS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, zfsMagic:
		flags, err := unix.IoctlGetUint32(int(f.Fd()), unix.FS_IOC_GETFLAGS)
		room.CopyOnWrite = err != nil || flags&flagNoCopyOnWrite == 0
	}
	return room
}

// countedRoom is the room that the system reports, less what the holes in the file will take.
func countedRoom(system *unix.Statfs_t, stat *unix.Stat_t) Room {
	// The counts are in units of Frsize. Bsize is the best size for I/O, which on virtiofs can be 256 times that.
	unit := int64(system.Frsize) //nolint:unconvert // its type depends on the architecture
	return Room{Total: int64(system.Blocks) * unit, Free: int64(system.Bavail)*unit - max(0, stat.Size-stat.Blocks*512)}
}

// countAllocations has btrfs commit its transaction. Until then, which may take half a
// minute, it reports the blocks that were allocated in that transaction as free.
func countAllocations(f *os.File) {
	var system unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &system) == nil && uint32(system.Type) == unix.BTRFS_SUPER_MAGIC {
		_ = unix.Syncfs(int(f.Fd())) // A failure of this file's writes also reaches its own flush.
	}
}

// overwriteInPlace asks btrfs not to copy a file's blocks on write, which it grants only
// while the file is empty. Otherwise btrfs keeps an old extent until every block in it has
// been overwritten, so the file takes several times its length, and then even a delete
// fails for lack of space. Other file systems refuse or ignore the flag.
func overwriteInPlace(f *os.File) {
	if flags, err := unix.IoctlGetUint32(int(f.Fd()), unix.FS_IOC_GETFLAGS); err == nil {
		// Compression, which a file inherits from its folder, cannot be combined with the flag.
		_ = unix.IoctlSetPointerInt(int(f.Fd()), unix.FS_IOC_SETFLAGS, int(flags&^flagCompress|flagNoCopyOnWrite))
	}
}
