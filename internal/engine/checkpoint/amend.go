package checkpoint

import (
	"fmt"

	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// Amend rewrites the last checkpoint's superblock with a change, and saves nothing
// else. A failure stops all writing.
func (c *Checkpointer) Amend(amend func(*superblock.Superblock)) error {
	if err := c.amendLocked(amend); err != nil {
		c.health.Stop(fmt.Errorf("update the superblock: %w", err))
		return c.health.Commit()
	}
	return nil
}

func (c *Checkpointer) amendLocked(amend func(*superblock.Superblock)) error {
	defer c.Pause()()
	if c.failed == nil {
		c.failed = c.health.Commit()
	}
	if c.failed != nil {
		return c.failed
	}
	sb := c.store.Superblock()
	sb.Epoch++
	amend(&sb)
	c.failed = c.writeHeader(&sb)
	if c.failed == nil {
		c.store.Amended(sb)
		c.journal.Checkpointed(sb.Epoch, sb.JournalSeq-1, c.journal.Backlog().Dirty)
	}
	return c.failed
}
