package contract

import (
	"fmt"
	"slices"
)

// A flushGap is a reason why a flush may not make a write durable, so that sync
// mode is unsafe too.
type flushGap struct {
	cause string
	// remedy is set only if the gap is known to leave a volume that survives a
	// power cut without some of its acknowledged writes. It is empty for a doubt,
	// and for storage that vanishes as a whole, which nobody takes for durable.
	remedy string
}

func flushGaps(f Facts) []flushGap {
	if f.Saved {
		return nil
	}
	return append(mountGaps(f.File, f.Device), deviceGaps(f.Device, true)...)
}

// notDurable lists the gaps that are known to lose writes, each with its remedy.
// It never returns nil.
func notDurable(f Facts, a Assumptions) []string {
	var list []string
	for _, gap := range flushGaps(f) {
		if gap.remedy != "" && !a.ProtectedCache {
			list = appendNew(list, fmt.Sprintf("%s (remedy: %s)", gap.cause, gap.remedy))
		}
	}
	return printableAll(list)
}

// mountGaps looks at the options of a file system that lies on the given devices.
func mountGaps(f *File, beneath ...Device) []flushGap {
	if f == nil {
		return nil
	}
	for _, option := range f.Options {
		switch option {
		case "nobarrier", "barrier=0", "fsync_mode=nobarrier":
			gap := flushGap{cause: fmt.Sprintf("%s is mounted with %s, so fsync does not reach the media", f.FileSystem, option)}
			if slices.ContainsFunc(beneath, needsFlushes) {
				gap.remedy = "mount it without " + option
			}
			return []flushGap{gap}
		case "volatile", "fsync=volatile":
			// After a crash, Linux refuses to mount such an overlay again.
			return []flushGap{{cause: fmt.Sprintf("%s is mounted with %s, so fsync does nothing", f.FileSystem, option)}}
		}
	}
	return nil
}

// deviceGaps looks at d and its members. flushed is whether every layer above d
// passes flushes down.
func deviceGaps(d Device, flushed bool) (gaps []flushGap) {
	if d.ReadOnly {
		return nil // It takes no writes. The image under a snapshot is an example.
	}
	flushed = flushed && d.WriteBack
	switch drive := d.Drive; {
	case d.Kind == Memory:
		gaps = append(gaps, flushGap{cause: d.phrase() + ", which keeps nothing without power"})
	case !flushed && hasLiveCache(d):
		gaps = append(gaps, flushGap{
			cause:  d.Name + ` has a volatile cache, but the kernel is set to "write through" and sends it no flushes`,
			remedy: `write "write back" to queue/write_cache in sysfs, for that device and each device above it`,
		})
	case drive != nil && drive.Controller != nil && !drive.cached() && drive.Health != nil && drive.Health.BackupFailed():
		gaps = append(gaps, flushGap{
			cause:  fmt.Sprintf("the power-loss backup of %s has failed, and as it reports no cache the kernel sends it no flushes", d.Name),
			remedy: replaceDrive,
		})
	}
	gaps = append(gaps, mountGaps(d.Backing, d.Members...)...)
	for _, m := range d.Members {
		gaps = append(gaps, deviceGaps(m, flushed)...)
	}
	return gaps
}

// needsFlushes reports whether d, or any device beneath it, has a live cache.
func needsFlushes(d Device) bool {
	return !d.ReadOnly && (hasLiveCache(d) || slices.ContainsFunc(d.Members, needsFlushes))
}

// hasLiveCache reports whether d itself says that it holds writes until a flush,
// and nothing shows that this cache is switched off.
func hasLiveCache(d Device) bool {
	switch drive := d.Drive; {
	case drive != nil && drive.Controller != nil:
		return drive.cached() && (drive.CacheOn == nil || *drive.CacheOn)
	case inMemory(d) || !d.WriteBack && !d.ReportsCache:
		return false
	case d.Backing != nil && judgeFile("", *d.Backing).status == NotMet:
		return true // A write through this loop device changes metadata, which waits for a flush.
	default:
		// Any other layer asks for flushes on behalf of its members, which speak for themselves.
		return d.Kind == Indirect || len(d.Members) == 0
	}
}

// inMemory reports whether all that d stores ends up in memory.
func inMemory(d Device) bool {
	return d.Kind == Memory || len(d.Members) > 0 && !slices.ContainsFunc(d.Members, func(m Device) bool { return !inMemory(m) })
}
