package volume

import (
	"fmt"
	"slices"
	"strings"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// Mode is package untorn's type of that name, with the same numbers.
type Mode int

// The modes.
const (
	Auto Mode = iota
	FsyncFree
	Sync
)

func (m Mode) String() string { return [...]string{"auto", "fsync-free", "sync"}[m] }

// A verdict is the outcome of one check of the device contract.
type verdict struct {
	contract.Report
	// unasked is why the device could not be asked, if so. That is neither a yes nor a no.
	unasked error
}

// judge turns an answer into a verdict. noDirect is why the engine's own I/O is
// buffered, if it is.
func judge(facts contract.Facts, unasked error, assume contract.Assumptions, noDirect error) *verdict {
	report := contract.Judge(facts, assume)
	if unasked != nil {
		report.Met = false
		report.Warnings = append(report.Warnings, fmt.Sprintf("the device could not be examined: %v", unasked))
	}
	for i := range report.Clauses {
		if clause := &report.Clauses[i]; clause.ID == "direct" && noDirect != nil {
			clause.Status, clause.Evidence = contract.NotMet, fmt.Sprintf("I/O is buffered: %v", noDirect)
			clause.Remedy = "Put the volume on a raw device, ext4 or XFS, on Linux."
			report.Met = false
		}
	}
	if !report.Met {
		report.Mode, report.NeedsDSync = Sync.String(), false
	}
	return &verdict{report, unasked}
}

// refusal says why a volume may not be used with opts, or returns nil.
func (v *verdict) refusal(opts Options) error {
	switch {
	case len(v.NotDurable) > 0 && !opts.ReadOnly:
		return fmt.Errorf("%w, and a power cut would lose writes in every mode: %s; the volume still opens read-only, "+
			"and for writing if you accept the risk with --assume cache or the option Assume.ProtectedCache",
			fault.ErrContractNotMet, strings.Join(v.NotDurable, "; "))
	case opts.Mode != FsyncFree || v.Met:
		return nil
	case v.unasked != nil:
		return fmt.Errorf("%w, as the device could not be examined: %s", fault.ErrContractNotMet, v.unasked.Error())
	}
	return fmt.Errorf("%w, so use sync mode, which is as durable: %s", fault.ErrContractNotMet, v.Reasons())
}

// checkOnce is [verdict.refusal] for a call that writes at path and does not serve a volume.
func checkOnce(path string, opts Options) error {
	watcher := target.Watch(path)
	defer watcher.Close() //nolint:errcheck // it only reads
	facts, unasked := watcher.Gather()
	return judge(facts, unasked, opts.Assume, nil).refusal(opts)
}

// brief names the clauses that decide the verdict, without evidence or remedies.
func (v *verdict) brief() string {
	var parts []string
	for _, c := range v.Clauses {
		if v.Met || !c.Holds() {
			parts = append(parts, c.ID+" "+string(c.Status))
		}
	}
	return strings.Join(parts, ", ")
}

// Contract returns the latest check of the device contract.
func (v *Volume) Contract() contract.Report {
	report := v.verdict.Load().Report
	report.Clauses, report.Warnings = slices.Clone(report.Clauses), slices.Clone(report.Warnings)
	report.Layers, report.NotDurable = slices.Clone(report.Layers), slices.Clone(report.NotDurable)
	return report
}

// ask checks the contract, and keeps the verdict for [Volume.Contract].
func (v *Volume) ask() *verdict {
	facts, err := v.watcher.Gather()
	now := judge(facts, err, v.opts.Assume, v.target.Info().NoDirect)
	v.verdict.Store(now)
	return now
}

// A way is how commits become durable.
type way int32

const (
	// syncing is sync mode: the kernel makes each commit durable.
	syncing way = iota
	// guarding is fsync-free mode where the contract could lapse between two checks:
	// a copy can come to share a file's extents, and a reset can turn a cache on.
	// The kernel is asked as in sync mode, and has nothing to do while all is well.
	guarding
	// trusting is fsync-free mode with nothing but the write.
	trusting
)

// wayFor returns the fastest way that a verdict allows.
func wayFor(now *verdict) way {
	switch {
	case !now.Met:
		return syncing
	case now.NeedsDSync:
		return guarding
	}
	return trusting
}

// take puts a way in force. On the way down it flushes what was acknowledged
// before the change was seen.
func (v *Volume) take(next way) error {
	was := way(v.way.Load())
	var err error
	switch {
	case next == trusting:
		v.dev.Trust()
	case next < was:
		err = v.dev.Distrust()
	}
	v.way.Store(int32(next))
	return err
}

// A commit within these limits goes past a drive's cache, which saves the round
// trip of a flush. A larger one is better off in the cache, where the drive can
// gather it, with one flush behind it.
const (
	forcedRequests = 4
	forcedBytes    = 128 << 10
)

// Commit writes reqs and returns once they are durable, in either mode, in a
// place where the next Open will find them. It says nothing of earlier calls to Write.
func (v *Volume) Commit(reqs []blockdev.Request) error {
	commit := v.dev.Commit
	if v.forces(reqs) {
		commit = v.dev.CommitForced
	}
	if err := commit(reqs); err != nil {
		return err
	}
	return v.place.intact()
}

func (v *Volume) forces(reqs []blockdev.Request) bool {
	now := way(v.way.Load())
	if !v.fua || now == trusting {
		return false
	}
	// A drive that meets the contract by itself has its cache off, so forcing is free.
	free := now == guarding && !v.opts.Assume.ProtectedCache
	return free || len(reqs) <= forcedRequests && bytesIn(reqs) <= forcedBytes
}
