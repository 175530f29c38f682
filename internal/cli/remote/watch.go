package remote

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// A watch sends many changes in the Value of each reply, because gob takes longer for a reply than
// the engine takes for a put. A change is the byte of its kind, and then these fields. All but the
// expiry come after their length as a varint, and an empty Key or End is nil.
//
//	a put           Key, Value, the expiry as a varint of nanoseconds since 1970 or zero
//	a delete        Key
//	a range delete  Key, End
//	a mark          Position, in its binary form
//
// A reply is sent at each mark, or once it has replyBytes.
const replyBytes = 256 << 10

// maxWatches is how many watches a service runs at once. They do not count toward maxClients,
// since they never end by themselves and would lock other commands out.
const maxWatches = 64

// Position implements [Volume].
func (l Local) Position(ctx context.Context) (untorn.Position, error) { return l.Engine.Position(ctx) }

// Watch implements [Volume].
func (l Local) Watch(ctx context.Context, opts untorn.WatchOptions) iter.Seq2[untorn.Change, error] {
	return l.Engine.Watch(ctx, opts)
}

// Position implements [Volume].
func (c *Client) Position(ctx context.Context) (p untorn.Position, err error) {
	err = c.ask(ctx, request{Op: "position"}, nil, func(r *reply) error { return p.UnmarshalBinary(r.Value) })
	return p, err
}

// Watch implements [Volume]. The service ends a watch whose changes are left unread for a minute.
func (c *Client) Watch(ctx context.Context, opts untorn.WatchOptions) iter.Seq2[untorn.Change, error] {
	req := request{Op: "watch", Prefix: opts.Prefix, After: positionBytes(opts.After)}
	return func(yield func(untorn.Change, error) bool) {
		err := c.ask(ctx, req, nil, func(r *reply) error {
			for in := wire.NewReader(r.Value); len(in.Rest()) > 0; {
				change, err := readChange(&in)
				if err != nil {
					return fmt.Errorf("%s: %w", c.socket, err)
				}
				if err := ctx.Err(); err != nil {
					return err
				}
				if !yield(change, nil) {
					return errStop
				}
			}
			return nil
		})
		if err == nil {
			err = fmt.Errorf("%s: the service ended the watch, and gave no reason", c.socket)
		}
		if !errors.Is(err, errStop) {
			yield(untorn.Change{}, err)
		}
	}
}

func (s *session) position(ctx context.Context) error {
	p, err := s.volume.Position(ctx)
	if err != nil {
		return err
	}
	return s.send(reply{Value: positionBytes(p)})
}

func (s *session) watch(ctx context.Context, req request) error {
	opts := untorn.WatchOptions{Prefix: req.Prefix, Borrow: true}
	if err := opts.After.UnmarshalBinary(req.After); err != nil {
		return err
	}
	if !s.seat.moveToWatches() {
		return fmt.Errorf("the service already runs %d watches: end one of them, and try again", maxWatches)
	}
	var changes []byte
	for change, err := range s.volume.Watch(ctx, opts) {
		if err != nil {
			return errors.Join(err, s.send(reply{Value: changes}))
		}
		if changes = appendChange(changes, &change); change.Kind != untorn.ChangeMark && len(changes) < replyBytes {
			continue
		}
		if err := s.sendNow(reply{Value: changes}); err != nil {
			return err
		}
		if changes = changes[:0]; cap(changes) > 4*replyBytes {
			changes = nil
		}
	}
	return nil
}

// A seat is a session's place among those that the service runs at once.
type seat struct{ taken, watches chan struct{} }

func (s *seat) leave() { <-s.taken }

// moveToWatches exchanges the seat for that of a watch, and says whether one was free.
func (s *seat) moveToWatches() bool {
	select {
	case s.watches <- struct{}{}:
		s.leave()
		s.taken = s.watches
		return true
	default:
		return false
	}
}

func positionBytes(p untorn.Position) []byte {
	b, _ := p.MarshalBinary() // It cannot fail.
	return b
}

func appendChange(dst []byte, c *untorn.Change) []byte {
	dst = append(dst, byte(c.Kind))
	switch c.Kind {
	case untorn.ChangePut:
		var expires int64
		if !c.Expires.IsZero() {
			expires = c.Expires.UnixNano()
		}
		return binary.AppendUvarint(wire.AppendField(wire.AppendField(dst, c.Key), c.Value), uint64(expires))
	case untorn.ChangeDelete:
		return wire.AppendField(dst, c.Key)
	case untorn.ChangeDeleteRange:
		return wire.AppendField(wire.AppendField(dst, c.Key), c.End)
	default:
		return wire.AppendField(dst, positionBytes(c.Position))
	}
}

// readChange returns a change that refers to the reader's bytes. It refuses a kind that it does not
// know, because skipping a change would leave the caller with a state that the volume never had.
func readChange(r *wire.Reader) (c untorn.Change, err error) {
	bound := func() []byte {
		if field := r.Field(); len(field) > 0 {
			return field
		}
		return nil
	}
	switch c.Kind = untorn.ChangeKind(r.Byte()); c.Kind {
	case untorn.ChangePut:
		c.Key, c.Value = r.Field(), r.Field()
		if expires := r.Uvarint(); expires != 0 {
			c.Expires = time.Unix(0, int64(expires))
		}
	case untorn.ChangeDelete:
		c.Key = r.Field()
	case untorn.ChangeDeleteRange:
		c.Key = bound()
		c.End = bound()
	case untorn.ChangeMark:
		err = c.Position.UnmarshalBinary(r.Field())
	default:
		return c, fmt.Errorf("the service sent a change of kind %d, which this release does not know: use the service's release", c.Kind)
	}
	if err != nil || !r.OK() {
		return c, errors.New("the service sent a malformed change")
	}
	return c, nil
}
