package untorn_test

import (
	"context"
	"fmt"

	"github.com/untorn-kv/untorn"
)

func ExampleNamespace() {
	db, _, done := scratch()
	defer done()
	check(db.Namespace("users").Put([]byte("alice"), []byte("Lisbon")))
	check(db.Namespace("users").Put([]byte("bob"), []byte("Oslo")))
	check(db.Namespace("teams").Put([]byte("alice"), []byte("storage")))

	for item, err := range db.Namespace("users").Scan(untorn.ScanOptions{}) {
		check(err)
		fmt.Printf("%s lives in %s\n", item.Key, item.Value)
	}
	// Output:
	// alice lives in Lisbon
	// bob lives in Oslo
}

func ExampleNamespace_NextSequence() {
	db, _, done := scratch()
	defer done()
	for _, dish := range []string{"soup", "pie"} {
		var id uint64
		check(db.Update(context.Background(), func(tx *untorn.Tx) (err error) {
			orders := tx.Namespace("orders")
			id, err = orders.NextSequence()
			if err != nil {
				return err
			}
			return orders.Put(fmt.Appendf(nil, "%020d", id), []byte(dish))
		}))
		fmt.Println(id, dish)
	}
	// Output:
	// 1 soup
	// 2 pie
}

func ExampleNamespace_Key() {
	db, _, done := scratch()
	defer done()
	prices := db.Namespace("prices")
	check(prices.Put([]byte("coffee"), []byte("3")))

	// Replace the whole namespace at once.
	var batch untorn.Batch
	batch.DeleteRange(prices.Bounds())
	batch.Put(prices.Key([]byte("tea")), []byte("2"))
	check(db.Apply(&batch))

	for entry, err := range prices.List(untorn.ListOptions{}) {
		check(err)
		fmt.Printf("%s\n", entry.Key)
	}
	// Output: tea
}

func ExampleNamespaces() {
	db, _, done := scratch()
	defer done()
	tenants := db.Namespace("tenants")
	check(tenants.Namespace("acme").Put([]byte("plan"), []byte("free")))
	check(tenants.Namespace("globex").Create())
	check(tenants.Namespace("initech").Namespace("users").Put([]byte("peter"), nil))
	check(tenants.Namespace("acme").Drop())

	for name, err := range untorn.Namespaces(tenants) {
		check(err)
		fmt.Println(name)
	}
	// Output:
	// globex
	// initech
}
