//go:build !race

package index

const shrink = 1
