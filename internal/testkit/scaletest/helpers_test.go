package scaletest

import "github.com/untorn-kv/untorn/internal/testkit/enginetest"

var must = enginetest.Must
