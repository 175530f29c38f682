package superblock

import (
	"bytes"

	"github.com/untorn-kv/untorn/blockdev"
)

// The label is block 0. It is the same in every volume, and holds nothing that
// Open needs, so a write that tears it loses nothing.
//
//	  0   14  Label                   for people, and for untorn
//	112    5  90 90 90 CD 18          for a BIOS: try the next disk
//	440   70  zeros                   an empty DOS partition table
//	510    2  55 AA                   its signature
//	the rest  spaces
//
// blkid, mkfs and pvcreate know nothing of untorn, but they know a partition table,
// and ask before they overwrite one. The table is empty because a partition in it
// would appear as a second device, which would look blank.
//
// The signature also tells a BIOS that the disk can be booted. As x86 code, Label
// starts with two jumps, to byte 112 or 115, where interrupt 18h hands control back.
//
// The first two releases wrote Label and then zeros, and take any other label for
// a damaged one, which they rewrite. They would refuse the volume as another
// program's if the signature lay among zeros. That is the reason for the spaces.

// Label is the text that every volume starts with.
const Label = "untorn volume\n"

var labelBlock = func() []byte {
	block := bytes.Repeat([]byte{' '}, blockdev.BlockSize)
	copy(block, Label)
	copy(block[112:], "\x90\x90\x90\xcd\x18")
	clear(block[440:510])
	copy(block[510:], "\x55\xaa")
	return block
}()

// readLabel fills in what block says of the label.
func (h *Header) readLabel(block []byte) {
	h.Labelled = bytes.HasPrefix(block, []byte(Label))
	h.Signed = bytes.Equal(block, labelBlock)
	h.LabelOK = h.Signed || string(bytes.TrimRight(block, "\x00")) == Label
}

// WriteLabel makes block 0 the label.
func WriteLabel(dev blockdev.Device) error {
	buf := blockdev.Alloc(blockdev.BlockSize)
	defer blockdev.Free(buf)
	copy(buf, labelBlock)
	return writeDurably(dev, buf, 0)
}
