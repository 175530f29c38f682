package untorn

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/untorn-kv/untorn/contract"
)

// These are the size limits, in bytes. A key must have at least one byte, and a value may be empty.
const (
	MaxKeySize    = 4096
	MaxValueSize  = 16 << 20
	MinVolumeSize = 16 << 20
)

// Mode selects how the engine makes a write durable. The choice depends on the device contract: the
// conditions under which a completed write survives a power cut without a flush. Package [contract]
// describes and checks them.
//
// The mode is not stored in the volume, so a volume written in one mode can be opened in another.
type Mode int

const (
	// ModeAuto is the default. It uses ModeFsyncFree if the storage meets the device contract, and
	// ModeSync otherwise. If the storage stops meeting the contract while the volume is open, the
	// engine switches to ModeSync.
	ModeAuto Mode = iota
	// ModeFsyncFree acknowledges a write as soon as the device completes it, without flushing the
	// drive's cache. (In some cases it still asks the kernel for a data sync: see
	// contract.Report.NeedsDSync.) Open fails with [ErrContractNotMet] unless the storage meets the
	// device contract. If the storage later stops meeting it, the engine stops writing.
	ModeFsyncFree
	// ModeSync ends every commit with a flush, as a conventional database does with fsync.
	ModeSync
)

// String returns "auto", "fsync-free" or "sync".
func (m Mode) String() string {
	switch m {
	case ModeAuto:
		return "auto"
	case ModeFsyncFree:
		return "fsync-free"
	case ModeSync:
		return "sync"
	}
	return fmt.Sprintf("Mode(%d)", int(m))
}

// Options configures [Open]. The zero value opens an existing volume for
// writing, in the fastest mode that is known to be safe.
type Options struct {
	// Size is the initial size in bytes of the file that Open creates if the path does not exist or
	// is an empty file. If Size is zero and MaxSize is set, the file starts at [MinVolumeSize]. If
	// both are zero, Open does not create a volume. Size does not resize an existing volume, but no
	// volume shrinks below it automatically.
	Size int64
	// MaxSize is the size in bytes up to which a file volume grows automatically. It grows in the
	// background, before the space is needed. Zero means that the volume keeps its size. The limit
	// is not stored in the volume, so each Open may set a different one. It has no effect on a
	// block device.
	//
	// Growth stops early rather than fill the file system: it leaves 5% of the file system free, or
	// 1 GiB if that is less.
	//
	// With MaxSize, the file also shrinks in the background once it is larger than twice its keys
	// and values plus 32 MiB. Set Size to keep space that you have allocated in advance.
	MaxSize int64
	// Mode selects how writes are made durable. The default is [ModeAuto].
	Mode Mode
	// Assume declares guarantees that the device provides but does not report, as with a
	// battery-backed RAID controller. A false assumption can lose acknowledged writes in a power
	// cut.
	Assume contract.Assumptions
	// ReadOnly opens the volume without writing anything to it. Several read-only engines may share
	// a file, but none can share it with a writer.
	ReadOnly bool
	// LockWait is how long Open waits for a volume that is open elsewhere before it returns
	// [ErrLocked]. Zero means one second, which is long enough for the lock of a process that was
	// just killed to be released. A negative value means that Open does not wait.
	LockWait time.Duration
	// Logger receives messages about the chosen mode, recovery, damage and failures. Nil means
	// [slog.Default].
	Logger *slog.Logger

	// MemoryBytes limits the engine's total memory, including its cache. It must be zero or at
	// least 64 MiB. Half of it goes to the cache, unless CacheBytes or IndexBytes sets another
	// split.
	//
	// With zero, the default, the cache grows into the available memory (see CacheBytes). The index
	// and the buffers then come from a budget that is derived from the process's memory limit and
	// shared equally by its open engines.
	MemoryBytes int64
	// CacheBytes limits the cache of recently used values. The memory is allocated as the cache
	// fills.
	//
	// If both CacheBytes and MemoryBytes are zero, the cache behaves like the page cache: it grows
	// into the available memory, and the kernel reclaims it when a program needs memory. Where the
	// kernel cannot reclaim it, as on systems other than Linux, the default is at most 64 MiB.
	//
	// A negative value turns the cache off. Direct I/O bypasses the page cache, so every Get then
	// reads from the device.
	CacheBytes int64
	// IndexBytes is a soft limit on the memory of the key index. Beyond it, the engine evicts parts
	// of the index and reads them again when they are needed. Zero means what is left of the
	// engine's memory budget after its buffers. Systems other than Linux have no default budget, so
	// there the index has no limit unless MemoryBytes is set.
	IndexBytes int64
	// DisableIOUring makes the engine use pread and pwrite, even where io_uring or Linux AIO is
	// available.
	DisableIOUring bool
	// Discard makes the engine discard (TRIM) each aligned 2 MiB region of a block device that
	// becomes free, in the background. That reduces an SSD's internal copying, and returns space to
	// a thin-provisioned device. It has no effect on a file.
	Discard bool
}

