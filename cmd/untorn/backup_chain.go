package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/archive"
)

// A namedInput tells the library what to call a backup in its errors.
type namedInput struct {
	*input
	name string
}

func (n namedInput) Name() string { return n.name }

// openBackups opens files, pipes or standard input, until done is called.
func openBackups(cmd *cobra.Command, names []string) (backups []io.Reader, done func(), err error) {
	if i := slices.Index(names, "-"); i >= 0 && slices.Contains(names[i+1:], "-") {
		return nil, nil, errors.New("standard input holds only one backup: name the others as files or pipes, such as <(zstd -dc FILE)")
	}
	var closers []func()
	done = func() {
		for _, closeOne := range closers {
			closeOne()
		}
	}
	for _, name := range names {
		in, closeOne, err := openInput(cmd, name)
		if err == nil {
			closers = append(closers, closeOne)
		}
		if err == nil && isTerminal(in) {
			err = errors.New("a backup is not read from a terminal: name a file, or use a pipe")
		}
		if err != nil {
			done()
			return nil, nil, err
		}
		if name == "-" {
			name = "standard input"
		}
		backups = append(backups, namedInput{in, name})
	}
	return backups, done, nil
}

// positionOfBackup takes the name of a backup, or a position if no file has that name.
func positionOfBackup(cmd *cobra.Command, earlier string) (untorn.Position, error) {
	if earlier != "-" && missing(earlier) {
		position, err := untorn.ParsePosition(earlier)
		if earlier == "" || err == nil && position.IsZero() {
			return position, errors.New("name an earlier backup or its position, or leave the flag out for a full backup")
		}
		if err != nil {
			return position, fmt.Errorf("%q: no such file, and no valid position: check the name, or copy the whole position", earlier)
		}
		return position, nil
	}
	backups, done, err := openBackups(cmd, []string{earlier})
	if err != nil {
		return untorn.Position{}, err
	}
	defer done()
	position, err := untorn.BackupPosition(backups[0])
	if err == nil && earlier == "-" {
		_, err = io.Copy(io.Discard, backups[0]) // A closed pipe would fail the program that writes to it.
	}
	if err != nil {
		return position, fmt.Errorf("%s: %w", earlier, err)
	}
	return position, nil
}

// checkNotFollowed keeps an incremental backup from replacing a full one, or the one that it
// follows. Other incremental backups may be replaced, so that names can be used again each week.
func checkNotFollowed(name string, since untorn.Position) error {
	if since.IsZero() {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	old, err := archive.NewReader(file, 0, 0)
	switch {
	case errors.Is(err, untorn.ErrCorrupt):
		return nil // It cannot be restored anyway.
	case err != nil:
		return err
	case !old.Incremental():
		return fmt.Errorf("%s is a full backup, which an incremental one cannot replace: name another file", name)
	case old.Position.String() == since.String() && old.Position != old.Since:
		return fmt.Errorf("%s is the backup that this one would follow, and is needed to restore it: name another file", name)
	}
	return nil
}
