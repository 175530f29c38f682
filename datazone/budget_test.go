package datazone

import "testing"

func TestValueTooLargeForARoundCountsInTheBudget(t *testing.T) {
	const large = 3 * roundBlocks * blockSize
	b := newBench(t, 4*roundBlocks)
	b.reader.Budget = new(ReadBudget)
	b.reader.Budget.Resize(large / 4) // Each read has to go through alone.
	pointers, _ := b.commit(noise(0, 100<<10), noise(1, large), noise(2, 100<<10))
	b.must(b.reader.ReadEach(pointers, func(i int, value []byte, err error) error {
		if used := b.reader.Budget.large.used; used < int64(len(value)) {
			t.Errorf("value %d has %d bytes, and the budget counts %d", i, len(value), used)
		}
		return err
	}))
	if used := b.reader.Budget.large.used; used != 0 {
		t.Errorf("%d bytes were not given back", used)
	}
}
