package untorn

import (
	"github.com/untorn-kv/untorn/contract"
)

// Contract returns the latest report on whether the storage is safe without flushes. The engine
// checks at Open and every few seconds afterwards. See package [contract].
func (e *Engine) Contract() contract.Report { return e.volume.Contract() }

// Mode returns the mode that the engine is using now: [ModeFsyncFree] or [ModeSync], never
// [ModeAuto].
func (e *Engine) Mode() Mode {
	if e.volume.Stats().FsyncFree {
		return ModeFsyncFree
	}
	return ModeSync
}
