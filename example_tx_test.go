package untorn_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/untorn-kv/untorn"
)

// A ledger: many goroutines move money, and an audit always finds the same total.
func ExampleEngine_Update_ledger() {
	db, _, done := scratch()
	defer done()
	check(db.Put([]byte("account/alice"), []byte("100")))
	check(db.Put([]byte("account/bob"), []byte("0")))

	errOverdrawn := errors.New("overdrawn")
	add := func(tx *untorn.Tx, account string, amount int) error {
		key := []byte("account/" + account)
		value, err := tx.Get(key)
		if err != nil {
			return err
		}
		balance, err := strconv.Atoi(string(value))
		if err != nil {
			return err
		}
		if balance+amount < 0 {
			return errOverdrawn
		}
		return tx.Put(key, []byte(strconv.Itoa(balance+amount)))
	}
	audit := func() (total int) {
		for item, err := range db.Scan(untorn.ScanOptions{Prefix: []byte("account/")}) { // One moment.
			check(err)
			balance, err := strconv.Atoi(string(item.Value))
			check(err)
			total += balance
		}
		return total
	}

	var transfers sync.WaitGroup
	for range 50 { // Only 33 of them can succeed.
		transfers.Go(func() {
			err := db.Update(context.Background(), func(tx *untorn.Tx) error {
				if err := add(tx, "bob", +3); err != nil {
					return err
				}
				return add(tx, "alice", -3) // An error here undoes the line above.
			})
			if !errors.Is(err, errOverdrawn) {
				check(err)
			}
		})
	}
	fmt.Println("total meanwhile:", audit())
	transfers.Wait()

	bob, err := db.Get([]byte("account/bob"))
	check(err)
	fmt.Printf("bob has %s of %d\n", bob, audit())
	// Output:
	// total meanwhile: 100
	// bob has 99 of 100
}

// A queue: each job is claimed by exactly one worker, oldest first.
func ExampleEngine_Update_queue() {
	db, _, done := scratch()
	defer done()
	for n := range 20 {
		db.PutAsync(fmt.Appendf(nil, "waiting/%08d", n), fmt.Appendf(nil, "job %d", n))
	}
	check(db.Sync())

	claim := func() (job []byte, err error) {
		err = db.Update(context.Background(), func(tx *untorn.Tx) error {
			job = nil // The function may run again.
			for item, err := range tx.Scan(untorn.ScanOptions{Prefix: []byte("waiting/"), Limit: 1}) {
				if err != nil {
					return err
				}
				job = item.Value
				id := item.Key[len("waiting/"):]
				return errors.Join(tx.Delete(item.Key), tx.Put(append([]byte("running/"), id...), job))
			}
			return nil
		})
		return job, err
	}

	var workers sync.WaitGroup
	claimed := make(chan []byte, 100)
	for range 4 {
		workers.Go(func() {
			for {
				job, err := claim()
				check(err)
				if job == nil {
					return
				}
				claimed <- job // The claim is durable, so the work can begin.
			}
		})
	}
	workers.Wait()
	fmt.Println(len(claimed), "jobs claimed")
	// Output: 20 jobs claimed
}

func ExampleEngine_Snapshot() {
	db, _, done := scratch()
	defer done()
	check(db.Put([]byte("price"), []byte("10")))

	snapshot, err := db.Snapshot()
	check(err)
	check(db.Put([]byte("price"), []byte("12")))

	then, err := snapshot.Get([]byte("price"))
	check(errors.Join(err, snapshot.Close()))
	now, err := db.Get([]byte("price"))
	check(err)
	fmt.Printf("%s then, %s now\n", then, now)
	// Output: 10 then, 12 now
}

func ExampleEngine_PutIfAbsent() {
	db, _, done := scratch()
	defer done()
	for _, owner := range []string{"first", "second"} {
		stored, err := db.PutIfAbsent([]byte("lock"), []byte(owner))
		check(err)
		fmt.Println(owner, stored)
	}
	// Output:
	// first true
	// second false
}
