//go:build invariants || race

package invariant

// Enabled says that assertions are checked.
const Enabled = true
