package main

import (
	"bytes"
	"io"
	"strings"
	"testing"
)

func TestBothMeasurementsPrintARowForEachStoreOrPhase(t *testing.T) {
	for measurement, rows := range map[string][]string{"delete": {"untorn", "bbolt", "pebble", "badger"}, "writers": {"quiet", "shrink"}} {
		var out bytes.Buffer
		if err := run(t.Context(), []string{"-dir", t.TempDir(), "-mib", "20", "-wait", "50ms", "-writers", "2", measurement}, &out, io.Discard); err != nil {
			t.Fatal(err)
		}
		for _, row := range rows {
			if !strings.Contains(out.String(), "| "+row+" | ") {
				t.Errorf("%s has no row for %s:\n%s", measurement, row, &out)
			}
		}
	}
}
