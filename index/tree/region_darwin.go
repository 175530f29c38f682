//go:build !race

package tree

func adviseHugePages([]byte) {}
