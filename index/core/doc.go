// Package core has what both halves of the index need: spans of keys, the encoding of entries, summaries
// of their versions and expiries, and the errors that report damage.
//
// This package is not for users of untorn. Its API may change freely between releases.
//
// It keeps no state and has no locks. Bytes from the disk must pass [EachEntry] or [DecodeLeaf]
// before the other decoders read them, because those check nothing.
package core
