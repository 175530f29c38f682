package host

import "unsafe"

// Aligned returns a buffer whose address suits direct I/O.
func Aligned(sizeBytes int) []byte {
	const blockBytes = 4096
	buf := make([]byte, sizeBytes+blockBytes)
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) % blockBytes)
	return buf[skip : skip+sizeBytes : skip+sizeBytes]
}
