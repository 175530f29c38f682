//go:build !linux

package refit

import "errors"

func unshare(string, int64, int64) error { return errors.ErrUnsupported }
