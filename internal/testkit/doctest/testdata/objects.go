package manual

import "github.com/untorn-kv/untorn/objects"

var store *objects.Store
