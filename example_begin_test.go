package untorn_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn"
)

// Begin takes no lock, so the caller must run the transaction again after a conflict.
func ExampleEngine_Begin() {
	db, _, done := scratch()
	defer done()
	key := []byte("guests")
	check(db.Put(key, []byte("alice")))

	addCarol := func(attempt int) error {
		tx, err := db.Begin(context.Background())
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // After Commit, it does nothing.

		guests, err := tx.Get(key)
		if err != nil {
			return err
		}
		if attempt == 1 { // Another writer changes the key that the transaction has read.
			check(db.Put(key, []byte("alice, bob")))
		}
		if err := tx.Put(key, append(guests, ", carol"...)); err != nil {
			return err
		}
		return tx.Commit()
	}

	for attempt := 1; ; attempt++ {
		err := addCarol(attempt)
		if !errors.Is(err, untorn.ErrConflict) {
			check(err)
			break
		}
		fmt.Println("attempt", attempt, "had a conflict")
	}

	guests, err := db.Get(key)
	check(err)
	fmt.Printf("%s\n", guests)
	// Output:
	// attempt 1 had a conflict
	// alice, bob, carol
}
