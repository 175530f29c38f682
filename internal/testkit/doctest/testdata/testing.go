package manual

import (
	"testing"

	"github.com/untorn-kv/untorn"
)

var (
	openAccounts, checkBalances func(*testing.T, *untorn.Engine)
	transfer                    func(db *untorn.Engine, from, to string, amount int) error
)
