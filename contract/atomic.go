package contract

import (
	"fmt"
	"slices"

	"github.com/untorn-kv/untorn/nvmeid"
)

func judgeAtomic(d Device) finding {
	switch {
	case d.Kind == Mapping:
		findings := []finding{ofMembers(d, judgeAtomic)}
		if i := slices.IndexFunc(d.Offsets, func(n int64) bool { return n%blockBytes != 0 }); i >= 0 {
			findings = append(findings,
				found(NotMet, "%s with an offset or chunk of %d bytes, which is no multiple of 4 KiB", d.phrase(), d.Offsets[i]).
					fix("back up the data and make %s again, aligned to 1 MiB", d.Name))
		}
		if d.OffsetsUnseen && !wholeBlocksOnly(d) {
			findings = append(findings, found(Unknown, "the offsets of %s cannot be read, and may cut 4 KiB blocks", d.Name).
				fix("run as root, or with CAP_SYS_ADMIN and /dev/mapper/control"))
		}
		return worst(findings...)
	case d.Kind != NVMe || d.Drive == nil:
		return notNVMe(d, "what power loss does to a write")
	case d.Drive.onKernelsWord():
		return kernelAtomic(d)
	case d.Drive.Controller != nil && d.Drive.lacks("id-ns") != "":
		return controllerAlone(d)
	}
	p, failure := statedPromise(d)
	if failure != nil {
		return *failure
	}
	evidence := fmt.Sprintf("%s writes %d bytes atomically (%s, %d-byte blocks%s)",
		d.Name, p.unit, p.source, d.Drive.Namespace.BlockBytes(), kernelView(d, p))
	if flaw := p.flaw(); flaw != "" {
		return found(NotMet, "%s, %s", evidence, flaw).fix("%s", reformat(d))
	}
	return found(Met, "%s", evidence)
}

// wholeBlocksOnly reports whether every device from d down has blocks of 4 KiB.
// The kernel then allows no offset that would cut one.
func wholeBlocksOnly(d Device) bool {
	whole := true
	d.walk(func(d Device, _ int) { whole = whole && d.BlockBytes%blockBytes == 0 })
	return whole
}

// controllerAlone says what can be said without the output of nvme id-ns.
func controllerAlone(d Device) finding {
	const addNamespace = "add --id-ns, with the output of: nvme id-ns DEVICE --vendor-specific"
	if d.Drive.lacks("awupf") != "" {
		return leftOut("awupf")
	}
	awupf := d.Drive.Controller.AWUPF
	small := Met
	if (int64(awupf)+1)*512 < blockBytes {
		small = NotMet
	}
	return found(Unknown, "the block size is in nvme id-ns; by AWUPF %d, this would be %s with 512-byte blocks and met with 4096-byte blocks, "+
		"unless the namespace overrides it", awupf, small).fix(addNamespace)
}

// A promise is a drive's statement of which writes power loss cannot tear. Its
// numbers are bytes.
type promise struct {
	source          string
	unit            int64 // the largest such write
	granularity     int64 // the smallest, of which the others are multiples
	first, boundary int64 // none may cross first + k*boundary, if boundary is not 0
}

// flaw says why the promise does not cover every aligned 4 KiB block, if so.
func (p promise) flaw() string {
	switch {
	case p.unit < blockBytes:
		return "and 4096 are needed"
	case blockBytes%p.granularity != 0:
		return fmt.Sprintf("but only in multiples of %d bytes", p.granularity)
	case p.boundary != 0 && (p.boundary%blockBytes != 0 || p.first%blockBytes != 0):
		return fmt.Sprintf("but boundaries at byte %d and every %d after it cut 4 KiB blocks", p.first, p.boundary)
	default:
		return ""
	}
}

