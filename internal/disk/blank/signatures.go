package blank

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// A signature is the mark that a format leaves at a fixed offset.
type signature struct {
	offset int
	mark   string
	name   string
}

// The more specific come first. Each mark has at least four bytes, so that garbage
// does not match it.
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
	{16, "\xed\xda\x0c\xed", "a bbolt database"},
	{0, "\x28\xb5\x2f\xfd", "data compressed with zstd"},
	{0, "\xfd7zXZ\x00", "data compressed with xz"},
	{0, "\x1f\x8b\x08\x00", "data compressed with gzip"},
	{0, "\x1f\x8b\x08\x08", "data compressed with gzip"},
}

const signatureBytes = 17 * blockdev.BlockSize

// Foreign names the format of another program that dev starts with, if any. The
// header is that of dev. Part of a volume's header can survive another program's
// format, but a label or a copy that is merely torn or rotten does not pass for one.
func Foreign(dev blockdev.Device, header *superblock.Header) (string, error) {
	n := min(signatureBytes, dev.Size()/blockdev.BlockSize*blockdev.BlockSize)
	if n == 0 || header.LabelOK && header.Errs == [2]error{} {
		return "", nil
	}
	wasVolume := header.Labelled || header.Errs[0] == nil || header.Errs[1] == nil
	if wasVolume {
		n = min(n, superblock.JournalStart*blockdev.BlockSize) // A key in the journal may spell any mark.
	}
	head := blockdev.Alloc(int(n))
	defer blockdev.Free(head)
	if err := dev.Read([]blockdev.Request{{Buf: head}}); err != nil {
		return "", err
	}
	for _, s := range signatures {
		if s.offset < len(head) && bytes.HasPrefix(head[s.offset:], []byte(s.mark)) {
			return s.name, nil
		}
	}
	if isExt(head) {
		return "an ext2, ext3 or ext4 file system", nil
	}
	// A volume's own label is a table with no partitions.
	if partitions, ok := dosTable(head); ok && (partitions > 0 || !wasVolume) {
		return "a DOS partition table or boot sector", nil
	}
	return "", nil
}

// isExt checks the block size too, since the mark has only two bytes.
func isExt(head []byte) bool {
	const mark, logBlockSize = 1080, 1048
	return string(head[mark:][:2]) == "\x53\xef" && binary.LittleEndian.Uint32(head[logBlockSize:]) <= 6
}

// dosTable counts the partitions of a DOS partition table. It checks each entry's
// boot flag too, since the mark has only two bytes.
func dosTable(head []byte) (partitions int, ok bool) {
	const table, mark, entryBytes = 446, 510, 16
	for entry := range slices.Chunk(head[table:mark], entryBytes) {
		bootFlag, kind, sectors := entry[0], entry[4], binary.LittleEndian.Uint32(entry[12:])
		if bootFlag != 0 && bootFlag != 0x80 {
			return 0, false
		}
		if kind != 0 && sectors != 0 {
			partitions++
		}
	}
	return partitions, string(head[mark:][:2]) == "\x55\xaa"
}
