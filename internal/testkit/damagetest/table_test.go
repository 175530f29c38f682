package damagetest

import (
	"bytes"
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// A row is one line of the manual's table of damage.
type row struct{ damaged, open, reported, lost, wayOut string }

func tableOfDamage(t *testing.T) (rows []row) {
	manual, err := os.ReadFile("../../../docs/durability.md")
	must(t, err)
	_, table, _ := strings.Cut(string(manual), "| damaged | `Open` |")
	for _, line := range strings.Split(table, "\n")[2:] {
		cells := strings.Split(strings.ReplaceAll(strings.Trim(line, "| \r"), "`", ""), " | ")
		if len(cells) != 5 {
			break
		}
		rows = append(rows, row{cells[0], cells[1], cells[2], cells[3], cells[4]})
	}
	return rows
}

// A harm is what a row's first cell stands for.
type harm struct {
	rot []part
	do  func(*simdisk.Disk)
	// wrote has the keys of the commit that is harmed.
	wrote []string
}

func (h harm) apply(disk *simdisk.Disk) {
	for _, p := range h.rot {
		p.rot(disk)
	}
	if h.do != nil {
		h.do(disk)
	}
}

func harms(t *testing.T, parts []part) map[string]harm {
	first := func(kind string) []part { return ofKind(parts, kind)[:1] }
	blob := []part{*find(t, parts, leaf, long(2, 3))}
	return map[string]harm{
		"the label":                             {rot: first(label)},
		"one superblock copy":                   {rot: first(copyOfSuper)},
		"one copy of the index's root":          {rot: first(root)},
		"the space map":                         {rot: first(mapSheet)},
		"the directory of the log of deletes":   {rot: first(logDirectory)},
		"another part of the log of deletes":    {rot: first(logChunk)},
		"a value":                               {rot: []part{*find(t, parts, wholeValue, whole(1))}},
		"a blob of the index":                   {rot: blob},
		"the space map and a blob of the index": {rot: slices.Concat(blob, first(mapSheet))},
		"the last commit before a crash":        {rot: first(unconfirmed), wrote: []string{tailKey}},
		"a confirmed commit, after a crash":     {rot: first(confirmed), wrote: []string{small(4), whole(0)}},
		"the first two superblock copies":       {rot: ofKind(parts, copyOfSuper)},
		"all three superblock copies":           {rot: ofKind(parts, copyOfSuper), do: func(d *simdisk.Disk) { wipe(d, lastBlock, 1) }},
		"both copies of the index's root":       {rot: ofKind(parts, root, spareRoot)},
		"the end of the file, cut off":          {do: func(d *simdisk.Disk) { d.SetSize(lastBlock * blockSize) }},
	}
}

func TestTheManualsTableOfDamageIsTrue(t *testing.T) {
	v, _ := standard(t)
	all, rows := harms(t, v.parts(t)), tableOfDamage(t)
	if len(rows) != len(all) {
		t.Errorf("the table has %d rows, and the test knows of %d", len(rows), len(all))
	}
	for _, r := range rows {
		t.Run(r.damaged, func(t *testing.T) {
			h, known := all[r.damaged]
			if !known {
				t.Fatal("the test does not know how to do this damage")
			}
			opens, report, lost := v.observe(t, h)
			if opens != r.open || kindsCell(report) != r.reported {
				t.Errorf("Open %s, and the damage is reported as %s", opens, kindsCell(report))
			}
			v.checkLoss(t, r.lost, h, lost)
			v.checkWayOut(t, r, h, report)
		})
	}
}

func kindsCell(report untorn.Report) string {
	var kinds []string
	for _, kind := range kindsIn(report) {
		kinds = append(kinds, string(kind))
	}
	return cmp.Or(strings.Join(kinds, ", "), "nothing")
}

// observe returns what Open does, the report of Verify or else of Salvage, and the keys that cannot be had.
func (v *volume) observe(t *testing.T, h harm) (opens string, report untorn.Report, lost []string) {
	harmed := func() *simdisk.Disk {
		disk := v.image.disk(t)
		h.apply(disk)
		return disk
	}
	_, writeErr := tryOpen(t, harmed(), untorn.Options{})
	e, readErr := tryOpen(t, harmed(), untorn.Options{ReadOnly: true})
	saved, report, err := salvage(t, harmed())
	must(t, err)
	opens = "refuses"
	if readErr == nil {
		opens, report = "only read-only", verify(t, e)
		for key := range v.want {
			saved[key], _ = e.Get([]byte(key))
		}
	}
	if writeErr == nil {
		opens = "opens"
	}
	for _, key := range slices.Sorted(maps.Keys(v.want)) {
		if want := v.want[key]; want != nil && (saved[key] == nil || !bytes.Equal(saved[key], want)) {
			lost = append(lost, key)
		}
	}
	return opens, report, lost
}

// checkLoss wants exactly the keys lost that a cell names.
func (v *volume) checkLoss(t *testing.T, cell string, h harm, lost []string) {
	isLost, known := map[string]func(string) bool{
		"nothing":                        nothing,
		"what lay there":                 nothing, // Only the third superblock copy did.
		"that key":                       coveredBy(h.rot),
		"the keys under it":              coveredBy(h.rot),
		"what that commit wrote":         func(key string) bool { return slices.Contains(h.wrote, key) },
		"all but what is in the journal": checkpointed,
	}[cell]
	if !known {
		t.Fatalf("the test does not know the loss %q", cell)
	}
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(v.want)), func(key string) bool { return v.want[key] == nil || !isLost(key) })
	if !slices.Equal(lost, want) || len(lost) > 0 && cell == "nothing" || len(lost) == 0 && strings.Contains(cell, "key") {
		t.Errorf("%.12q are lost, want %.12q", lost, want)
	}
}

func (v *volume) checkWayOut(t *testing.T, r row, h harm, report untorn.Report) {
	switch r.wayOut {
	case "open it for writing":
		v.resume(t, h.apply).checkSound()
	case "scrub it":
		b := v.resume(t, h.apply)
		must(t, b.e.Scrub(t.Context(), untorn.ScrubOptions{}))
		b.checkSound()
	case "put or delete the key":
		b := v.resume(t, h.apply)
		b.put(string(report.Damage[0].Key), 10)
		b.commit()
		b.checkSound()
	case "delete the range that is reported":
		b := v.resume(t, h.apply)
		b.deleteRange(string(report.Damage[0].Start), string(report.Damage[0].End))
		b.commit()
		b.checkSound()
	case "salvage":
		disk := v.image.disk(t)
		h.apply(disk)
		v.checkSalvage(t, disk, func(key string) bool {
			return coveredBy(h.rot)(key) || slices.Contains(h.wrote, key) || strings.HasPrefix(r.lost, "all") && checkpointed(key)
		})
	case "none: it passes for torn":
		v.withoutTail().resume(t, h.apply).checkSound()
	default:
		t.Fatalf("the test does not know the way out %q", r.wayOut)
	}
}
