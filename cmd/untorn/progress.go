package main

import (
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

// progressDelay keeps quick work from flashing a bar.
const progressDelay = 250 * time.Millisecond

// A progress draws a bar of bytes on standard error, if that is a terminal. A
// bar that cannot be drawn is no reason to stop, so its errors are dropped.
type progress struct {
	cmd     *cobra.Command
	label   string
	visible bool
	showAt  time.Time

	mu  sync.Mutex // guards bar
	bar *progressbar.ProgressBar
}

func newProgress(cmd *cobra.Command, label string) *progress {
	return &progress{cmd: cmd, label: label, visible: isTerminal(cmd.ErrOrStderr()), showAt: time.Now().Add(progressDelay)}
}

// update fits the library's Progress options.
func (p *progress) update(done, total int64) {
	if !p.visible || total <= 0 || time.Now().Before(p.showAt) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar == nil || p.bar.GetMax64() != total {
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.cmd.ErrOrStderr()),
			progressbar.OptionSetDescription(p.label),
			progressbar.OptionSetWidth(20),
			progressbar.OptionShowCount(),
			progressbar.OptionShowBytes(true),
			progressbar.OptionUseIECUnits(true),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
		)
	}
	_ = p.bar.Set64(min(done, total))
}

// clear takes the bar off the screen until the next update.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// say prints a line that the bar does not run into.
func (p *progress) say(format string, args ...any) {
	p.clear()
	say(p.cmd, format, args...)
}
