package datazone

import "testing"

func TestSavesWriteOnlyWhatChanged(t *testing.T) {
	b := newBench(t, 3*sheetBlocks+5)
	m := &SavedMap{}
	save := func(wantBlocks, wantDropped int64) {
		t.Helper()
		free := b.space.Free()
		next, dropped := b.saveAndLoad(m, b.ledger)
		written := free - b.space.Free()
		m = next
		if CountBlocks(m.Runs(b.zone)) != wantBlocks || CountBlocks(dropped) != wantDropped || written > wantDropped && wantDropped > 0 {
			t.Fatalf("the map takes %v after writing %d blocks and dropping %v", m.Runs(b.zone), written, dropped)
		}
	}
	save(0, 0)
	last := b.part(3*sheetBlocks+4, 7, 100)
	for _, p := range []*Pointer{b.whole(Run{0, 9}), b.part(2*sheetBlocks, 0, 5000), last} {
		b.occupy(p)
	}
	save(4, 0)
	save(4, 0)
	b.occupy(b.part(2*sheetBlocks+1, 2000, 1))
	save(4, 2)
	_, err := b.ledger.Release(last, nil)
	b.must(err)
	save(3, 2)

	// A loaded map goes on as the saved one would, also in a zone that has grown.
	b.zone.Blocks += sheetBlocks
	b.reader.Zone = b.zone
	m, b.ledger, err = LoadMap(b.reader, m.Root())
	b.must(err)
	b.occupy(b.whole(Run{9, 1}))
	save(3, 2)
}

func TestFullestMapFitsItsBound(t *testing.T) {
	for _, blocks := range []int64{1000, sheetBlocks, 2*sheetBlocks + 1} {
		b := newBench(t, blocks)
		b.scatter()
		for block := range blocks {
			b.must(b.ledger.Claim(b.part(block, 0, 1)))
		}
		b.saveAndLoad(&SavedMap{}, b.ledger) // Its plot has MaxMapBlocks, and no more.
	}
}

func TestBadlyScatteredDirectoryHasAShortRoot(t *testing.T) {
	// A sheet's pointer is repeated, since so many real sheets would take gigabytes.
	const sheets = 180000
	b := newBench(t, 40*RegionBlocks)
	b.scatter()
	b.must(b.ledger.Claim(b.whole(Run{0, 1})))
	one, _ := b.saveAndLoad(&SavedMap{}, b.ledger)
	huge, last := NewLedger(Zone{Blocks: sheets * sheetBlocks}), &SavedMap{}
	for n := range huge.sheets {
		huge.sheets[n], last.sheets = one.sheets[0].sheet, append(last.sheets, one.sheets[0])
	}
	huge.usage.IndexBlocks = 1
	b.writer.Plot = b.space.SetAside(2000)
	m, _, err := last.Save(huge, b.writer)
	b.must(err)
	b.must(b.writer.Drain())
	if m.Root()[0] != 1 || len(m.Root()) > 1+maxRootBytes {
		t.Fatalf("the root has %d bytes, and depth %d", len(m.Root()), m.Root()[0])
	}
	pointer, err := b.reader.ReadEncoded(m.Root()[1:], nil)
	b.must(err)
	if directory, err := b.reader.ReadEncoded(pointer, nil); err != nil || len(directory) != 1+len(huge.sheets)*(1+len(one.sheets[0].pointer)) {
		t.Errorf("the root leads to %d bytes, %v", len(directory), err)
	}

	deep, loaded, err := LoadMap(b.reader, append([]byte{1}, b.store(one.Root()[1:])...))
	if err != nil || loaded.Usage() != b.ledger.Usage() || CountBlocks(deep.Runs(b.zone)) != 3 {
		t.Errorf("a map of depth 1 does not load with all of its blocks: %v", err)
	}
}

func TestEveryBlockOfAMapIsChecked(t *testing.T) {
	b := newBench(t, 2*sheetBlocks)
	b.occupy(b.whole(Run{sheetBlocks - 1, 2}))
	m, _ := b.saveAndLoad(&SavedMap{}, b.ledger)
	for _, run := range m.Runs(b.zone) {
		for block := run.Start; block < run.End(); block++ {
			b.disk.Flip(b.zone.offset(block))
			if _, _, err := LoadMap(b.reader, m.Root()); !b.refused(err) {
				t.Errorf("rot in block %d goes unseen", block)
			}
			b.disk.Flip(b.zone.offset(block))
		}
	}
	b.must(b.ledger.Claim(b.whole(m.Runs(b.zone)[0])))
	if _, err := NewSpace(b.ledger, m); !b.refused(err) {
		t.Error("a value may lie in the map's own blocks")
	}
}
