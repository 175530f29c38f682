package untorn

import (
	"fmt"
	"math"
	"time"

	"github.com/untorn-kv/untorn/internal/engine/commit"
)

// PutUntil is like [Engine.Put], but the key expires at the given time. From then on no read finds
// the key, and the engine soon deletes it and reuses its space. A later put replaces the expiry
// along with the value, so a plain Put makes the key permanent again.
//
// The zero time means that the key never expires. A time in the past is accepted, and hides the key
// at once. A time after April 2262 is refused with [ErrTooLarge].
//
// Expiry follows the system's clock. If that clock jumps far ahead, keys are hidden, but they are
// not deleted until the clock has kept its new time for a while. docs/expiry.md has the rules.
func (e *Engine) PutUntil(key, value []byte, expires time.Time) error {
	return e.putUntil(key, value, expires, true).Wait()
}

// PutUntilAsync starts a [Engine.PutUntil] and returns without waiting for it to become durable. See
// [Engine.PutAsync] for ordering and blocking.
func (e *Engine) PutUntilAsync(key, value []byte, expires time.Time) Pending {
	return e.noteRefusal(e.putUntil(key, value, expires, false))
}

func (e *Engine) putUntil(key, value []byte, expires time.Time, waits bool) Pending {
	w, err := expiringPut(key, value, expires)
	if err != nil {
		return e.refuse("put", err)
	}
	return e.submit("put", []commit.Write{w}, waits)
}

// PutUntilAsync is like [Engine.PutUntilAsync], and adds the write to the group.
func (g *WriteGroup) PutUntilAsync(key, value []byte, expires time.Time) Pending {
	return g.add(g.engine.putUntil(key, value, expires, false))
}

// PutUntil adds a change that stores value under key until it expires. See [Engine.PutUntil].
func (b *Batch) PutUntil(key, value []byte, expires time.Time) {
	if w, err := expiringPut(key, value, expires); b.accept(err) {
		b.add(w)
	}
}

// PutUntil is like [Tx.Put], but the key expires at the given time. See [Engine.PutUntil].
func (tx *Tx) PutUntil(key, value []byte, expires time.Time) error {
	w, err := expiringPut(key, value, expires)
	if err != nil {
		return tx.refuse("put", err)
	}
	return tx.write("put", w)
}

// PutUntil stores value under key in the namespace until it expires. See [Engine.PutUntil].
func (n *Namespace) PutUntil(key, value []byte, expires time.Time) error {
	return n.write(func(w writer) error { return w.PutUntil(n.Key(key), value, expires) })
}

// Expires returns when the current key expires. It returns the zero time if the key never expires,
// or if the cursor is not at a key.
func (c *Cursor) Expires() time.Time {
	if c.state != atKey {
		return time.Time{}
	}
	return expiryTime(c.it.Expires())
}

// The engine counts an expiry in nanoseconds since 1970, and zero means never.
var earliestExpiry, latestExpiry = time.Unix(0, 1), time.Unix(0, math.MaxInt64-1)

func expiringPut(key, value []byte, expires time.Time) (commit.Write, error) {
	if err := checkPut(key, value); err != nil {
		return commit.Write{}, err
	}
	if expires.After(latestExpiry) {
		return commit.Write{}, fmt.Errorf("expiry is %w: it is in the year %d, and the limit is April 2262; "+
			"pass the zero time for a key that never expires", ErrTooLarge, expires.Year())
	}
	w := commit.Put(key, value)
	switch {
	case expires.IsZero():
	case expires.Before(earliestExpiry):
		w.Expires = earliestExpiry.UnixNano()
	default:
		w.Expires = expires.UnixNano()
	}
	return w, nil
}

func expiryTime(expires int64) time.Time {
	if expires == 0 {
		return time.Time{}
	}
	return time.Unix(0, expires)
}
