// Package untorn is an embedded, ordered key-value store for programs in which every write must be
// durable. When a write returns nil, it survives a crash or a power cut.
//
// # Opening a volume
//
// The data lives in a volume, which is one preallocated file or one raw block device. [Open]
// returns an [Engine], the counterpart of bbolt's DB. With Options.MaxSize set, Open creates a
// missing file, and the file grows as needed up to that size. Prepare a block device with [Format]
// first.
//
//	db, err := untorn.Open("app.untorn", untorn.Options{MaxSize: 10 << 30})
//	if err != nil {
//		return err
//	}
//	defer db.Close()
//
// # Reading and writing keys
//
// Single reads and writes need no transaction, and are linearizable. Keys and values are byte
// slices, and a missing key is [ErrNotFound].
//
//	err = db.Put([]byte("user/alice"), profile)
//	profile, err = db.Get([]byte("user/alice"))
//	err = db.Delete([]byte("user/alice"))
//
// The engine copies what you pass in, and you may keep what it returns. The exception is a
// [Cursor], whose key and value are valid only until it moves. All keys share one sorted key space.
// For the equivalent of a bbolt bucket, use a [Namespace].
//
// # Writing many keys
//
// An Engine is safe for concurrent use, and concurrent writes are committed to disk together. A
// loop that calls Put from one goroutine waits for the disk on every call. For throughput, write
// from many goroutines, or start the writes in a [WriteGroup] and wait once:
//
//	writes := db.NewWriteGroup()
//	for _, event := range events {
//		writes.PutAsync(event.Key, event.Value)
//	}
//	err = writes.Wait()
//
// Each write in a group succeeds or fails separately. To make several changes atomically, collect
// them in a [Batch] and call [Engine.Apply].
//
// # Iterating
//
// [Engine.Scan] loops over a prefix or a range in byte order:
//
//	for item, err := range db.Scan(untorn.ScanOptions{Prefix: []byte("user/")}) {
//		if err != nil {
//			return err
//		}
//		fmt.Printf("%s = %s\n", item.Key, item.Value)
//	}
//
// Use a [Cursor] to seek or change direction, [Engine.Count] to count a range, [Engine.List] to
// list keys like a directory, and [Engine.GetMany] to fetch many keys in parallel.
//
// # Transactions and snapshots
//
// When a write depends on a read, use [Engine.Update], which runs a serializable transaction:
//
//	err = db.Update(ctx, func(tx *untorn.Tx) error {
//		job, err := tx.Get([]byte("waiting/7"))
//		if err != nil {
//			return err
//		}
//		return errors.Join(tx.Delete([]byte("waiting/7")), tx.Put([]byte("running/7"), job))
//	})
//
// Unlike in bbolt, write transactions run concurrently, and Update calls the function again after a
// conflict. The function must therefore have no side effects outside the transaction.
// [Engine.Begin] starts a transaction that you commit, and retry, yourself.
//
// For several reads from one consistent state, use [Engine.View] or [Engine.Snapshot]. Keep
// snapshots short, because old versions of keys use disk space until the snapshot is closed.
//
// # Durability
//
// On most disks, each commit ends with one flush, which all the writes in that commit share. The
// engine skips the flush where it can establish that none is needed, as on some NVMe drives with
// power-loss protection. See [Mode] and package [github.com/untorn-kv/untorn/contract].
//
// # Operating a volume
//
// The engine reclaims the space of deleted and overwritten values in the background, so there is no
// compaction to call. Use [Engine.Backup] and [Restore] to copy a volume, [Engine.Grow] and
// [Engine.Shrink] to resize it, [Engine.Verify] to check it, [Salvage] to rescue data from a damaged
// one, and [Engine.Stats] to monitor it. For tests, package
// [github.com/untorn-kv/untorn/untorntest] provides an engine in memory.
//
// The manual is in the repository's docs folder. docs/from-bbolt.md shows bbolt's calls beside
// untorn's, and how to import a bbolt database. To migrate from any other store, use [Load].
// Contributors should start with docs/architecture.md.
package untorn
