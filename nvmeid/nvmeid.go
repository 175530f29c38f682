// Package nvmeid asks an NVMe device about itself and decodes the answers.
//
// This package is not for users of untorn. Its API may change freely between releases.
//
// It sends only commands that read: Identify, Get Features and Get Log Page.
// The Decode functions are pure and work everywhere; [Open] works on Linux.
// What the answers mean for durability is package contract's business.
//
// Fields carry the specification's names and its raw values. In particular,
// atomic units count blocks less one.
//
// The package imports only the standard library and x/sys, and has no locks.
package nvmeid

import (
	"errors"
	"fmt"
	"slices"
)

const (
	identifyBytes = 4096
	logBytes      = 512
)

// ErrBadPage means that bytes cannot be the page they were offered as: they are
// of the wrong length, all zero, or contradict themselves.
var ErrBadPage = errors.New("not a valid page")

// A StatusError is a device's refusal of a command: the status field of its
// completion.
type StatusError uint16

func (s StatusError) Error() string {
	return fmt.Sprintf("the device answered NVMe status %#x", uint16(s))
}

func badPage(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadPage, fmt.Sprintf(format, args...))
}

func checkLength(page []byte, want int) error {
	if len(page) != want {
		return badPage("it has %d bytes, not %d", len(page), want)
	}
	return nil
}

// checkFilled refuses a page of zeros, which is what a failed command leaves in
// the buffer and which would read as "no volatile cache" or "no failure".
func checkFilled(page []byte, want int) error {
	if err := checkLength(page, want); err != nil {
		return err
	}
	if slices.Max(page) == 0 {
		return badPage("it is all zeros")
	}
	return nil
}
