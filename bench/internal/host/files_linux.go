package host

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Direct is the flag for [os.OpenFile] that bypasses the page cache.
const Direct = unix.O_DIRECT

// AllocatedBytes returns the disk space that a file takes, which is less than its size if it is sparse.
func AllocatedBytes(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }

// Settle waits for the pending writes of dir's file system, so that one
// trial's are not charged to the next.
func Settle(dir string) error {
	return withFile(dir, os.O_RDONLY, func(f *os.File) error {
		return os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd())))
	})
}

// Evict drops the files under dir, and no others, from the page cache. Pages
// that are mapped stay, so a store that maps its files must be closed first.
func Evict(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		err = withFile(path, os.O_RDONLY, func(f *os.File) error {
			if err := unix.Fdatasync(int(f.Fd())); err != nil {
				return os.NewSyscallError("fdatasync", err)
			}
			return os.NewSyscallError("fadvise", unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
		})
		if errors.Is(err, fs.ErrNotExist) {
			return nil // an open store has deleted it
		}
		return err
	})
}

// NoReadahead turns readahead off for this process's mappings of files under
// dir. With it on, a few faults bring a small data set back into memory.
func NoReadahead(dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(maps)) {
		if !strings.Contains(line, " "+dir+"/") {
			continue
		}
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err != nil {
			return fmt.Errorf("mapping %q: %w", line, err)
		}
		// ENOMEM means that the store has unmapped the file since.
		if _, _, errno := unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_RANDOM); errno != 0 && errno != unix.ENOMEM {
			return os.NewSyscallError("madvise", errno)
		}
	}
	return nil
}

// Unwrite turns a file's runs of zeros into unwritten extents, as if fallocate
// alone had made them. What the file reads as does not change.
func Unwrite(path string) error {
	const chunkBytes = 4 << 20
	chunk, zeros := Aligned(chunkBytes), make([]byte, chunkBytes)
	return withFile(path, os.O_RDWR|Direct, func(f *os.File) error {
		for offset := int64(0); ; offset += chunkBytes {
			if _, err := f.ReadAt(chunk, offset); errors.Is(err, io.EOF) {
				return f.Sync()
			} else if err != nil {
				return err
			}
			if !bytes.Equal(chunk, zeros) {
				continue
			}
			if err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_ZERO_RANGE, offset, chunkBytes); err != nil {
				return os.NewSyscallError("fallocate", err)
			}
		}
	})
}

// Prewrite creates a file that holds copies of chunk, which must be aligned,
// up to at least sizeBytes. Writes to it then change no metadata.
func Prewrite(path string, chunk []byte, sizeBytes int64) error {
	return withFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|Direct, func(f *os.File) error {
		if err := unix.Fallocate(int(f.Fd()), 0, 0, sizeBytes); err != nil {
			return os.NewSyscallError("fallocate", err)
		}
		for written := int64(0); written < sizeBytes; written += int64(len(chunk)) {
			if _, err := f.Write(chunk); err != nil {
				return err
			}
		}
		return f.Sync()
	})
}

func withFile(path string, flag int, use func(*os.File) error) error {
	f, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// Allocated returns the disk space that a file takes, which leaves out its holes.
func Allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }
