package blockdev

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

func roomOf(f *os.File) Room {
	var free, total uint64
	folder, err := windows.UTF16PtrFromString(filepath.Dir(f.Name()))
	if err != nil || windows.GetDiskFreeSpaceEx(folder, &free, &total, nil) != nil {
		return Room{}
	}
	return Room{Total: int64(total), Free: int64(free)}
}
