package main

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/archive"
)

// damageBackup is where a backup stops being readable. Restore refuses all of it then.
const damageBackup untorn.DamageKind = "backup"

// namesBackup reports whether verify's argument is a backup. A pipe can be no volume.
func namesBackup(name string) bool {
	info, err := os.Stat(name)
	if err != nil {
		return name == "-"
	}
	return info.Mode().Type() == fs.ModeNamedPipe || holdsBackup(name)
}

// verifyBackup reads a backup as restore does, and stores nothing.
func verifyBackup(cmd *cobra.Command, name string) (report untorn.Report, err error) {
	in, done, err := openInput(cmd, name)
	if err != nil {
		return report, err
	}
	defer done()
	if isTerminal(in) {
		return report, errBackupFromTerminal
	}
	bar := newProgress(cmd, "verifying")
	defer bar.clear()
	backup, err := archive.NewReader(in, untorn.MaxKeySize, untorn.MaxValueSize)
	for err == nil {
		var key, value []byte
		key, value, err = backup.Next()
		if key == nil {
			break
		}
		report.Keys++
		report.ValueBytes += int64(len(value))
		bar.update(report.ValueBytes, backup.Totals.ValueBytes)
	}
	if errors.Is(err, untorn.ErrCorrupt) {
		detail := strings.TrimPrefix(err.Error(), untorn.ErrCorrupt.Error()+": ")
		report.Damage, err = []untorn.Damage{{Kind: damageBackup, Detail: detail}}, nil
	}
	return report, err
}