func (o Options) validate() error {
	switch {
	case o.Mode < ModeAuto || o.Mode > ModeSync:
		return fmt.Errorf("unknown %v: use ModeAuto, ModeFsyncFree or ModeSync", o.Mode)
	case o.Size < 0 || o.IndexBytes < 0:
		return fmt.Errorf("sizes may not be negative: Size is %d, IndexBytes %d", o.Size, o.IndexBytes)
	case o.MaxSize != 0 && o.MaxSize < MinVolumeSize:
		return fmt.Errorf("a MaxSize of %d bytes is too small: give at least 16 MiB", o.MaxSize)
	case o.MaxSize != 0 && o.MaxSize < o.Size:
		return fmt.Errorf("a MaxSize of %d bytes is less than the Size of %d: raise it, or leave Size out", o.MaxSize, o.Size)
	}
	return o.forMemory().Check()
}

// FormatOptions configures [Format].
type FormatOptions struct {
	// Size is the volume's size in bytes, rounded down to a multiple of 4 KiB. Zero means the whole
	// block device, or the whole of an existing file.
	Size int64
	// JournalSize is the size in bytes of the journal, which is untorn's write-ahead log. It may be
	// from 256 KiB to 1 GiB, and at most a quarter of the volume. Zero means 1/32 of the volume,
	// kept between 1 and 64 MiB, or 1/4096 of the volume if that is more. A larger journal allows
	// larger batches and needs fewer checkpoints, but makes recovery after a crash take longer.
	JournalSize int64
	// Force overwrites a file or device that already holds data. A target that is open or mounted
	// is still refused.
	Force bool
	// Progress, if set, is called repeatedly with the bytes written so far and the total.
	Progress func(done, total int64)
	// NoDiscard skips the discard (TRIM) of a block device's old contents. Use it for
	// thin-provisioned storage that should stay allocated.
	NoDiscard bool
	// AllowRandom treats blocks of random bytes as blank. Use it for a new device that reads as
	// random data, as dm-crypt and some cloud disks do. A target with a header or any other
	// structure is still refused. Encrypted data without a header looks like a new device, and
	// would be overwritten.
	AllowRandom bool
}

// GrowOptions configures [Grow] and [Engine.Grow].
type GrowOptions struct {
	// Size is the new size in bytes, rounded down to a multiple of 4 KiB. Zero means the current
	// size of the device or file.
	Size int64
	// Progress, if set, is called repeatedly with the bytes written so far and the total.
	Progress func(done, total int64)
	// Assume is as in [Options], and applies only to the function [Grow], for a closed volume. Like
	// a writable Open, Grow refuses storage on which writes are known not to be durable, unless
	// Assume.ProtectedCache is set.
	Assume contract.Assumptions
}

// RestoreOptions configures [Restore].
type RestoreOptions struct {
	// Size is the size in bytes of the file to create if the path does not exist. Zero means large
	// enough for the backup, with a little room to spare.
	Size int64
	// Mode, Assume and Logger are as in [Options].
	Mode   Mode
	Assume contract.Assumptions
	Logger *slog.Logger
	// Progress, if set, is called repeatedly with the bytes of keys and values stored so far and
	// the total.
	Progress func(done, total int64)
	// IndexBytes is as in [Options], but 64 MiB is both the default and the maximum, because more
	// memory does not make a restore faster.
	IndexBytes int64
}

// VerifyOptions configures [Engine.Verify].
type VerifyOptions struct {
	// Progress, if set, is called repeatedly with the bytes of values checked so far and the
	// total.
	Progress func(done, total int64)
}

// SalvageOptions configures [Salvage].
type SalvageOptions struct {
	// Progress, if set, is called repeatedly with the bytes of values read so far and the total.
	Progress func(done, total int64)
	// IndexBytes is as in [Options], but zero means 64 MiB, because Salvage reads each key only
	// once.
	IndexBytes int64
}

// onePassIndexBytes is the default budget of a call that goes through the keys in order.
const onePassIndexBytes = 64 << 20

// ListOptions selects the keys for [Engine.List]. The zero value selects every key.
type ListOptions struct {
	// Prefix selects the keys that start with it.
	Prefix []byte
	// After starts the listing after this key, or before it if Reverse is set. To get the next page
	// of a listing, pass the Key of the last Entry.
	After []byte
	// Delimiter groups keys as a directory listing does. Keys that contain the delimiter after
	// Prefix are cut off after its first occurrence there, and each distinct result is yielded
	// once, as an Entry with IsPrefix set. With the delimiter "/", the keys "a/1" and "a/2" yield
	// the single entry "a/".
	Delimiter []byte
	// Limit is the maximum number of entries to return. Zero means no limit.
	Limit int
	// Reverse lists in descending byte order.
	Reverse bool
}
