package manual

import "github.com/untorn-kv/untorn"

var (
	add        func(tx *untorn.Tx, account string, amount int) error
	runningKey func(waiting []byte) []byte
)
