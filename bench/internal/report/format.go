package report

import (
	"fmt"
	"math"
	"strconv"
)

// Number writes three significant digits, with commas between thousands.
func Number(x float64) string {
	switch {
	case x == 0 || math.IsInf(x, 0) || math.IsNaN(x):
		return fmt.Sprint(x)
	case x < 0.001:
		return "<0.001"
	}
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64)
	decimals := min(max(2-int(math.Floor(math.Log10(x))), 0), 3)
	text := strconv.FormatFloat(x, 'f', decimals, 64)
	for i := len(text) - 3; decimals == 0 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func nanoseconds(ns float64) string {
	switch {
	case ns < 999.5e3:
		return Number(ns/1e3) + " µs"
	case ns < 999.5e6:
		return Number(ns/1e6) + " ms"
	}
	return Number(ns/1e9) + " s"
}

// Text writes one figure with its unit, or nothing if it is missing.
func (f Figures) Text(metric Metric) string {
	value, has := f[metric]
	if !has {
		return ""
	}
	switch metric {
	case Rate:
		return Number(value) + "/s"
	case Bandwidth:
		return Number(value/(1<<20)) + " MiB/s"
	case Mean, P50, P99, P999, CPU, Truncation:
		return nanoseconds(value)
	case Journal:
		return Number(value/(1<<20)) + " MiB"
	case Checkpoints:
		return fmt.Sprint(value)
	}
	return Number(value)
}
