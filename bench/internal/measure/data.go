package measure

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
)

// A Key is 16 hex digits, as long as db_bench's keys.
type Key [16]byte

// Set makes k the key of a record. Records that follow each other have keys
// far apart, and no two have the same.
func (k *Key) Set(record int64) []byte { return k.SetNumber(Scramble(record)) }

// SetNumber makes k the digits of n, so that keys sort as their numbers do.
func (k *Key) SetNumber(n uint64) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], n)
	hex.Encode(k[:], raw[:])
	return k[:]
}

// Scramble is SplitMix64's output function, which is one-to-one.
func Scramble(n int64) uint64 {
	x := uint64(n) + 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// InKeyOrder returns the records 0 to count-1, sorted by key.
func InKeyOrder(count int64) []int64 {
	records := make([]int64, count)
	for i := range records {
		records[i] = int64(i)
	}
	slices.SortFunc(records, func(a, b int64) int { return cmp.Compare(Scramble(a), Scramble(b)) })
	return records
}

// Values are windows on a pool of random bytes: they do not compress, cost
// nothing to make, and can be checked when they are read back.
type Values struct {
	pool      []byte
	sizeBytes uint64
}

const poolBytes = 1 << 20

// NewValues returns the same values on every call with one size.
func NewValues(sizeBytes int) Values {
	pool := make([]byte, poolBytes+sizeBytes)
	Randomize(pool)
	return Values{pool, uint64(sizeBytes)}
}

// Randomize fills buf with bytes that do not compress.
func Randomize(buf []byte) {
	_, _ = rand.NewChaCha8([32]byte{}).Read(buf) // never fails
}

// Of returns a record's value, which the caller must not change.
func (v Values) Of(record int64) []byte {
	return v.pool[Scramble(record)%poolBytes&^7:][:v.sizeBytes]
}

// Match checks a value's length and both its ends. To compare all of it would
// add to the cost of every read.
func (v Values) Match(record int64, got []byte) bool {
	want := v.Of(record)
	tail := len(want) - 8
	return len(got) == len(want) && [8]byte(got) == [8]byte(want) && [8]byte(got[tail:]) == [8]byte(want[tail:])
}

// Zipfian draws records with YCSB's skew: record i has a weight of
// 1/(i+1)^0.99. The loop reads the draws from this table, as one takes longer
// than a cached read. Each record gets its share of the table, which is then shuffled.
func Zipfian(records int64, draws int) []uint32 {
	weight := func(record int64) float64 { return math.Pow(float64(record+1), -0.99) }
	total := 0.0
	for record := range records {
		total += weight(record)
	}
	table, sum := make([]uint32, 0, draws), 0.0
	for record := range records {
		sum += weight(record)
		for len(table) < int(math.Round(sum/total*float64(draws))) {
			table = append(table, uint32(record))
		}
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(table), func(i, j int) { table[i], table[j] = table[j], table[i] })
	return table
}
