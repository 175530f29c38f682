//go:build !linux && !darwin && !freebsd && !windows

package blockdev

import "os"

func roomOf(*os.File) Room { return Room{} }
