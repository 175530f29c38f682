// Package scaletest holds only benchmarks, of volumes with millions of keys and of volumes that grow.
// docs/sizing.md has their results.
package scaletest
