// Package invariant asserts what each part of the core states at its head. The
// assertions cost nothing unless the build has the tag "invariants" or the race detector.
package invariant

// Check panics unless ok. Guard a condition that is costly to work out with [Enabled].
func Check(ok bool, rule string) {
	if Enabled && !ok {
		panic("untorn: an invariant is broken: " + rule)
	}
}
