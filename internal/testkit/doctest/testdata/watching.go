package manual

import "github.com/untorn-kv/untorn"

var (
	position   untorn.Position
	startAgain func() error
)
