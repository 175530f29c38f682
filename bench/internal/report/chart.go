package report

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	margin      = 20
	headerDepth = 84
	panelWidth  = 500
	panelTop    = 26
	panelGap    = 22
	labelWidth  = 180
	barWidth    = 220
	rowDepth    = 20
)

// The colours differ in lightness too, so they survive colour blindness.
var kinds = [...]struct{ colour, legend string }{
	Ours:  {"#0b5cad", "untorn"},
	Peer:  {"#8a9099", "other stores, as durable"},
	Limit: {"#e8a33d", "the bare disk (fio)"},
}

// Chart draws an SVG with a panel of bars for each charted workload that was
// run. It has a background of its own, so that it reads on a dark page.
func (p Plan) Chart(r *Results) string {
	var body strings.Builder
	depths := [2]int{headerDepth, headerDepth}
	for _, w := range p.Workloads {
		rows := r.rows(w)
		if !w.Charted || len(rows) == 0 {
			continue
		}
		column := slices.Index(depths[:], min(depths[0], depths[1]))
		fmt.Fprintf(&body, "<g transform=\"translate(%d,%d)\">\n%s</g>\n",
			margin+column*panelWidth, depths[column], panel(w.Title, rows))
		depths[column] += panelTop + len(rows)*rowDepth + panelGap
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>Throughput of untorn and other stores</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s%[4]s</svg>
`, 2*panelWidth+2*margin, max(depths[0], depths[1]), header(), body.String())
}

func header() string {
	var out strings.Builder
	fmt.Fprintf(&out, `<text x="%d" y="30" font-size="16" font-weight="bold">`+
		"Operations a second, median of the rounds. Each panel has its own scale; ≈ is a bandwidth, as puts.</text>\n", margin)
	for i, kind := range []Kind{Ours, Peer, Limit} {
		x := margin + []int{0, 90, 280}[i]
		fmt.Fprintf(&out, `<rect x="%d" y="46" width="12" height="12" fill="%s"/><text x="%d" y="56">%s</text>`+"\n",
			x, kinds[kind].colour, x+18, kinds[kind].legend)
	}
	return out.String()
}

// panel scales its bars by bandwidth, which is the rate's scale too unless a
// row's operations are of another size, as fio's sequential writes are. Such a
// row is labelled with the rate that its bandwidth amounts to.
func panel(title string, rows []row) string {
	bytesPerOp := rows[0].figures[Bandwidth] / rows[0].figures[Rate]
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.figures[Bandwidth], a.figures[Bandwidth]) })
	var out strings.Builder
	fmt.Fprintf(&out, `<text y="14" font-size="14" font-weight="bold">%s</text>`+"\n", html.EscapeString(title))
	for i, r := range rows {
		y := panelTop + i*rowDepth
		width := max(1, barWidth*ratio(r, rows[0], Bandwidth))
		value := r.figures.Text(Rate)
		if r.figures[Bandwidth]/r.figures[Rate] > 2*bytesPerOp {
			value = "≈ " + Number(r.figures[Bandwidth]/bytesPerOp) + "/s"
		}
		fmt.Fprintf(&out, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-6, y+11, html.EscapeString(r.Label))
		fmt.Fprintf(&out, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, labelWidth, y, width, kinds[r.Kind].colour)
		fmt.Fprintf(&out, `<text x="%.1f" y="%d">%s</text>`+"\n", labelWidth+width+5, y+11, html.EscapeString(value))
	}
	return out.String()
}
