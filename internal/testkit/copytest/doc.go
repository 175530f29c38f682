// Package copytest tests the copies that are made of a volume while it changes: chains of
// incremental backups, and standbys. It also has their benchmarks. The power cuts are in crashtest,
// and the killed processes in the tests of the command.
package copytest
