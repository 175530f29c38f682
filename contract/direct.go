package contract

import (
	"fmt"
	"slices"
	"strings"
)

const useOtherPlace = "put the volume on a raw partition, or on ext4 or XFS with 4 KiB blocks"

func judgeDirect(f Facts) finding {
	if f.Saved {
		return found(Unknown, "Identify output does not show the partitions, mappings and file system above the drive")
	}
	top := found(Met, "%s is a raw device", f.Device.Name)
	if f.File != nil {
		top = judgeFile(f.Path, *f.File)
		if top.status == NotMet && f.Device.Name == "" {
			return top // a file system with no device under it needs saying once
		}
	}
	findings := []finding{top}
	f.Device.walk(func(d Device, _ int) {
		if flaw := deviceFlaw(d); flaw != nil {
			findings = append(findings, *flaw)
		}
	})
	return worst(findings...)
}

// deviceFlaw says why a write may not go straight through d, if so.
func deviceFlaw(d Device) *finding {
	switch {
	case d.Kind == Memory:
		return new(found(NotMet, "%s, so writes never leave memory", d.phrase()).fix(useSSD))
	case d.Kind == Indirect:
		return new(found(NotMet, "%s, which holds data or metadata in memory until a flush", d.phrase()).
			fix("stay in sync mode, or put the volume on a device without that layer"))
	case d.Zoned:
		return new(found(NotMet, "%s is zoned, and cannot be overwritten in place", d.Name).fix("use a drive that is not zoned"))
	case d.BlockBytes > blockBytes:
		return new(found(NotMet, "%s has %d-byte blocks, and cannot write 4 KiB alone", d.Name, d.BlockBytes))
	case d.Kind == Unseen:
		return new(found(Unknown, "%s", d.phrase()).fix("run as root, with /sys and /dev mounted"))
	default:
		return nil
	}
}

func judgeFile(path string, f File) finding {
	switch {
	case f.FileSystem == "":
		return found(Unknown, "the file system could not be examined (%v)", f.Err)
	case f.FileSystem != "ext4" && f.FileSystem != "xfs":
		return found(NotMet, "the file system is %s, and only ext4 and XFS are known to overwrite a file in place", f.FileSystem).fix(useOtherPlace)
	case f.BlockBytes < blockBytes:
		return found(NotMet, "%s has %d-byte blocks, so 4 KiB of a file may lie in pieces", f.FileSystem, f.BlockBytes).fix(useOtherPlace)
	case slices.Contains(f.Options, "data=journal"):
		return found(NotMet, "ext4 is mounted with data=journal, and so buffers direct writes").fix("mount it with data=ordered")
	case f.NoDirectIO != "":
		return found(NotMet, "the file gets no direct I/O, as %s", f.NoDirectIO).fix("put the volume in a folder without that setting")
	case f.Err != nil:
		return found(Unknown, "the file could not be examined (%v)", f.Err)
	case len(f.Flaws) > 0:
		return found(NotMet, "the file has %s, where a write changes file-system metadata", flawTotals(f.Flaws)).
			fix("with the volume closed, run: untorn contract refit %s", shellQuote(path))
	case !f.Exists:
		return found(Met, "a new volume would be a fully written file on %s", f.FileSystem)
	default:
		return found(Met, "the file is fully written and unshared, on %s", f.FileSystem)
	}
}

func flawTotals(flaws []Flaw) string {
	var kinds []FlawKind
	total := map[FlawKind]int64{}
	for _, f := range flaws {
		if !slices.Contains(kinds, f.Kind) {
			kinds = append(kinds, f.Kind)
		}
		total[f.Kind] += f.Length
	}
	var parts []string
	for _, k := range kinds {
		parts = append(parts, fmt.Sprintf("%d bytes of %s", total[k], k))
	}
	return strings.Join(parts, " and ")
}
