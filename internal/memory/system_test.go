package memory

import (
	"testing"
	"testing/fstest"
)

func TestLimitIsTheLeastThatHolds(t *testing.T) {
	const machine = "MemTotal:        4096 kB\nMemFree:  100 kB\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"another system": {nil, 0},
		"no group":       {map[string]string{"proc/meminfo": machine}, 4 << 20},
		"no limit": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n",
		}, 4 << 20},
		"a container": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "1000\n",
		}, 1000},
		"the slice above a service": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max": "3000\n", "sys/fs/cgroup/a/memory.max": "2000\n",
		}, 2000},
		"a container under version 1": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n",
		}, 5000},
		"systemd's MemoryHigh": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "0::/a\n",
			"sys/fs/cgroup/a/memory.max": "max\n", "sys/fs/cgroup/a/memory.high": "6000\n",
		}, 6000},
		"a limit above the container, under version 1": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "4:memory:/pod/x\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
			"sys/fs/cgroup/memory/memory.stat":           "cache 1\nhierarchical_memory_limit 7000\n",
		}, 7000},
		"controllers that are mounted together, in a place of their own": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "4:cpu,memory:/top/x\n",
			"proc/self/mountinfo":            "1 0 0:1 / /pids rw - cgroup cgroup rw,pids\n2 0 0:2 /top /groups rw shared:1 - cgroup none rw,memory,cpu\n",
			"groups/x/memory.limit_in_bytes": "8000\n",
		}, 8000},
	} {
		if got, _ := systemOf(c.files).measure(); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func systemOf(files map[string]string) system {
	root := fstest.MapFS{}
	for file, text := range files {
		root[file] = &fstest.MapFile{Data: []byte(text)}
	}
	return findSystem(root)
}

func TestCachesCountAsAvailable(t *testing.T) {
	const machine = "MemTotal:  4096 kB\nMemAvailable:  1000 kB\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no group": {map[string]string{"proc/meminfo": machine}, 1000 << 10},
		"version 2": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "1000\n",
			"sys/fs/cgroup/memory.current": "900\n", "sys/fs/cgroup/memory.stat": "anon 5\ninactive_file 300\nactive_file 20\n",
		}, 420},
		"version 1": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "900\n", "sys/fs/cgroup/memory/memory.stat": "inactive_file 3\ntotal_inactive_file 30\n",
		}, 130},
		"a group past its high mark": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.high": "1000\n", "sys/fs/cgroup/memory.current": "2000\n",
		}, 1},
	} {
		if _, got := systemOf(c.files).measure(); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
