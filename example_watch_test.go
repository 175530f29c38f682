package untorn_test

import (
	"context"
	"fmt"

	"github.com/untorn-kv/untorn"
)

func ExampleEngine_Watch() {
	db, _, done := scratch()
	defer done()
	check(db.Put([]byte("jobs/1"), []byte("resize")))

	// catchUp prints the changes since a position, and returns the position that they lead to.
	catchUp := func(after untorn.Position) untorn.Position {
		for change, err := range db.Watch(context.Background(), untorn.WatchOptions{Prefix: []byte("jobs/"), After: after}) {
			check(err)
			if change.Kind == untorn.ChangeMark {
				return change.Position // Without this, the loop would wait for the next commit.
			}
			fmt.Printf("%v %s %q\n", change.Kind, change.Key, change.Value)
		}
		return after
	}
	saved := catchUp(untorn.Position{}).String()

	check(db.Delete([]byte("jobs/1")))
	check(db.Put([]byte("jobs/2"), []byte("encode")))
	check(db.Put([]byte("users/ann"), []byte("not watched")))

	position, err := untorn.ParsePosition(saved)
	check(err)
	catchUp(position)
	// Output:
	// put jobs/1 "resize"
	// delete jobs/1 ""
	// put jobs/2 "encode"
}

func ExampleSnapshot_Position() {
	db, _, done := scratch()
	defer done()
	check(db.Put([]byte("old"), nil))

	var now untorn.Position
	check(db.View(func(s *untorn.Snapshot) error {
		now = s.Position()
		return nil
	}))
	go db.PutAsync([]byte("new"), nil)

	for change, err := range db.Watch(context.Background(), untorn.WatchOptions{After: now}) {
		check(err)
		if change.Kind == untorn.ChangePut {
			fmt.Printf("%s\n", change.Key)
			break
		}
	}
	// Output: new
}
