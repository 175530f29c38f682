package remote

import (
	"context"

	"github.com/untorn-kv/untorn"
)

// Scrub implements [Volume].
func (l Local) Scrub(ctx context.Context, opts untorn.ScrubOptions) error {
	return l.Engine.Scrub(ctx, opts)
}

// Scrub implements [Volume].
func (c *Client) Scrub(ctx context.Context, opts untorn.ScrubOptions) error {
	return c.ask(ctx, request{Op: "scrub"}, nil, func(r *reply) error { return r.tell(opts.Progress) })
}

func (s *session) scrub(ctx context.Context) error {
	return s.withProgress(func(report func(done, total int64)) error {
		return s.volume.Scrub(ctx, untorn.ScrubOptions{Progress: report})
	})
}
