// Package indextest has what the tests of index/tree and index/tiers share: a disk that checks how it is
// used, families of keys, a model of an ordered map, and checks of scans and of damage.
package indextest
