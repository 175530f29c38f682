package untorn

import (
	"fmt"
	"slices"
	"time"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/target"
)

// recheckInterval is how often an open engine asks about its device again.
var recheckInterval = 5 * time.Second

// Contract returns the latest check of the device contract, made at Open and
// every few seconds since.
func (e *Engine) Contract() contract.Report {
	report := *e.report.Load()
	report.Clauses, report.Warnings = slices.Clone(report.Clauses), slices.Clone(report.Warnings)
	report.Layers = slices.Clone(report.Layers)
	return report
}

// checkContract never fails: what cannot be looked at is unknown. noDirect is why
// the engine's own I/O is buffered, if it is.
func checkContract(path string, assume contract.Assumptions, noDirect error) contract.Report {
	report, err := target.Check(path, assume)
	if err != nil {
		report = contract.Judge(contract.Facts{}, assume)
		report.Met, report.Mode = false, ModeSync.String()
		report.Warnings = append(report.Warnings, fmt.Sprintf("the device could not be examined: %v", err))
	}
	for i := range report.Clauses {
		if clause := &report.Clauses[i]; clause.ID == "direct" && noDirect != nil {
			clause.Status, clause.Evidence = contract.NotMet, fmt.Sprintf("I/O is buffered: %v", noDirect)
			clause.Remedy = "Put the volume on a raw device, ext4 or XFS, on Linux."
			report.Met, report.Mode = false, ModeSync.String()
		}
	}
	return report
}

// chooseMode is the gate: fsync-free mode needs the contract.
func chooseMode(asked Mode, report *contract.Report) (Mode, error) {
	switch {
	case asked != ModeSync && report.Met:
		return ModeFsyncFree, nil
	case asked == ModeFsyncFree:
		return 0, fmt.Errorf("%w, so use sync mode, which is as durable: %s", ErrContractNotMet, report.Reasons())
	}
	return ModeSync, nil
}

// recheck asks about the device, and returns the mode that the answer allows.
func (e *Engine) recheck() (Mode, error) {
	report := checkContract(e.absPath, e.opts.Assume, e.target.Info().NoDirect)
	e.report.Store(&report)
	return chooseMode(e.opts.Mode, &report)
}

// enterMode puts the mode that Open chose in force, and logs it.
func (e *Engine) enterMode(mode Mode) {
	report, info := e.report.Load(), e.target.Info()
	if mode == ModeFsyncFree {
		e.target.SetDSync(report.NeedsDSync)
		e.dev.Trust()
	}
	why, io := report.Reasons(), "io_uring"
	if e.opts.Mode == ModeSync {
		why = "asked for"
	}
	if info.NoRing != nil {
		io = fmt.Sprintf("pread/pwrite (io_uring: %v)", info.NoRing)
	}
	e.log.Info("volume opened", "mode", mode.String(), "why", why, "io", io, "direct", info.NoDirect == nil,
		"read_only", e.opts.ReadOnly)
	if !e.opts.ReadOnly {
		for _, warning := range report.Warnings {
			e.log.Warn("device contract", "warning", warning)
		}
	}
}

// watchContract leaves fsync-free mode when the device gets worse. It never goes
// back: a device that has wavered deserves an operator's look.
func (e *Engine) watchContract() {
	e.every(recheckInterval, func() {
		mode, err := e.recheck()
		switch {
		case !e.dev.Trusted() || e.failure.Load() != nil:
		case err != nil:
			e.fail(err)
			// Save what was acknowledged before the change was seen.
			if err := e.dev.Flush(); err != nil {
				e.log.Error("the last writes could not be flushed", "cause", err)
			}
		case mode == ModeSync:
			if err := e.dev.Distrust(); err != nil {
				e.fail(err)
			}
			e.target.SetDSync(false)
			e.log.Error("the device contract no longer holds: going on in sync mode", "why", e.report.Load().Reasons())
		default:
			e.target.SetDSync(e.report.Load().NeedsDSync)
		}
	})
}
