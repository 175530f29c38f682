// Package livenesstest holds only tests and benchmarks. They check that writes which fit finish with a
// bounded amount of work, also on a nearly full volume and beside readers that stall, and that
// the engine then comes to rest.
package livenesstest
