package enginetest

import (
	"bytes"
	"fmt"
	"strconv"
)

// markPrefix starts each mark. MarkBytes is the length of one.
const (
	markPrefix = "\x1fMRK"
	MarkBytes  = 16
)

// Mark returns size bytes that [MarksIn] finds as id, also in any piece of them that has twice MarkBytes.
func Mark(id uint64, size int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "%s%012x", markPrefix, withCheck(id)), size/MarkBytes+1)[:size]
}

// withCheck adds check digits to an id of 24 bits, so that the pieces of two marks do not pass for a third.
func withCheck(id uint64) uint64 { return id<<24 | id*0x9e3779b97f4a7c15>>40 }

// MarksIn returns the id of each whole mark in the raw bytes of a volume, with the offset of its first copy.
func MarksIn(raw []byte) map[uint64]int {
	found := map[uint64]int{}
	var last []byte
	for at := 0; ; at += len(markPrefix) {
		i := bytes.Index(raw[at:], []byte(markPrefix))
		if at += i; i < 0 || at+MarkBytes > len(raw) {
			return found
		}
		digits := raw[at+len(markPrefix) : at+MarkBytes]
		if bytes.Equal(digits, last) {
			continue
		}
		last = digits
		n, err := strconv.ParseUint(string(digits), 16, 64)
		if id := n >> 24; err == nil && n == withCheck(id) && found[id] == 0 {
			found[id] = at
		}
	}
}
