package manual

import "github.com/untorn-kv/untorn"

var (
	events  []untorn.Item
	keys    [][]byte
	lastKey []byte
)
