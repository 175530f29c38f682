package enginetest

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
)

// LiveShare is the share of the volume that keys and values take.
func LiveShare(e *untorn.Engine) float64 {
	s := e.Stats()
	return float64(s.KeyBytes+s.ValueBytes) / float64(s.Space.Total)
}

// FillOf is the share of the volume that is neither free nor reclaimable.
func FillOf(e *untorn.Engine) float64 {
	s := e.Stats().Space
	return 1 - float64(s.Free+s.Reclaimable)/float64(s.Total)
}

// Median sorts the samples and returns the middle one.
func Median(samples []float64) float64 { return Quantile(samples, 0.5) }

// Quantile sorts the samples and returns the one that a share q of them precede.
func Quantile(samples []float64, q float64) float64 {
	slices.Sort(samples)
	return samples[int(q*float64(len(samples)))]
}

// ResidentMiB returns the resident size of the process. It works only on Linux.
func ResidentMiB(t *testing.T) float64 {
	text, err := os.ReadFile("/proc/self/statm")
	Must(t, err)
	var size, resident int
	_, err = fmt.Sscan(string(text), &size, &resident)
	Must(t, err)
	return float64(resident*os.Getpagesize()) / (1 << 20)
}
