package main

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// limitUnsent bounds the bytes that the kernel queues for a client that is not reading, which would be
// up to 4 MiB for each connection. Bytes in flight are not limited. Accepted sockets inherit the setting.
func limitUnsent(_, _ string, conn syscall.RawConn) error {
	const unsent = 128 << 10
	var err error
	controlErr := conn.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsent) })
	return errors.Join(controlErr, err)
}
