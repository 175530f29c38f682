package view

import "github.com/untorn-kv/untorn/index"

// A scan's pages start small, so that a short one reads little, and grow to this.
const largestPage = 1024

// Walk hands visit the latest entries that q selects, expired or not, up to q.Limit if that is set. They
// come a page at a time, each with any damage that follows it, and are valid during
// the visit. They are of no one moment, and nothing is pinned while visit runs.
func (s *Source) Walk(q index.Query, visit func([]index.Item, *index.DamageError) error) error {
	const firstPage = 128
	p := pagePool.Get().(*page)
	defer pagePool.Put(p)
	left, limited := q.Limit, q.Limit > 0
	for size := firstPage; ; q, size = q.After(&p.Page), min(2*size, largestPage) {
		q.Limit = size
		if limited {
			q.Limit = min(size, left)
		}
		if err := s.readPage(q, p); err != nil {
			return err
		}
		if limited {
			p.Items = p.Items[:min(len(p.Items), left)]
		}
		left -= len(p.Items)
		if err := visit(p.Items, p.damage); err != nil || !p.more || limited && left == 0 {
			return err
		}
	}
}
