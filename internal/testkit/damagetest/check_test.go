package damagetest

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

func nothing(string) bool  { return false }
func anything(string) bool { return true }

// checkReads gets and lists every key. Only those that mayFail may be errors, and it returns the ones that were.
func (v *volume) checkReads(tb testing.TB, e *untorn.Engine, mayFail func(key string) bool) (failed []string) {
	tb.Helper()
	listed, listErr := map[string]bool{}, error(nil)
	for entry, err := range e.List(untorn.ListOptions{}) {
		switch want := v.want[string(entry.Key)]; {
		case errors.Is(err, untorn.ErrCorrupt):
			listErr = err
		case err != nil || want == nil || entry.Size != int64(len(want)) || listed[string(entry.Key)]:
			tb.Fatalf("List yields %.20q of %d bytes, %v", entry.Key, entry.Size, err)
		default:
			listed[string(entry.Key)] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(v.want)) {
		got, err := e.Get([]byte(key))
		switch want := v.want[key]; {
		case errors.Is(err, untorn.ErrCorrupt) && mayFail(key):
			failed = append(failed, key)
			if want != nil && !listed[key] && listErr == nil {
				tb.Fatalf("List silently leaves out %.20q", key)
			}
		case want == nil && errors.Is(err, untorn.ErrNotFound):
		case want == nil || err != nil || !bytes.Equal(got, want) || !listed[key]:
			tb.Fatalf("Get(%.20q) = %d bytes, %v, listed: %v; want %d bytes, stored: %v", key, len(got), err, listed[key], len(want), want != nil)
		}
	}
	return failed
}

func verify(tb testing.TB, e *untorn.Engine) untorn.Report {
	tb.Helper()
	report, err := e.Verify(tb.Context(), untorn.VerifyOptions{})
	must(tb, err)
	return report
}

// names says that a report has a key, or a range with it.
func names(report untorn.Report, key string) bool {
	return slices.ContainsFunc(report.Damage, func(d untorn.Damage) bool {
		return d.Kind == untorn.DamageValue && string(d.Key) == key || d.Kind == untorn.DamageIndex && inRange(key, d.Start, d.End)
	})
}

func kindsIn(report untorn.Report) (kinds []untorn.DamageKind) {
	for _, d := range report.Damage {
		kinds = append(kinds, d.Kind)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// wantKinds takes the kinds in alphabetical order.
func wantKinds(tb testing.TB, report untorn.Report, want ...untorn.DamageKind) {
	tb.Helper()
	if !slices.Equal(kindsIn(report), want) {
		tb.Fatalf("found damage %.200v, want kinds %v", report.Damage, want)
	}
}

// checkVerify wants the failed keys named, and all others counted as intact.
func (v *volume) checkVerify(tb testing.TB, e *untorn.Engine, failed []string) untorn.Report {
	tb.Helper()
	report := verify(tb, e)
	var keys, valueBytes int64
	for key, value := range v.want {
		if _, isFailed := slices.BinarySearch(failed, key); isFailed && !names(report, key) {
			tb.Fatalf("Verify does not name %.20q: %.200v", key, report.Damage)
		} else if !isFailed && value != nil {
			keys, valueBytes = keys+1, valueBytes+int64(len(value))
		}
	}
	if report.Keys != keys || report.ValueBytes != valueBytes {
		tb.Fatalf("Verify finds %d keys and %d bytes intact, want %d and %d", report.Keys, report.ValueBytes, keys, valueBytes)
	}
	return report
}

func salvage(tb testing.TB, disk *simdisk.Disk) (map[string][]byte, untorn.Report, error) {
	tb.Helper()
	saved, last, writes := map[string][]byte{}, "", disk.Counts().Writes
	report, err := untorn.Salvage(tb.Context(), disk.Path(), untorn.SalvageOptions{}, func(key, value []byte) error {
		if string(key) <= last {
			tb.Errorf("Salvage saves %.20q after %.20q", key, last)
		}
		saved[string(key)], last = value, string(key)
		return nil
	})
	if report.Keys != int64(len(saved)) || disk.Counts().Writes != writes {
		tb.Errorf("Salvage saved %d keys, counts %d, and wrote %d times", len(saved), report.Keys, disk.Counts().Writes-writes)
	}
	return saved, report, err
}

// checkSalvage wants every key right, but for those that mayLose, which the report must own up to.
func (v *volume) checkSalvage(tb testing.TB, disk *simdisk.Disk, mayLose func(key string) bool) untorn.Report {
	tb.Helper()
	saved, report, err := salvage(tb, disk)
	must(tb, err)
	for key, value := range saved {
		if !v.onceHad(key, value) {
			tb.Fatalf("Salvage saves %d bytes that %.20q never had", len(value), key)
		}
	}
	warned := slices.Contains(kindsIn(report), untorn.DamageJournal)
	for key, want := range v.want {
		got, found := saved[key]
		right := found == (want != nil) && bytes.Equal(got, want)
		if admitted := warned || !found && names(report, key); !right && (!mayLose(key) || !admitted) {
			tb.Fatalf("Salvage has %.20q wrong (saved: %v), and reports %.200v", key, found, report.Damage)
		}
	}
	return report
}

func (v *volume) onceHad(key string, value []byte) bool {
	return slices.ContainsFunc(v.past[key], func(old []byte) bool { return bytes.Equal(old, value) })
}

// withoutTail is v as if its last commit had been torn.
func (v *volume) withoutTail() *volume {
	torn := *v
	torn.want = maps.Clone(v.want)
	torn.want[tailKey] = v.past[tailKey][0]
	return &torn
}

func wantError(tb testing.TB, err, kind error) {
	tb.Helper()
	if !errors.Is(err, kind) {
		tb.Fatalf("got error %v, want %v", err, kind)
	}
}
