package contract

import (
	"fmt"
	"slices"
	"strings"
)

// Judge decides whether the facts meet the device contract, given the assumptions. It does no I/O.
func Judge(f Facts, a Assumptions) Report {
	cache := judgeCache(f.Device, f.Saved, true)
	atomic := judgeAtomic(f.Device)
	health, direct := judgeHealth(f), judgeDirect(f)
	restHolds := health.status.holds() && direct.status == Met
	if f.Saved {
		restHolds = atomic.status == NotMet // while it is unknown, more output may settle it
	}
	if atomic.status != Met && restHolds && (cache.status == Met || a.ProtectedCache) {
		atomic.remedy = strings.Join(appendNew([]string{assumeAtomic}, atomic.remedy), "; or ")
	}
	r := Report{
		Met:              true,
		Mode:             "fsync-free",
		AtomicWriteBytes: atomicWriteBytes(f.Device),
		Layers:           printableAll(layers(f)),
		NotDurable:       notDurable(f, a),
		Warnings:         printableAll(warnings(f)),
		Clauses: []Clause{
			cache.clause("cache", a.ProtectedCache),
			atomic.clause("atomic", a.AtomicWrites),
			health.clause("health", false),
			direct.clause("direct", false),
		},
	}
	if slices.ContainsFunc(r.Clauses, func(c Clause) bool { return !c.Holds() }) {
		r.Met, r.Mode = false, "sync"
	}
	// An assumption about the drive says nothing of the file system.
	r.NeedsDSync = r.Met && (f.File != nil || !a.ProtectedCache && hasVolatileCache(f.Device))
	return r
}

// A finding is what one rule says of one layer.
type finding struct {
	status           Status
	evidence, remedy string
}

func found(s Status, format string, args ...any) finding {
	return finding{status: s, evidence: fmt.Sprintf(format, args...)}
}

func (f finding) fix(format string, args ...any) finding {
	f.remedy = fmt.Sprintf(format, args...)
	return f
}

func (f finding) clause(id string, assumed bool) Clause {
	if assumed {
		return Clause{ID: id, Status: Assumed, Evidence: printable(
			fmt.Sprintf("on the operator's word; otherwise %s, as %s", f.status, f.evidence))}
	}
	return Clause{ID: id, Status: f.status, Evidence: printable(f.evidence), Remedy: printable(f.remedy)}
}

// worst merges the findings that share the worst status. No findings at all
// prove nothing.
func worst(findings ...finding) finding {
	for _, status := range []Status{NotMet, Unknown, NotRead, Met} {
		var evidence, remedies []string
		for _, f := range findings {
			if f.status == status {
				evidence = appendNew(evidence, f.evidence)
				remedies = appendNew(remedies, f.remedy)
			}
		}
		if len(evidence) > 0 {
			return finding{status, strings.Join(evidence, "; "), strings.Join(remedies, "; ")}
		}
	}
	return found(Unknown, "no device was found beneath it")
}

// ofMembers judges each member of d.
func ofMembers(d Device, judge func(Device) finding) finding {
	var findings []finding
	for _, m := range d.Members {
		findings = append(findings, judge(m))
	}
	return worst(findings...)
}

// notNVMe is the finding, for cache or atomic, on a device that cannot be asked.
func notNVMe(d Device, question string) finding {
	switch d.Kind {
	case Memory:
		return found(NotMet, "%s, which keeps nothing without power", d.phrase()).fix(useSSD)
	case Opaque, Indirect:
		return found(Unknown, "%s, which does not say %s", d.phrase(), question).fix(useNVMe)
	default:
		return found(Unknown, "%s", d.phrase())
	}
}

const (
	// assumeAtomic is the first remedy where atomic is all that stands in the way.
	assumeAtomic = "pass --assume atomic, which erases nothing: a power cut may then tear a block in flight, but the engine " +
		"never writes over acknowledged data and checksums every block, so it should lose nothing"
	useSSD  = "put the volume on an SSD"
	useNVMe = "stay in sync mode, or use an NVMe drive with power-loss protection; " +
		"pass --assume cache,atomic only if the device's maker guarantees both"
)

func appendNew(list []string, s string) []string {
	if s == "" || slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}
