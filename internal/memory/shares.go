package memory

import "math"

// Shares says how much of an engine's budget each use may take, in bytes. None of this memory
// can be taken back by the kernel.
type Shares struct {
	// Index is for the decoded index. Zero means no limit.
	Index int64
	// CacheTable is for the table that finds values in the cache.
	CacheTable int64
	// Commit is for the values of one commit. Three commits can be under way. A larger commit
	// saves flushes, until the device's bandwidth is the limit.
	Commit int64
	// Conflicts is for the keys of the recent writes that transactions are checked against.
	Conflicts int64
	// Reads is for the buffers of the reads that are at the device.
	Reads int64
	// ReadAhead is for what all scans together have read ahead of their callers.
	ReadAhead int64
	// Watch is for the changes that wait for watchers.
	Watch int64
	// Idle is for the I/O buffers that are kept for reuse.
	Idle int64
}

// unlimited stands for the budget on a system that does not say how much memory it has.
const unlimited = math.MaxInt64 / 2

// budgetFor returns the process's budget under a limit on its memory. It is a quarter of
// the first GiB and half of the rest, which leaves a small container most of its memory.
func budgetFor(limit int64) int64 {
	const small = 1 << 30
	if limit == 0 {
		return unlimited
	}
	return min(limit, small)/4 + max(limit-small, 0)/2
}

// divide shares out one engine's budget. The buffers get a fraction of it, up to the size past
// which they gain nothing, and the index gets the rest.
func divide(budget int64) Shares {
	s := Shares{
		CacheTable: budget / 16,
		Commit:     min(budget/24, 8<<20),
		Conflicts:  min(budget/16, 32<<20),
		Reads:      min(budget/16, 40<<20),
		ReadAhead:  min(budget/16, 64<<20),
		Watch:      min(budget/32, 32<<20),
		Idle:       min(budget/4, 64<<20),
	}
	if budget < unlimited {
		s.Index = max(1, budget-s.Total())
	}
	return s
}

// Total adds the shares up.
func (s Shares) Total() int64 {
	return s.Index + s.CacheTable + 3*s.Commit + s.Conflicts + s.Reads + s.ReadAhead + s.Watch + s.Idle
}

// Ample returns the shares of an engine that has all the memory that it can use.
func Ample() Shares { return divide(unlimited) }
