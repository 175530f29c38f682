//go:build !race

package index

func adviseHugePages([]byte) {}
