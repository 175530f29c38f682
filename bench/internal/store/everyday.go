package store

import (
	"io"
	"iter"
)

// An EverydayStore makes and opens one store of the everyday table.
type EverydayStore interface {
	// Load fills an empty folder with data, and leaves the store closed.
	Load(dir string, data Dataset) error
	// Open opens what Load made, and deletes what [DB.Append] has added since.
	Open(dir string, data Dataset) (DB, error)
}

// A Dataset is a list of records whose keys are in random order. The batches that
// it yields are valid until the next one is yielded.
type Dataset interface {
	Records() int64
	// Bytes is the size of all keys and values.
	Bytes() int64
	// Shuffled yields the records from first up to end, in the order of the list.
	Shuffled(first, end int64) iter.Seq[[]Pair]
	// Sorted yields the records before end in key order, in batches of many MiB.
	Sorted(end int64) iter.Seq[[]Pair]
}

// AppendPrefix starts every key that is given to [DB.Append]. It sorts after the keys of a [Dataset].
const AppendPrefix = 'z'

// A Range is the keys from Start up to but not including End. Nil is no bound.
type Range struct{ Start, End []byte }

// A Visit is shown a key and its value, which are valid until it returns. It
// reports whether to go on. The value of a missing key is nil.
type Visit func(key, value []byte) bool

// A DB does each job of the everyday table in its store's best ordinary way. It is safe
// for concurrent use. A buf has room for one value, and is for stores that must copy.
type DB interface {
	Read(key, buf []byte, visit Visit) error
	// ReadTogether reads the keys one after another from one snapshot.
	ReadTogether(keys [][]byte, buf []byte, visit Visit) error
	// Scan visits a range until visit declines. A limit other than zero says
	// after how many keys visit will decline, for stores that read ahead.
	Scan(r Range, reverse bool, limit int, visit Visit) error
	// List is a forward Scan of the keys after a given one, without their values.
	List(after []byte, limit int, visit Visit) error

	// Walk is a forward Scan with a cursor, which is told no limit.
	Walk(start []byte, visit Visit) error
	// Join calls use with a cursor on each of two ranges of one snapshot.
	Join(left, right Range, use func(left, right Cursor)) error
	Count(r Range) (int64, error)

	// Put returns when the write is durable, as Modify and Append do.
	Put(key, value []byte) error
	// Modify atomically replaces the value of an existing key with what change makes of it.
	Modify(key, buf []byte, change func(old []byte) []byte) error
	// Append atomically stores pairs, which are sorted and follow all earlier ones.
	// Only one goroutine may call it at a time.
	Append(pairs []Pair) error
	io.Closer
}

// A Cursor returns the next pair of its range on each call, and a nil key at the
// end or after an error, which [DB.Join] returns. A pair is valid until the next call.
type Cursor func() (key, value []byte)

// A Tunable is a DB whose best settings depend on the number of writers.
type Tunable interface {
	// Tunings returns a function for each setting that is worth trying. Call one while nobody writes.
	Tunings(writers int) []func()
}

// A Settler is a DB whose background work can be waited for.
type Settler interface{ Settle() }
