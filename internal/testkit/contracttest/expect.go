package contracttest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/contract"
)

// AllMet is the statuses of a contract that holds with no assumption.
const AllMet = "met met met met"

// Expect fails the test unless the statuses of cache, atomic, health and direct
// are as listed, the verdict follows from them, and the report has each phrase.
func Expect(tb testing.TB, r contract.Report, statuses string, phrases ...string) {
	tb.Helper()
	var ids, got []string
	text := strings.Join(r.Layers, "\n")
	for _, c := range r.Clauses {
		ids, got = append(ids, c.ID), append(got, string(c.Status))
		text += fmt.Sprintf("\n%s %s: %s\n  remedy: %s", c.ID, c.Status, c.Evidence, c.Remedy)
		if c.Evidence == "" {
			tb.Errorf("%s has no evidence", c.ID)
		}
	}
	for _, w := range r.Warnings {
		text += "\nwarning: " + w
	}
	for _, reason := range r.NotDurable {
		text += "\nrefused: " + reason
	}
	if strings.Join(ids, " ") != "cache atomic health direct" || strings.Join(got, " ") != statuses {
		tb.Errorf("%v are %v, want [%s]:\n%s", ids, got, statuses, text)
	}
	met, mode := true, "fsync-free"
	if strings.Contains(statuses, "not-met") || strings.Contains(statuses, "unknown") {
		met, mode = false, "sync"
	}
	if r.Met != met || r.Mode != mode {
		tb.Errorf("met is %v in mode %s, want %v in mode %s", r.Met, r.Mode, met, mode)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			tb.Errorf("the report lacks %q:\n%s", phrase, text)
		}
	}
}
