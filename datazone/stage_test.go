package datazone

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
)

func noise(seed, size int) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(value)
	return value
}

// scatter leaves no two free blocks side by side.
func (b *bench) scatter() {
	for block := int64(0); block < b.zone.Blocks; block += 2 {
		b.must(b.space.alloc.occupy(Run{block, 1}))
	}
}

// commit stores values together, and returns their pointers and the count of requests.
func (b *bench) commit(values ...[]byte) (pointers []Pointer, requests int) {
	var stage Stage
	defer stage.Reset()
	var slots []Slot
	for _, value := range values {
		slot := stage.Add(value, Hash(value), ClassOf(int64(len(value))))
		if staged := stage.BlocksOf(slot); staged != nil && !bytes.HasPrefix(staged[slot.offset%blockSize:], value) {
			b.Fatalf("%d bytes were staged wrongly", len(value))
		}
		slots = append(slots, slot)
	}
	left := b.space.Free() - stage.Blocks()
	reqs := stage.Place(b.space, nil)
	b.must(b.disk.Write(reqs))
	if b.space.Free() != left {
		b.Fatalf("%d blocks are left, not %d", b.space.Free(), left)
	}
	for _, slot := range slots {
		pointers = append(pointers, *b.parse(stage.AppendPointer(nil, slot)))
		b.must(b.ledger.Claim(&pointers[len(pointers)-1]))
	}
	return pointers, len(reqs)
}

func TestStagedValuesReadBack(t *testing.T) {
	var values [][]byte
	for i, size := range []int{0, 1, 300, 300, 2100, 2100, 3641, 4096, 4097, 29000, 65536, chunkBytes + 5, 0, 70000, 17} {
		values = append(values, noise(i, size))
	}
	for _, scattered := range []bool{false, true} {
		b := newBench(t, 20*RegionBlocks)
		if scattered {
			b.scatter()
		}
		pointers, requests := b.commit(values...)
		if used := b.ledger.Usage().Blocks; !scattered && requests != 4 || scattered && int64(requests) != used {
			t.Errorf("%d blocks took %d requests", used, requests)
		}
		visits := 0
		b.must(b.reader.ReadEach(pointers, func(i int, value []byte, err error) error {
			alone, aloneErr := b.reader.Read(&pointers[i], nil)
			visits++
			if aloneErr != nil || !bytes.Equal(value, values[i]) || !bytes.Equal(alone, values[i]) {
				t.Errorf("value %d reads wrongly: %v", i, aloneErr)
			}
			return err
		}))
		if visits != len(values) || b.reader.Rereads.Load() != 0 {
			t.Errorf("%d visits, %d rereads", visits, b.reader.Rereads.Load())
		}
	}
}

func TestPaddingHoldsNothingOfEarlierCommits(t *testing.T) {
	b := newBench(t, 100)
	b.commit(noise(1, 3000))
	pointers, _ := b.commit([]byte("x"))
	if block := b.disk.Block(b.zone.Start + pointers[0].Address()/blockSize); string(bytes.TrimRight(block, "\x00")) != "x" {
		t.Error("the padding is not zeros")
	}
}

func TestOnlyWastefulValuesShare(t *testing.T) {
	for size := int64(1); size < 80<<10; size++ {
		if class := ClassOf(size); class.shared() && size >= 32<<10 || Footprint(size, class)-size > size/8 {
			t.Fatalf("%d bytes are of class %d, and take %d", size, class, Footprint(size, class))
		}
	}
}

func TestMaxPointerBytesHoldsAtTheEndOfTheLargestZone(t *testing.T) {
	for _, size := range []int64{1, 2, 4096, 4097, 30000, 16 << 20} {
		for _, p := range []Pointer{{Size: size}, {Size: size, shared: true, skip: blockSize - 1}} {
			var runs []Run
			for i := range p.Blocks() {
				runs = append(runs, Run{1<<35 - 1 - 2*i, 1})
			}
			encoded := appendPointer(nil, p, runs)
			if _, err := (Zone{Blocks: 1 << 35}).Parse(encoded); err != nil || int64(len(encoded)) > MaxPointerBytes(size) {
				t.Errorf("%+v takes %d bytes, over %d, or fails: %v", p, len(encoded), MaxPointerBytes(size), err)
			}
			if _, err := (Zone{Blocks: 1<<35 - 1}).Parse(encoded); err == nil {
				t.Errorf("%+v may leave its zone", p)
			}
		}
	}
}

func TestOneBadValueCostsNoOther(t *testing.T) {
	b := newBench(t, 100)
	pointers, _ := b.commit(noise(0, 100), noise(1, 100), noise(2, 4096), noise(3, 4096))
	b.disk.Flip(b.zone.offset(0) + pointers[1].Address())
	b.disk.AfterRead = func(block int64, _ []byte) error {
		if block == b.zone.Start+pointers[2].Address()/blockSize {
			return io.ErrNoProgress
		}
		return nil
	}
	var errs []error
	b.must(b.reader.ReadEach(pointers, func(_ int, _ []byte, err error) error {
		errs = append(errs, err)
		return nil
	}))
	if errs[0] != nil || !b.refused(errs[1]) || errs[2] == nil || errs[3] != nil || b.reader.Damaged.Load() != 1 {
		t.Errorf("got %v, with %d counted as damaged", errs, b.reader.Damaged.Load())
	}
}