// statedPromise returns the drive's best promise, or why none can be worked out.
func statedPromise(d Device) (promise, *finding) {
	c, n := d.Drive.Controller, d.Drive.Namespace
	if c == nil || n == nil {
		return promise{}, new(unidentified(d))
	}
	needed := []string{"nsfeat", "flbas", "lbaf"}
	ownUnits := n.NSFEAT&2 != 0
	if ownUnits {
		needed = append(needed, "nawupf", "nabo", "nabspf")
	}
	if !ownUnits || n.NAWUPF == 0 {
		needed = append(needed, "awupf")
	}
	block := n.BlockBytes()
	switch missing := d.Drive.lacks(needed...); {
	case missing != "":
		return promise{}, new(leftOut(missing))
	case block == 0:
		return promise{}, new(found(Unknown, "%s gives no valid block size for its format %d", d.Name, n.FormatIndex()))
	case d.BlockBytes != 0 && d.BlockBytes != block:
		return promise{}, new(found(Unknown, "%s says that it has %d-byte blocks, but the kernel says %d", d.Name, block, d.BlockBytes))
	}

	blocks := func(lessOne uint32) int64 { return (int64(lessOne) + 1) * block }
	p := promise{source: fmt.Sprint("AWUPF ", c.AWUPF), unit: blocks(uint32(c.AWUPF)), granularity: block}
	if ownUnits && n.NAWUPF != 0 {
		p.source, p.unit = fmt.Sprint("NAWUPF ", n.NAWUPF), blocks(uint32(n.NAWUPF))
	}
	if ownUnits && n.NABSPF != 0 {
		p.first, p.boundary = int64(n.NABO)*block, blocks(uint32(n.NABSPF))
	}
	if c.VID != nvmeid.VendorAWS {
		return p, nil
	}
	if p.flaw() != "" && d.Drive.lacks("vs") != "" {
		return promise{}, new(found(Unknown, "AWS states torn-write prevention in vendor-specific bytes, which the saved output lacks").
			fix("save the namespace with: nvme id-ns DEVICE --vendor-specific"))
	}
	aws := promise{
		source: "AWS torn-write prevention", unit: blocks(uint32(n.AWS.Unit)),
		granularity: blocks(uint32(n.AWS.Granularity)),
	}
	if n.AWS.Boundary != 0 {
		aws.boundary = blocks(n.AWS.Boundary)
	}
	if n.AWS.Unit != 0 && (aws.flaw() == "" || p.flaw() != "") {
		return aws, nil
	}
	return p, nil
}

// kernelView gives the kernel's figure where it differs. Recent kernels ignore
// AWUPF, so Identify decides.
func kernelView(d Device, p promise) string {
	if d.KernelAtomic == 0 || d.KernelAtomic == p.unit {
		return ""
	}
	return fmt.Sprintf("; the kernel says %d bytes", d.KernelAtomic)
}

// reformat names the drive's own 4 KiB format, preferring one with no metadata.
func reformat(d Device) string {
	formats := d.Drive.Namespace.LBAF
	i := slices.Index(formats, nvmeid.Format{LBADS: 12})
	if i < 0 {
		i = slices.IndexFunc(formats, func(f nvmeid.Format) bool { return f.BlockBytes() == blockBytes })
	}
	if i < 0 && d.Drive.lacks("nlbaf") != "" {
		return "save the whole output of nvme id-ns, to see whether the drive has a format with 4 KiB blocks"
	}
	if i < 0 {
		return "stay in sync mode: the drive lists no format with 4 KiB blocks"
	}
	node := d.Drive.Node
	if node == "" {
		node = "/dev/nvmeXnY"
	}
	return fmt.Sprintf("switch to 4 KiB blocks, which ERASES THE DRIVE, with: nvme format %s --lbaf=%d", shellQuote(node), i)
}

// atomicWriteBytes returns the smallest unit under d, or 0 if one is unknown.
func atomicWriteBytes(d Device) int64 {
	if d.Kind == NVMe && d.Drive != nil {
		if d.Drive.onKernelsWord() {
			return kernelPromise(d).unit
		}
		p, _ := statedPromise(d)
		return p.unit
	}
	if d.Kind != Mapping || len(d.Members) == 0 {
		return 0
	}
	var units []int64
	for _, m := range d.Members {
		units = append(units, atomicWriteBytes(m))
	}
	return slices.Min(units)
}
