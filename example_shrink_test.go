package untorn_test

import (
	"context"
	"fmt"

	"github.com/untorn-kv/untorn"
)

func ExampleEngine_Shrink() {
	db, _, done := scratch()
	defer done()
	ctx := context.Background()
	check(db.Grow(ctx, untorn.GrowOptions{Size: 80 << 20}))
	for day := range 50 {
		check(db.Put(fmt.Appendf(nil, "logs/%02d", day), make([]byte, 1<<20)))
	}

	check(db.DeleteRange([]byte("logs/00"), []byte("logs/45")))
	check(db.Shrink(ctx, untorn.ShrinkOptions{}))
	stats := db.Stats()
	fmt.Println(stats.Keys, "keys in", stats.Space.Total>>20, "MiB")
	// Output: 5 keys in 16 MiB
}
