package modeltest

import (
	"bytes"
	"errors"
	"io"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// copies are a chain of backups and a standby. The other operations check the engine against the
// model, and these check the copies against the engine.
type copies struct {
	chain [][]byte
	since untorn.Position

	standby string
	// follower is nil while the standby is stopped.
	follower *enginetest.Follower
}

func init() {
	addOperation(2, (*model).extendChain)
	addOperation(1, (*model).toggleStandby)
	addReopenHooks(func(m *model) {
		if stateOf[copies](m).follower != nil {
			m.toggleStandby()
		}
	}, nil)
}

// forgotten says that the volume has dropped the deletes since a position of its own, as it may.
func forgotten(err error) bool {
	return errors.Is(err, untorn.ErrExpired) && !errors.Is(err, untorn.ErrDiverged)
}

// copyVolume formats a simulated disk that is large enough for whatever the model holds, twice.
func (m *model) copyVolume() string {
	path := simdisk.New(m.t, simdisk.Config{Size: 64 << 20}).Path()
	must(m.t, untorn.Format(m.t.Context(), path, untorn.FormatOptions{JournalSize: 256 << 10}))
	m.t.Cleanup(clock.Simulate(path, m.clock))
	return path
}

func (m *model) extendChain() {
	c := stateOf[copies](m)
	var link bytes.Buffer
	result, err := m.e.BackupWith(m.t.Context(), &link, untorn.BackupOptions{Since: c.since})
	if forgotten(err) {
		c.chain, c.since = nil, untorn.Position{}
		return
	}
	must(m.t, err)
	c.chain, c.since = append(c.chain, link.Bytes()), result.Position
	if len(c.chain)%4 != 0 {
		return
	}
	var backups []io.Reader
	for _, link := range c.chain {
		backups = append(backups, bytes.NewReader(link))
	}
	path := m.copyVolume()
	must(m.t, untorn.RestoreChain(m.t.Context(), path, backups, untorn.RestoreOptions{Logger: enginetest.Quiet}))
	enginetest.WantCopy(m.t, path, enginetest.AllStored(m.t, m.e))
	if len(c.chain) == 8 {
		c.chain, c.since = nil, untorn.Position{}
	}
}

// toggleStandby starts the standby, or lets it catch up and then stops and checks it.
func (m *model) toggleStandby() {
	c := stateOf[copies](m)
	if c.standby == "" {
		c.standby = m.copyVolume()
	}
	if c.follower == nil {
		c.follower = enginetest.Follow(m.t, c.standby, m.e, untorn.StandbyOptions{IndexBytes: m.opts.IndexBytes})
		return
	}
	// A watcher hears of an empty commit only after a while, and of a delete at once.
	must(m.t, m.e.Delete([]byte("no such key")))
	must(m.t, errors.Join(c.follower.Reach(m.e), c.follower.Stop()))
	c.follower = nil
	enginetest.WantCopy(m.t, c.standby, enginetest.AllStored(m.t, m.e))
}
