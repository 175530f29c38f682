// Package crashtest holds only tests. They run the public API on a simulated disk,
// cut its power and fail its requests, and compare what is left with what was
// acknowledged. docs/internals-testing.md says what they cover, and how to run them long.
package crashtest
