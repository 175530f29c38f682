// Package contract decides whether writes to a path are durable without fsync.
//
// That holds when a completed direct write survives power loss and an aligned
// 4 KiB write is never torn. A wrong yes loses data and a wrong no costs some
// speed, so whatever is unknown counts as no.
//
// [Gather] collects the [Facts] about a path from the kernel and the drive. It
// only reads, takes no lock, and works on a device that is in use. [Judge], a
// pure function, turns them into a [Report] of four clauses:
//
//	cache   no volatile cache holds a completed write
//	atomic  no 4 KiB block is torn by power loss
//	health  nothing says that the drive's power-loss backup has failed
//	direct  writes reach the device with no page cache and no metadata change
//
// The report also says where a flush is known not to help either: see
// [Report.NotDurable]. There, only what is known counts.
//
// A [Watcher] gathers the facts again and again, for a volume that stays open.
//
// The package imports the standard library, x/sys and nvmeid, and is safe for
// concurrent use. Outside Linux it can learn nothing, and answers unknown.
package contract

import (
	"fmt"
	"strings"
)

// blockBytes is the unit in which the engine writes.
const blockBytes = 4096

// Assumptions are the operator's word for a device that does not report the
// truth in its favour, such as a RAID card with a battery. A false one loses
// acknowledged writes when the power fails. None overrides health or direct.
type Assumptions struct {
	ProtectedCache bool // a completed write survives power loss
	AtomicWrites   bool // an aligned 4 KiB write is never torn
}

// Status is the outcome of one clause.
type Status string

// A clause holds when it is Met, Assumed or NotRead.
const (
	Met     Status = "met"
	NotMet  Status = "not-met"
	Unknown Status = "unknown"
	Assumed Status = "assumed"
	// NotRead is for health alone. The process may not read the drive's SMART log, or
	// cannot see which drive holds the volume, so a failure would go unnoticed.
	NotRead Status = "not-read"
)

// A Clause is one condition of the contract, judged.
type Clause struct {
	ID       string `json:"id"` // "cache", "atomic", "health" or "direct"
	Status   Status `json:"status"`
	Evidence string `json:"evidence"`
	Remedy   string `json:"remedy"` // empty if there is nothing to do
}

// Holds reports whether the clause allows fsync-free mode.
func (c Clause) Holds() bool { return c.Status.holds() }

func (s Status) holds() bool { return s == Met || s == Assumed || s == NotRead }

// A Report is the judgement of one path. Its text is for people and may change;
// it contains no control characters.
type Report struct {
	// Met is whether all four clauses hold.
	Met bool `json:"met"`
	// Mode is what the engine chooses when left to itself: "fsync-free" or "sync".
	Mode string `json:"mode"`
	// AtomicWriteBytes is the smallest power-fail atomic unit that the drives
	// state, or 0 if one states none. Assumptions do not change it.
	AtomicWriteBytes int64 `json:"atomic_write_bytes"`
	// NeedsDSync is whether a write must also pass through the kernel's data sync
	// (RWF_DSYNC or fdatasync) before it is acknowledged, because the contract
	// could stop holding between two checks. It is true for every file that meets
	// the contract, since a copy can come to share its extents, and for a raw drive
	// whose cache is merely off and not assumed, since a reset can turn it on.
	NeedsDSync bool `json:"needs_dsync"`
	// Layers describes what lies under the path, from the top down, a line each.
	Layers []string `json:"layers"`
	// Clauses are cache, atomic, health and direct, in that order.
	Clauses []Clause `json:"clauses"`
	// NotDurable says why a power cut is known to lose writes even after a flush,
	// with a remedy for each reason. Unless it is empty, the engine writes in no mode.
	// It is empty if the cache is assumed, and for storage that vanishes as a whole,
	// such as tmpfs.
	NotDurable []string `json:"not_durable"`
	// Warnings say what could not be seen, and when sync mode is unsafe too.
	Warnings []string `json:"warnings"`
}

// Reasons explains the verdict in one line: each clause that does not hold, with
// its evidence and remedy, or else what was met and what was assumed.
func (r Report) Reasons() string {
	var reasons []string
	for _, c := range r.Clauses {
		switch {
		case r.Met || c.Status == Assumed:
			reasons = append(reasons, c.ID+" "+string(c.Status))
		case c.Holds():
		case c.Remedy == "":
			reasons = append(reasons, fmt.Sprintf("%s %s: %s", c.ID, c.Status, c.Evidence))
		default:
			reasons = append(reasons, fmt.Sprintf("%s %s: %s (remedy: %s)", c.ID, c.Status, c.Evidence, c.Remedy))
		}
	}
	return strings.Join(reasons, "; ")
}

// Check gathers the facts about path and judges them.
func Check(path string, a Assumptions) (Report, error) {
	f, err := Gather(path)
	if err != nil {
		return Report{}, err
	}
	return Judge(f, a), nil
}
