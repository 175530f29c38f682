package blockdev

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestRoomIsNotCountedInTheBestSizeForIO(t *testing.T) {
	virtiofs := unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096, Blocks: 1 << 18, Bavail: 1 << 10}
	halfHoles := unix.Stat_t{Size: 2 << 20, Blocks: 1 << 20 / 512}
	if got, want := countedRoom(&virtiofs, &halfHoles), (Room{Total: 1 << 30, Free: 3 << 20}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
