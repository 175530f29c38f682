package objects

import (
	"fmt"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestVersion1OpensOnAFullVolume(t *testing.T) {
	e := enginetest.Open(t, newDisk(t, simdisk.Conforming).Path(), untorn.Options{})
	for key, value := range version1 {
		ok(t, e.Put([]byte(key), []byte(value)))
	}
	var n int
	for size := 256 << 10; size > 0; size /= 8 {
		var err error
		for ; err == nil; n++ {
			err = e.Put(fmt.Appendf(nil, "filler %d", n), content(1, size))
		}
		wantError(t, err, untorn.ErrFull)
	}
	s := must(New(e, []byte("p")))
	must(get(s, "large"))
	ok(t, s.Delete("large"))
	must(e.Stat(s.versionKey()))
}
