// Package contract decides whether writes to a file or block device are durable without fsync. The
// engine runs this check itself, in Open and while it runs. Call [Check] to get the answer without
// opening a volume:
//
//	report, err := contract.Check("/dev/nvme0n1", contract.Assumptions{})
//	if err != nil {
//		return err
//	}
//	fmt.Println(report.Met, report.Reasons())
//
// Skipping fsync is safe if a completed direct write survives a power cut, and an aligned 4 KiB
// write is never torn (partly written). This "device contract" is checked as four conditions,
// called clauses:
//
//	cache   no completed write is held in a volatile cache
//	atomic  a power cut cannot tear a 4 KiB block
//	health  the drive does not report a failure of its power-loss protection
//	direct  writes bypass the page cache and change no file-system metadata
//
// Wrongly answering yes could lose data, while wrongly answering no only costs some speed. So a
// clause that cannot be determined counts as not met. The one exception is [NotRead].
//
// The report also says when writes are not durable even with a flush: see Report.NotDurable. That
// is reported only when it is known, and not when it is merely possible.
//
// Check has two steps, which are also available separately. [Gather] collects the [Facts] about a
// path from the kernel and the drive. It only reads, takes no lock, and works on a device that is
// in use. [Judge] is a pure function that turns the facts into a [Report]. A [Watcher] gathers the
// facts repeatedly, for a volume that stays open.
//
// The package imports only the standard library, x/sys and nvmeid, and is safe for concurrent use.
// On systems other than Linux it cannot query the device, and reports the clauses as unknown.
package contract

import (
	"fmt"
	"strings"
)

// blockBytes is the unit in which the engine writes.
const blockBytes = 4096

// Assumptions declare guarantees that a device provides but does not report, as with a
// battery-backed RAID controller. A false assumption can lose acknowledged writes in a power cut.
// The health and direct clauses cannot be assumed.
type Assumptions struct {
	ProtectedCache bool // a completed write survives power loss
	AtomicWrites   bool // an aligned 4 KiB write is never torn
}

// Status is the result of checking one clause.
type Status string

// These are the statuses of a clause. A clause holds if it is Met, Assumed or NotRead.
const (
	Met     Status = "met"
	NotMet  Status = "not-met"
	Unknown Status = "unknown"
	Assumed Status = "assumed"
	// NotRead applies only to the health clause. It means that the process has no permission to
	// read the drive's SMART log, or cannot tell which drive holds the volume. A failure of the
	// drive's power-loss protection would therefore go unnoticed.
	NotRead Status = "not-read"
)

// A Clause is the result for one of the contract's four conditions. Evidence says what was
// observed, and Remedy says what to do about it.
type Clause struct {
	ID       string `json:"id"` // "cache", "atomic", "health" or "direct"
	Status   Status `json:"status"`
	Evidence string `json:"evidence"`
	Remedy   string `json:"remedy"` // empty if there is nothing to do
}

// Holds reports whether the clause allows fsync-free mode.
func (c Clause) Holds() bool { return c.Status.holds() }

func (s Status) holds() bool { return s == Met || s == Assumed || s == NotRead }

// A Report is the result of checking one path. Its free-form text is meant for people, may change
// between releases, and contains no control characters.
type Report struct {
	// Met is true if all four clauses hold.
	Met bool `json:"met"`
	// Mode is the mode that untorn.ModeAuto chooses for this path: "fsync-free" or "sync".
	Mode string `json:"mode"`
	// AtomicWriteBytes is the largest write that every underlying drive promises not to tear in a
	// power cut, or 0 if any drive makes no such promise. Assumptions do not change it.
	AtomicWriteBytes int64 `json:"atomic_write_bytes"`
	// NeedsDSync is true if the engine must still ask the kernel for a data sync (RWF_DSYNC or
	// fdatasync) before it acknowledges a write, because the contract could stop holding between
	// two checks. That applies to every file that meets the contract, since a reflink copy can
	// start to share its extents at any time. It also applies to a raw drive whose volatile cache
	// is only switched off, unless the cache clause is assumed, since a controller reset can switch
	// the cache back on.
	NeedsDSync bool `json:"needs_dsync"`
	// Layers describes the storage stack under the path, from the top down, with one line for each
	// layer.
	Layers []string `json:"layers"`
	// Clauses holds the results for cache, atomic, health and direct, in that order.
	Clauses []Clause `json:"clauses"`
	// NotDurable lists the reasons why a power cut is known to lose writes even after a flush, each
	// with a remedy. If it is not empty, the engine refuses to write in any mode. It is empty if
	// the cache clause is assumed. It is also empty for storage such as tmpfs, which loses the
	// whole volume at a restart rather than part of it.
	NotDurable []string `json:"not_durable"`
	// Warnings lists what could not be checked, and any reason why sync mode may be unsafe too.
	Warnings []string `json:"warnings"`
}

// Reasons explains the result in one line. If the contract is met, it lists the status of each
// clause. Otherwise it lists each clause that does not hold, with its evidence and remedy, and any
// clause that was assumed.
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

// Check reports whether path meets the device contract. It calls [Gather] and then [Judge]. A
// contract that is not met is not an error: see Report.Met.
func Check(path string, a Assumptions) (Report, error) {
	f, err := Gather(path)
	if err != nil {
		return Report{}, err
	}
	return Judge(f, a), nil
}
