package cache

import "github.com/untorn-kv/untorn/datazone"

// ReadThrough is [datazone.Reader.Read] through c, which may be nil.
func (c *Cache) ReadThrough(reader *datazone.Reader, p *datazone.Pointer, buf []byte, use Use) ([]byte, error) {
	if c == nil || p.Blocks() == 0 {
		return reader.Read(p, buf)
	}
	if int64(cap(buf)) < p.Size {
		buf = make([]byte, p.Size)
	}
	if buf = buf[:p.Size]; c.Get(p, buf, use) {
		return buf, nil
	}
	loaded, err := reader.Load(p)
	if err != nil {
		return nil, err
	}
	defer loaded.Release()
	copy(buf, loaded.Value)
	if use != ForRewrite {
		c.Admit(p, loaded.Blocks, use)
	}
	return buf, nil
}
