package objects

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/untorn-kv/untorn"
)

// These errors are wrapped with the name of the object, so test for them with [errors.Is].
var (
	// ErrNotFound means that the object or upload does not exist. It also matches
	// [fs.ErrNotExist] and [untorn.ErrNotFound].
	ErrNotFound error = notFound{}
	// ErrCondition means that IfAbsent or IfMatch did not hold, so nothing was changed.
	ErrCondition = errors.New("the condition does not hold")
	// ErrPart means that a part's number is out of range or out of order, or that the upload has no such part.
	ErrPart = errors.New("invalid part")
)

type notFound struct{}

func (notFound) Error() string { return "not found" }

func (notFound) Is(target error) bool {
	return target == fs.ErrNotExist || target == untorn.ErrNotFound
}

// orNotFound turns the engine's error for a missing key into this package's.
func orNotFound(err error) error {
	if errors.Is(err, untorn.ErrNotFound) {
		return ErrNotFound
	}
	return err
}

func opError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %.200q: %w", op, name, err)
}

func tooLarge(what string, size, limit int) error {
	return fmt.Errorf("%s has %d bytes, and the limit is %d: %w", what, size, limit, untorn.ErrTooLarge)
}

func checkName(name string) error {
	if name == "" {
		return fmt.Errorf("an object needs a name: %w", untorn.ErrEmptyKey)
	}
	if len(name) > MaxNameSize {
		return tooLarge("the name", len(name), MaxNameSize)
	}
	return nil
}

// checkInfo checks all that a caller says of a new object.
func checkInfo(info Info) error {
	size := len(info.ContentType)
	for key, value := range info.Metadata {
		size += len(key) + len(value)
	}
	if size > MaxMetadataSize {
		return tooLarge("the metadata", size, MaxMetadataSize)
	}
	return errors.Join(checkName(info.Name), checkChecksum(info.Checksum))
}

func checkChecksum(checksum string) error {
	if len(checksum) > MaxChecksumSize {
		return tooLarge("the checksum", len(checksum), MaxChecksumSize)
	}
	return nil
}
