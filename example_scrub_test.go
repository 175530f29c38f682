package untorn_test

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/untorn-kv/untorn"
)

func ExampleEngine_Scrub() {
	db, _, done := scratch()
	defer done()
	inFile := func(text string) bool {
		raw, err := os.ReadFile(db.Path())
		check(err)
		return bytes.Contains(raw, []byte(text))
	}

	check(db.Put([]byte("users/1234/address"), []byte("12 Example Street")))
	check(db.Delete([]byte("users/1234/address")))
	fmt.Println("after Delete:", inFile("Example Street"))

	check(db.Scrub(context.Background(), untorn.ScrubOptions{}))
	fmt.Println("after Scrub:", inFile("Example Street"), inFile("users/1234"))
	// Output:
	// after Delete: true
	// after Scrub: false false
}
