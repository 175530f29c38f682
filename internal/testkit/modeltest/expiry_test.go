package modeltest

import (
	"bytes"
	"encoding/binary"
	"maps"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/engine/expire"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// A value that is put with an expiry starts with this mark and that expiry. So the model
// needs no second map, and any other put of the key clears the expiry as it should.
const expiryMark = "expires at "

func expiryOf(value []byte) time.Time {
	if rest, marked := bytes.CutPrefix(value, []byte(expiryMark)); marked {
		return time.Unix(0, int64(binary.LittleEndian.Uint64(rest)))
	}
	return time.Time{}
}

func init() {
	addOperation(20, (*model).putUntil)
	addOperation(6, (*model).passTime)
	addOperation(2, (*model).reap)
	addReopenHooks((*model).reap, nil) // The totals count a key until it has been deleted.
}

// putUntil puts some keys in one of three ways. A few of them have expired already.
func (m *model) putUntil() {
	putSome := func(put func(key, value []byte, expires time.Time)) {
		for range 1 + m.rng.IntN(3) {
			key, expires := m.key(), m.clock.In(time.Duration(m.rng.IntN(12)-1)*time.Hour)
			value := append(binary.LittleEndian.AppendUint64([]byte(expiryMark), uint64(expires.UnixNano())), m.value()...)
			put(key, value, expires)
			m.want[string(key)] = value
		}
		m.dropExpired()
	}
	switch m.rng.IntN(3) {
	case 0:
		putSome(func(key, value []byte, expires time.Time) { must(m.t, m.e.PutUntil(key, value, expires)) })
	case 1:
		var b untorn.Batch
		putSome(b.PutUntil)
		must(m.t, m.e.Apply(&b))
	default:
		tx, err := m.e.Begin(m.t.Context())
		must(m.t, err)
		putSome(func(key, value []byte, expires time.Time) { must(m.t, tx.PutUntil(key, value, expires)) })
		m.read(tx)
		must(m.t, tx.Commit())
	}
}

// passTime leaves the keys that expire hidden, or has the reaper delete them beside the next steps.
func (m *model) passTime() {
	m.clock.Pass(time.Duration(m.rng.IntN(3)) * time.Hour)
	m.dropExpired()
	if m.rng.IntN(2) == 0 {
		enginetest.WakeReaper(m.e)
	}
}

func (m *model) dropExpired() {
	maps.DeleteFunc(m.want, func(_ string, value []byte) bool {
		expires := expiryOf(value)
		return !expires.IsZero() && !expires.After(m.clock.In(0))
	})
}

func (m *model) reap() {
	must(m.t, enginetest.Part[*expire.Reaper](m.e).ReapAll(m.t.Context()))
	if s := m.e.Stats(); s.Unsettled == 0 && s.Keys != int64(len(m.want)) {
		m.t.Fatalf("%d keys are stored after reaping, want %d", s.Keys, len(m.want))
	}
}
