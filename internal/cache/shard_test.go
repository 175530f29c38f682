package cache

import "testing"

func TestMemoryIsTakenAsItFills(t *testing.T) {
	const size = 64 << 20
	c := New(size)
	defer c.Close()
	taken := func() (bytes int) {
		for i := range c.shards {
			for _, r := range []*ring{&c.shards[i].trial, &c.shards[i].main} {
				for _, segment := range r.segments {
					bytes += len(segment)
				}
			}
		}
		return bytes
	}
	value, added := make([]byte, 16<<10), 0
	for _, step := range []struct{ upTo, most int }{{0, 0}, {8 << 20, 11 << 20}, {2 * size, size + size/16}} {
		for ; added < step.upTo; added += len(value) {
			c.Add(Key{Address: int64(added)}, value)
		}
		if got := taken(); got > step.most {
			t.Errorf("after %d bytes of values it has taken %d, want at most %d", added, got, step.most)
		}
	}
}

func TestNoCallWaitsForAWriter(t *testing.T) {
	c := New(1 << 20)
	defer c.Close()
	c.Add(Key{Hash: 1}, []byte("v"))
	c.shards[0].mu.Lock()
	defer c.shards[0].mu.Unlock()
	c.Add(Key{Hash: 2}, []byte("w"))
	if c.Remove(Key{Hash: 1}) {
		t.Error("a value was removed beside another writer")
	}
	if value, _ := c.Get(Key{Hash: 1}, nil); string(value) != "v" {
		t.Errorf("got %q", value)
	}
	if _, hit := c.Get(Key{Hash: 2}, nil); hit {
		t.Error("a missing key was found")
	}
}
