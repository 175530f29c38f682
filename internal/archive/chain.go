package archive

import (
	"fmt"
	"io"
	"slices"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// A Chain is a full backup and the incremental backups that follow it, each of which starts at
// the position where the one before it ends.
type Chain struct{ Links []Link }

// A Link is one backup of a chain.
type Link struct {
	*Reader
	// Name is for messages.
	Name string
}

// idle says that the link ends where it starts, and so can close no gap.
func (l Link) idle() bool { return l.Position == l.Since }

// OpenChain reads the header of each backup, and checks that they form a chain.
func OpenChain(backups []io.Reader, maxKey, maxValue uint32) (*Chain, error) {
	c, err := ReadHeaders(backups, maxKey, maxValue)
	if err != nil {
		return nil, err
	}
	return c, c.Check()
}

// ReadHeaders is [OpenChain] without the check. A backup is named in errors by its Name method,
// as a file has one, or else by its number.
func ReadHeaders(backups []io.Reader, maxKey, maxValue uint32) (*Chain, error) {
	c := &Chain{Links: make([]Link, len(backups))}
	for i, backup := range backups {
		link := &c.Links[i]
		link.Name = fmt.Sprintf("backup %d", i+1)
		if named, ok := backup.(interface{ Name() string }); ok {
			link.Name = named.Name()
		}
		var err error
		link.Reader, err = NewReader(backup, maxKey, maxValue)
		if err != nil {
			return nil, c.blame(link, err)
		}
	}
	return c, nil
}

// Check says why the links do not form a chain, or returns nil.
func (c *Chain) Check() error {
	if len(c.Links) == 0 {
		return fmt.Errorf("%w: there are none, and a chain starts with a full backup", fault.ErrBrokenChain)
	}
	for i := range c.Links {
		if err := c.checkLink(i); err != nil {
			return fmt.Errorf("%w: %w", fault.ErrBrokenChain, err)
		}
	}
	return nil
}

// checkLink says why link i cannot follow the links before it, which form a chain.
func (c *Chain) checkLink(i int) error {
	link := &c.Links[i]
	if i == 0 {
		if !link.Incremental() {
			return nil
		}
		if full := c.find(func(l Link) bool { return !l.Incremental() }); full != nil {
			return fmt.Errorf("they are in the wrong order: the full backup, %s, must come first", full.Name)
		}
		return fmt.Errorf("%s is incremental, and no full backup comes before it: give the full backup first", link.Name)
	}
	previous := &c.Links[i-1]
	switch {
	case previous.Format == Format1:
		return fmt.Errorf("%s has format 1, which no other backup can follow: restore it alone", previous.Name)
	case link.Format != Format1 && link.VolumeID != previous.VolumeID:
		return fmt.Errorf("%s is of another volume than %s: leave it out", link.Name, previous.Name)
	case !link.Incremental():
		return fmt.Errorf("%s is a full backup, which starts a chain of its own: leave out either it or the backups before it", link.Name)
	case link.Since == previous.Position:
		return nil
	}
	if same := c.find(func(l Link) bool { return l.Since == link.Since && l.Position == link.Position }); same != link {
		return fmt.Errorf("%s repeats %s, which comes before it: name each backup only once", link.Name, same.Name)
	}
	if next := c.find(func(l Link) bool { return l.Since == previous.Position && !l.idle() }); next != nil {
		return fmt.Errorf("they are in the wrong order: %s must follow %s, and %s does", next.Name, previous.Name, link.Name)
	}
	if base := c.find(func(l Link) bool { return l.Position == link.Since && !l.idle() }); base != nil {
		return fmt.Errorf("%s was made since %s, and must follow it directly, but follows %s", link.Name, base.Name, previous.Name)
	}
	return fmt.Errorf("there is a gap: %s ends at position %v, and %s starts at %v; add the backup that ends there",
		previous.Name, previous.Position, link.Name, link.Since)
}

func (c *Chain) find(match func(Link) bool) *Link {
	if i := slices.IndexFunc(c.Links, match); i >= 0 {
		return &c.Links[i]
	}
	return nil
}

// MostTotals returns the most that the volume held when any of the backups was made.
func (c *Chain) MostTotals() (most superblock.Totals) {
	for _, link := range c.Links {
		t := link.Totals
		most = superblock.Totals{Keys: max(most.Keys, t.Keys), KeyBytes: max(most.KeyBytes, t.KeyBytes), ValueBytes: max(most.ValueBytes, t.ValueBytes)}
	}
	return most
}

// Each is [Reader.Each] for every link in turn.
func (c *Chain) Each(visit func(Record) error) error {
	for i := range c.Links {
		link := &c.Links[i]
		var visitErr error
		err := link.Each(func(r Record) error {
			visitErr = visit(r)
			return visitErr
		})
		if visitErr != nil {
			return visitErr
		}
		if err != nil {
			return c.blame(link, err)
		}
	}
	return nil
}

// blame names the link that an error is about, if there is more than one.
func (c *Chain) blame(link *Link, err error) error {
	if len(c.Links) == 1 {
		return err
	}
	return fmt.Errorf("%s: %w", link.Name, err)
}
