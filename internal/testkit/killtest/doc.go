// Package killtest holds only tests. They kill a process while it writes to a real file, and check that
// every acknowledged write is there afterwards.
package killtest
