package admin

import (
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

// Primary returns the volume of the service that listens on socket, for [untorn.NewStandby] in
// another process. It does not connect until it is used, and it connects anew for each use, so the
// service may be restarted meanwhile. A socket from [ListenReadOnly] is enough.
func Primary(socket string) untorn.Primary { return remote.At(socket) }
