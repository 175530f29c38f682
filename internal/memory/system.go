package memory

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A system reads what Linux says about this process's memory. A file that is missing
// sets no limit, so on other systems every answer is zero.
type system struct {
	root fs.FS
	// groups has the folder of the process's control group, and of each group above it.
	groups []string
}

func findSystem(root fs.FS) system {
	s := system{root: root}
	// Each line is an ID, the controllers, and the group. Version 2 names no controller.
	for line := range strings.Lines(s.read("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && !listsMemory(fields[1]) {
			continue
		}
		folder, top := s.mountOf(fields[1])
		for group := path.Join("/", strings.TrimPrefix(fields[2], top)); ; group = path.Dir(group) {
			s.groups = append(s.groups, path.Join(folder, group))
			if group == "/" {
				break
			}
		}
	}
	return s
}

func listsMemory(controllers string) bool {
	return slices.Contains(strings.Split(controllers, ","), "memory")
}

// mountOf returns where the hierarchy with these controllers is mounted, and the group that is at its top there.
func (s system) mountOf(controllers string) (folder, top string) {
	folder = path.Join("sys/fs/cgroup", controllers)
	for line := range strings.Lines(s.read("proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) > 4 && len(source) > 2 &&
			(controllers == "" && source[0] == "cgroup2" || controllers != "" && source[0] == "cgroup" && listsMemory(source[2])) {
			return strings.TrimPrefix(mount[4], "/"), mount[3]
		}
	}
	return folder, ""
}

func (s system) read(name ...string) string {
	text, _ := fs.ReadFile(s.root, path.Join(name...))
	return string(text)
}

// number returns the number that text starts with, or zero.
func number(text string) int64 {
	for field := range strings.FieldsSeq(text) {
		n, _ := strconv.ParseInt(field, 10, 64)
		return n
	}
	return 0
}

// valueOf returns the number that follows a name at the start of a line, or zero.
func valueOf(text, name string) int64 {
	_, rest, _ := strings.Cut("\n"+text, "\n"+name+" ")
	return number(rest)
}

// lowest returns the lowest of the limits that are set, or zero if none is.
func lowest(limits ...int64) (least int64) {
	for _, limit := range limits {
		if limit > 0 && (least == 0 || limit < least) {
			least = limit
		}
	}
	return least
}

// measure returns the lowest limit on the process's memory, and how much of it is
// available: free, or in use by caches that the kernel can take back, ours included.
func (s system) measure() (limit, available int64) {
	info := s.read("proc/meminfo")
	machine := valueOf(info, "MemTotal:") << 10
	limit, available = machine, valueOf(info, "MemAvailable:")<<10
	for _, group := range s.groups {
		// The hierarchical limit of version 1 covers the groups above, which a container cannot see.
		stat := s.read(group, "memory.stat")
		own := lowest(number(s.read(group, "memory.max")), number(s.read(group, "memory.high")),
			number(s.read(group, "memory.limit_in_bytes")), valueOf(stat, "hierarchical_memory_limit"))
		if own == 0 || machine > 0 && own >= machine {
			continue
		}
		used := number(s.read(group, "memory.current")) + number(s.read(group, "memory.usage_in_bytes"))
		caches := max(valueOf(stat, "inactive_file")+valueOf(stat, "active_file"),
			valueOf(stat, "total_inactive_file")+valueOf(stat, "total_active_file"))
		limit, available = lowest(limit, own), lowest(available, max(1, min(own, own-used+caches)))
	}
	return limit, available
}
