package untorn_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/untorn-kv/untorn"
)

func ExampleEngine_PutUntil() {
	db, _, done := scratch()
	defer done()

	check(db.PutUntil([]byte("sessions/new"), []byte("alice"), time.Now().Add(30*time.Minute)))
	check(db.PutUntil([]byte("sessions/old"), []byte("bob"), time.Now().Add(-time.Minute)))

	for item, err := range db.Scan(untorn.ScanOptions{Prefix: []byte("sessions/")}) {
		check(err)
		fmt.Printf("%s expires in %v\n", item.Key, time.Until(item.Expires).Round(10*time.Minute))
	}
	// Output: sessions/new expires in 30m0s
}

// A lease is a key that only one holder can create, and that goes away if its holder does.
func ExampleTx_PutUntil() {
	db, _, done := scratch()
	defer done()

	acquire := func(name string) (holder string) {
		check(db.Update(context.Background(), func(tx *untorn.Tx) error {
			value, err := tx.Get([]byte("lease"))
			if holder = string(value); errors.Is(err, untorn.ErrNotFound) || holder == name {
				holder = name
				return tx.PutUntil([]byte("lease"), []byte(name), time.Now().Add(time.Hour))
			}
			return err
		}))
		return holder
	}
	fmt.Println(acquire("alice"), acquire("bob"))
	// Output: alice alice
}
