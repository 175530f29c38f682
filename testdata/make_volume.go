//go:build ignore

// This program made the volumes that internal/testkit/crashtest/upgrade_test.go lists as generated.
// Copy it into a checkout of the release that is to write the volume, and run it there:
//
//	go run make_volume.go [-full] [-killed] PATH && gzip -9 -n PATH
//
// It prints how many keys it stored and how many of them it overwrote. The test needs both numbers.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/untorn-kv/untorn"
)

// The test has the same two functions. The contents repeat, so that the volume compresses well.
func key(n int) []byte { return fmt.Appendf(nil, "%04x%296s", n*40503&0xffff, "") }

func value(n int, fill byte) []byte {
	return bytes.Repeat([]byte{fill}, []int{20, 100, 700, 4096, 20000}[n%5])
}

func main() {
	full := flag.Bool("full", false, "store keys until one is refused")
	killed := flag.Bool("killed", false, "exit without closing the volume")
	flag.Parse()
	e, err := untorn.Open(flag.Arg(0), untorn.Options{Size: 16 << 20})
	if err != nil {
		log.Fatal(err)
	}
	accepted := func(err error) bool {
		if err != nil && !errors.Is(err, untorn.ErrFull) {
			log.Fatal(err)
		}
		return err == nil
	}

	keys, overwritten := 0, 0
	for _, step := range []int{20, 1} {
		for *full || keys < 400 {
			var b untorn.Batch
			for n := keys; n < keys+step; n++ {
				b.Put(key(n), value(n, 'a'))
			}
			if !accepted(e.Apply(&b)) {
				break
			}
			keys += step
		}
	}
	// On a full volume, overwrites use up what is kept for them.
	for overwritten < 100 && accepted(e.Put(key(3*overwritten), value(3*overwritten, 'b'))) {
		overwritten++
	}
	fmt.Println(keys, "keys,", overwritten, "overwritten")
	if !*killed {
		accepted(e.Close())
	}
}
