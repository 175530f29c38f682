package remote

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/untorn-kv/untorn"
)

// A Client is a [Volume] that a service has open. Between calls it holds no connection.
type Client struct {
	socket, path string
	// gathered has the puts that are yet to be sent, or is nil.
	gathered *puts
	// lost is why a request of puts got no answer. No later put is sent.
	lost error
}

// Dial checks that a service answers on socket.
func Dial(ctx context.Context, socket string) (*Client, error) {
	call, err := connect(ctx, socket)
	if err != nil {
		return nil, err
	}
	call.close()
	return &Client{socket: socket, path: call.path}, nil
}

// At is [Dial] without the check, for a service that may not be running yet. The client's Path is empty.
func At(socket string) *Client { return &Client{socket: socket} }

func (c *Client) ask(ctx context.Context, req request, parts []byte, each func(*reply) error) error {
	call, err := connect(ctx, c.socket)
	if err != nil {
		return err
	}
	defer call.close()
	return call.run(req, parts, each)
}

// Path implements [Volume].
func (c *Client) Path() string { return c.path }

// Info implements [Volume].
func (c *Client) Info(ctx context.Context, slices int) (info Info, err error) {
	err = c.ask(ctx, request{Op: "info", Count: slices}, nil, func(r *reply) error {
		if r.Info != nil {
			info = *r.Info
		}
		return r.err()
	})
	return info, err
}

// Get implements [Volume].
func (c *Client) Get(ctx context.Context, key []byte) (value []byte, err error) {
	err = c.ask(ctx, request{Op: "get", Key: key}, nil, func(r *reply) error {
		value = r.Value
		return r.err()
	})
	return value, err
}

// gatherBytes is enough for the puts of one request to fill the engine's commits.
const gatherBytes = 4 << 20

// puts go in one request.
type puts struct {
	count   int
	expires time.Time
	parts   []byte
	// results has one for each put that was answered, and err is that of the others.
	results []error
	err     error
}

// PutUntil implements [Volume]. It gathers puts with the same expiry until there are enough, or one is waited for.
func (c *Client) PutUntil(ctx context.Context, key, value []byte, expires time.Time) (wait func() error) {
	if c.gathered != nil && !c.gathered.expires.Equal(expires) {
		c.sendPuts(ctx)
	}
	if c.gathered == nil {
		c.gathered = &puts{expires: expires.UTC(), err: errors.New("the service did not answer the put")}
	}
	p, place := c.gathered, c.gathered.count
	p.count++
	p.parts = appendPart(appendPart(p.parts, key), value)
	if p.count == maxWrites || len(p.parts) >= gatherBytes {
		c.sendPuts(ctx)
	}
	return func() error {
		if p == c.gathered {
			c.sendPuts(ctx)
		}
		if place < len(p.results) {
			return p.results[place]
		}
		return p.err
	}
}

func (c *Client) sendPuts(ctx context.Context) {
	p := c.gathered
	if c.lost == nil {
		c.lost = c.ask(ctx, request{Op: "put", Count: p.count, Expires: p.expires}, p.parts, func(r *reply) error {
			p.results = append(p.results, r.err())
			return nil
		})
	}
	if c.lost != nil {
		p.err = c.lost
	}
	c.gathered, p.parts = nil, nil
}

// Delete implements [Volume].
func (c *Client) Delete(ctx context.Context, keys [][]byte) error {
	for some := range slices.Chunk(keys, maxWrites) {
		var parts []byte
		for _, key := range some {
			parts = appendPart(parts, key)
		}
		if err := c.ask(ctx, request{Op: "delete", Count: len(some)}, parts, (*reply).err); err != nil {
			return err
		}
	}
	return nil
}

// DeletePrefix implements [Volume].
func (c *Client) DeletePrefix(ctx context.Context, prefix []byte) error {
	return c.ask(ctx, request{Op: "delete-prefix", Prefix: prefix}, nil, (*reply).err)
}

