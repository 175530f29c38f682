package untorn

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/untorn-kv/untorn/contract"
)

// Limits, in bytes. A key has at least one byte, and a value may be empty.
const (
	MaxKeySize    = 4096
	MaxValueSize  = 16 << 20
	MinVolumeSize = 16 << 20
)

// Mode says how a write is made durable. It belongs to an open engine, not to
// the volume: what is written in one mode opens in the other.
type Mode int

const (
	// ModeAuto is ModeFsyncFree where the device contract holds, and ModeSync
	// elsewhere. It goes over to ModeSync if the contract stops holding.
	ModeAuto Mode = iota
	// ModeFsyncFree acknowledges a write as soon as the device completes it.
	// Open refuses it unless the device contract holds, and writing stops if
	// the contract stops holding.
	ModeFsyncFree
	// ModeSync ends every commit with a flush.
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
	// Size is the size in bytes of the file volume to create if the path does
	// not exist, or is a file of no bytes. Zero means the smallest if MaxSize is set,
	// and otherwise do not create.
	Size int64
	// MaxSize is the size in bytes up to which a file volume grows by itself, in the
	// background and ahead of need. Zero means that it keeps its size. The limit is
	// not stored, so each Open may give another. It has no effect on a block device.
	// The volume stops short of it to leave 5% of the file system free, or 1 GiB if that is less.
	MaxSize int64
	// Mode says how writes are made durable.
	Mode Mode
	// Assume is the operator's word for what the device does not report. A
	// false assumption can lose acknowledged writes when power fails.
	Assume contract.Assumptions
	// ReadOnly writes nothing, and shuts writers out. Read-only openers may
	// share a file.
	ReadOnly bool
	// LockWait is how long Open waits for another opener to leave, before it gives
	// [ErrLocked]. Zero means a second, which outlasts the lock of a process that was
	// just killed. Less than zero means not at all.
	LockWait time.Duration
	// Logger receives the mode, recovery, damage and failures. Nil means
	// [slog.Default].
	Logger *slog.Logger

	// MemoryBytes bounds all the memory that the engine uses, its cache included. It is at least 64 MiB,
	// and half of it goes to the cache unless CacheBytes or IndexBytes says otherwise. Zero lets the cache grow into
	// the memory that is available, and gives all else an equal part of one budget for the process's engines.
	MemoryBytes int64
	// CacheBytes is the most memory for recently used values, which is taken as the cache fills. Zero means
	// that the cache grows into the memory that is available, and that the kernel takes it back when a program needs it.
	// Where the kernel cannot, as on systems other than Linux, zero means 64 MiB. A negative number turns the
	// cache off: direct I/O bypasses the page cache, so every Get then reads the device.
	CacheBytes int64
	// IndexBytes is the memory that the index tries to stay within, by reading parts of itself again when they
	// are needed. Zero means what the engine's buffers leave of its budget, and no limit on systems other than Linux.
	IndexBytes int64
	// DisableIOUring uses pread and pwrite even where io_uring or Linux AIO is allowed.
	DisableIOUring bool
	// Discard tells a block device of each aligned 2 MiB that becomes free, in the
	// background. That spares an SSD some copying, and gives a thin device its space
	// back. It has no effect on a file.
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
	// Size is the volume's size in bytes, rounded down to 4 KiB. Zero means
	// all of a block device or of an existing file.
	Size int64
	// JournalSize is the journal's size in bytes, from 256 KiB to 1 GiB and at
	// most a quarter of the volume. Zero means 1/32 of the volume, from 1 to
	// 64 MiB, or 1/4096 of it where that is more. A larger journal means fewer
	// checkpoints and larger batches, and a longer Open after a crash.
	JournalSize int64
	// Force overwrites a target that is not blank, but never one in use.
	Force bool
	// Progress, if set, is called as bytes are written.
	Progress func(done, total int64)
	// NoDiscard leaves out the discard of a block device's old contents, as for
	// storage that is to stay allocated.
	NoDiscard bool
	// AllowRandom counts blocks of random bytes as blank, for a new device that reads
	// as those, as dm-crypt and some cloud disks do. Anything with a header or any other
	// structure is still refused. Data that is encrypted and has no header is not.
	AllowRandom bool
}

// GrowOptions configures [Grow] and [Engine.Grow].
type GrowOptions struct {
	// Size is the new size in bytes, rounded down to 4 KiB. Zero means up to
	// the present end of the device or file.
	Size int64
	// Progress, if set, is called as bytes are written.
	Progress func(done, total int64)
	// Assume is as in [Options], for a closed volume. Like a writable Open, [Grow]
	// refuses where writes are known not to be durable, unless the cache is assumed.
	Assume contract.Assumptions
}

// RestoreOptions configures [Restore].
type RestoreOptions struct {
	// Size is the size in bytes of the file volume to create if the path does
	// not exist. Zero means what the backup takes, with a little room to spare.
	Size int64
	// Mode, Assume and Logger are as in [Options].
	Mode   Mode
	Assume contract.Assumptions
	Logger *slog.Logger
	// Progress, if set, is called as bytes of keys and values are stored.
	Progress func(done, total int64)
	// IndexBytes is as in [Options], but 64 MiB is the default and the most: a restore gains nothing from more.
	IndexBytes int64
}

// VerifyOptions configures [Engine.Verify].
type VerifyOptions struct {
	// Progress, if set, is called as bytes of values are checked.
	Progress func(done, total int64)
}

// SalvageOptions configures [Salvage].
type SalvageOptions struct {
	// Progress, if set, is called as bytes of values are read.
	Progress func(done, total int64)
	// IndexBytes is as in [Options], but zero means 64 MiB: a salvage reads each key once.
	IndexBytes int64
}

// onePassIndexBytes is the default budget of a call that goes through the keys in order.
const onePassIndexBytes = 64 << 20

// ListOptions selects what [Engine.List] yields. The zero value is every key.
type ListOptions struct {
	// Prefix keeps only the keys that start with it.
	Prefix []byte
	// After starts the listing just past this key, in the listing's direction.
	// Pass the last Entry's Key to get the next page.
	After []byte
	// Delimiter folds all keys that contain it after Prefix into one Entry for
	// each distinct part up to and including it, as folders fold files.
	Delimiter []byte
	// Limit is the most entries to yield. Zero means no limit.
	Limit int
	// Reverse lists in descending byte order.
	Reverse bool
}
