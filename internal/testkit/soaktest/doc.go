// Package soaktest holds only tests. They run an engine for a long time, busy or idle, and check that
// its use of memory, goroutines, descriptors and the disk levels off.
package soaktest
