// Package erasetest holds only tests and a benchmark, of Engine.Scrub. They store keys and values that
// bear marks, and after a scrub they search the raw bytes of the volume for the marks of what is gone.
package erasetest
