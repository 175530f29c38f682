package blank

import (
	"bytes"

	"github.com/untorn-kv/untorn/blockdev"
)

// A signature is the mark that a format leaves at a fixed offset.
type signature struct {
	offset int
	mark   string
	name   string
}

// The more specific come first. A mark of two bytes also turns up in garbage, so
// it counts only in a block that looks like a header.
var signatures = []signature{
	{0, "LUKS\xba\xbe", "a LUKS encrypted volume"},
	{512, "EFI PART", "a GPT partition table"},
	{4096, "EFI PART", "a GPT partition table"},
	{512, "LABELONE", "an LVM physical volume"},
	{0, "\xfc\x4e\x2b\xa9", "a member of an md RAID array"},
	{4096, "\xfc\x4e\x2b\xa9", "a member of an md RAID array"},
	{0, "XFSB", "an XFS file system"},
	{65600, "_BHRfS_M", "a btrfs file system"},
	{1024, "\x10\x20\xf5\xf2", "an F2FS file system"},
	{3, "NTFS    ", "an NTFS file system"},
	{3, "EXFAT   ", "an exFAT file system"},
	{82, "FAT32   ", "a FAT file system"},
	{54, "FAT1", "a FAT file system"},
	{32769, "CD001", "an ISO 9660 image"},
	{4086, "SWAPSPACE2", "swap space"},
	{0, "bluestore block device", "a Ceph BlueStore device"},
	{0, "QFI\xfb", "a QCOW disk image"},
	{0, "SQLite format 3", "an SQLite database"},
	{0, "untorn backup", "an untorn backup"},
	{1080, "\x53\xef", "an ext2, ext3 or ext4 file system"},
	{510, "\x55\xaa", "a DOS partition table or boot sector"},
}

const signatureBytes = 17 * blockdev.BlockSize

// Foreign names the format of another program that dev starts with, if any.
func Foreign(dev blockdev.Device) (string, error) {
	n := min(signatureBytes, dev.Size()/blockdev.BlockSize*blockdev.BlockSize)
	if n == 0 {
		return "", nil
	}
	head := blockdev.Alloc(int(n))
	defer blockdev.Free(head)
	if err := dev.Read([]blockdev.Request{{Buf: head}}); err != nil {
		return "", err
	}
	for _, s := range signatures {
		if s.offset < len(head) && bytes.HasPrefix(head[s.offset:], []byte(s.mark)) && (len(s.mark) > 2 || sparse(head)) {
			return s.name, nil
		}
	}
	return "", nil
}

// sparse tells a header, whose first block is largely zeros, from garbage.
func sparse(head []byte) bool {
	return bytes.Count(head[:blockdev.BlockSize], []byte{0}) > blockdev.BlockSize/16
}