// List implements [Volume]. It fetches a whole page before it yields any of it, so a
// listing that waits in a pager costs the service nothing.
func (c *Client) List(ctx context.Context, opts untorn.ListOptions) iter.Seq2[untorn.Entry, error] {
	return until(ctx, func(yield func(untorn.Entry, error) bool) {
		req := request{Op: "list", Prefix: opts.Prefix, After: opts.After, Delimiter: opts.Delimiter, Reverse: opts.Reverse}
		for listed := 0; opts.Limit == 0 || listed < opts.Limit; {
			req.Count = maxEntries
			if opts.Limit != 0 {
				req.Count = min(maxEntries, opts.Limit-listed)
			}
			var page []*reply
			err := c.ask(ctx, req, nil, func(r *reply) error {
				page = append(page, r)
				return nil
			})
			ifFull := listed + req.Count
			for _, r := range page {
				if !yield(r.Entry, r.err()) {
					return
				}
				if len(r.Entry.Key) > 0 { // Damaged index has no key.
					req.After = r.Entry.Key
					listed++
				}
			}
			if err != nil {
				yield(untorn.Entry{}, err)
			}
			if err != nil || listed < ifFull {
				return
			}
		}
	})
}

// errStop ends a request whose replies are no longer wanted.
var errStop = errors.New("stop")

// receiveAll is the other end of sendAll.
func receiveAll[T any](ctx context.Context, c *Client, req request, unpack func(*reply) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := c.ask(ctx, req, nil, func(r *reply) error {
			if !yield(unpack(r), r.err()) {
				return errStop
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStop) {
			yield(*new(T), err)
		}
	}
}

// Scan implements [Volume].
func (c *Client) Scan(ctx context.Context) iter.Seq2[untorn.Item, error] {
	return receiveAll(ctx, c, request{Op: "scan"}, func(r *reply) untorn.Item {
		return untorn.Item{Key: r.Entry.Key, Value: r.Value, Expires: r.Entry.Expires}
	})
}

// Usage implements [Volume].
func (c *Client) Usage(ctx context.Context, opts UsageOptions) iter.Seq2[Usage, error] {
	req := request{Op: "usage", Prefix: opts.Prefix, Delimiter: opts.Delimiter, Depth: opts.Depth}
	return receiveAll(ctx, c, req, func(r *reply) Usage { return r.Usage })
}

// Verify implements [Volume].
func (c *Client) Verify(ctx context.Context, opts untorn.VerifyOptions) (report untorn.Report, err error) {
	err = c.ask(ctx, request{Op: "verify"}, nil, func(r *reply) error {
		if r.Report != nil {
			report = *r.Report
		}
		return r.tell(opts.Progress)
	})
	return report, err
}

// Backup implements [Volume].
func (c *Client) Backup(ctx context.Context, w io.Writer, opts untorn.BackupOptions) (result untorn.BackupResult, err error) {
	err = c.ask(ctx, request{Op: "backup", Since: opts.Since, Format: opts.Format}, nil, func(r *reply) error {
		if r.BackedUp != nil {
			result = *r.BackedUp
			return nil
		}
		_, err := w.Write(r.Value)
		return err
	})
	return result, err
}

// Grow implements [Volume].
func (c *Client) Grow(ctx context.Context, opts untorn.GrowOptions) error {
	return c.ask(ctx, request{Op: "grow", Size: opts.Size}, nil, func(r *reply) error { return r.tell(opts.Progress) })
}

// Shrink implements [Volume].
func (c *Client) Shrink(ctx context.Context, opts untorn.ShrinkOptions) error {
	return c.ask(ctx, request{Op: "shrink", Size: opts.Size}, nil, func(r *reply) error { return r.tell(opts.Progress) })
}

// tell passes on a reply's progress, and returns its error.
func (r *reply) tell(progress func(done, total int64)) error {
	if progress != nil && r.Total > 0 {
		progress(r.Done, r.Total)
	}
	return r.err()
}
