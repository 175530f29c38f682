//go:build !linux

package contract

import (
	"errors"
	"io/fs"
	"runtime"
)

func gather(path string, info fs.FileInfo) Facts {
	const why = "devices can be examined on Linux, and not on " + runtime.GOOS
	return Facts{
		Path:   path,
		File:   &File{Exists: !info.IsDir(), Err: errors.New(why)},
		Device: Device{What: why},
	}
}
