//go:build !race

package tree

import "golang.org/x/sys/unix"

func adviseHugePages(mem []byte) {
	_ = unix.Madvise(mem, unix.MADV_HUGEPAGE) // only a hint, which a kernel may refuse
}
