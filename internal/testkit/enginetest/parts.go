package enginetest

import (
	"reflect"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/engine/checkpoint"
	"github.com/untorn-kv/untorn/internal/engine/commit"
)

// Part returns the part of an engine that has type T, such as *store.Store. It reads a private
// field, so that the library need export nothing for the sake of its tests.
func Part[T any](e *untorn.Engine) T {
	for _, field := range reflect.ValueOf(e).Elem().Fields() {
		if field.Type() == reflect.TypeFor[T]() {
			return *(*T)(field.Addr().UnsafePointer())
		}
	}
	panic("an Engine has no field of type " + reflect.TypeFor[T]().String())
}

// Checkpoint makes a checkpoint now.
func Checkpoint(e *untorn.Engine) error { return Part[*checkpoint.Checkpointer](e).Save(nil) }

// HoldCheckpoints keeps any checkpoint from starting until release is called.
func HoldCheckpoints(e *untorn.Engine) (release func()) {
	return Part[*checkpoint.Checkpointer](e).Pause()
}

// NearlyBlocked says that a few more commits would have to wait for a checkpoint.
func NearlyBlocked(e *untorn.Engine) bool {
	b := Part[commit.Intake](e).Backlog()
	return b.Ring-b.Used < 128 || b.Dirty > 95
}
