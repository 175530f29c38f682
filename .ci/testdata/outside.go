// Command outside uses the library from a module of its own.
package main

import (
	"errors"
	"log"

	"github.com/untorn-kv/untorn"
)

func main() {
	engine, err := untorn.Open("data.untorn", untorn.Options{Size: 16 << 20})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(engine.Put([]byte("greeting"), []byte("hello")), engine.Close()); err != nil {
		log.Fatal(err)
	}
}
