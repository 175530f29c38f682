package datazone

import "math/bits"

// segmentBlocks is the length of the stretches by which the mover ranks the zone: 512 KiB.
const segmentBlocks = 128

// Segments says how dead each stretch of a zone was at one moment.
type Segments struct {
	// sheets has nil for each sheet of the ledger that has no dead bytes.
	sheets []*[sheetBlocks / segmentBlocks]uint16
}

// Segments sums up l's dead bytes.
func (l *Ledger) Segments() Segments {
	s := Segments{sheets: make([]*[sheetBlocks / segmentBlocks]uint16, len(l.sheets))}
	for n, p := range l.sheets {
		if p == nil || p.partial == 0 {
			continue
		}
		s.sheets[n] = new([sheetBlocks / segmentBlocks]uint16)
		for i := range s.sheets[n] {
			var dead, used int
			for _, bytes := range p.dead[i*segmentBlocks:][:segmentBlocks] {
				dead += int(bytes)
			}
			for _, word := range p.used[i*segmentBlocks/64:][:segmentBlocks/64] {
				used += bits.OnesCount64(word)
			}
			if dead > 0 {
				s.sheets[n][i] = uint16((dead + used - 1) / used)
			}
		}
	}
	return s
}

// Dead returns the dead bytes of the average block in use in a block's segment, rounded up.
func (s Segments) Dead(block int64) int {
	n := block / sheetBlocks
	if n >= int64(len(s.sheets)) || s.sheets[n] == nil {
		return 0
	}
	return int(s.sheets[n][block%sheetBlocks/segmentBlocks])
}
