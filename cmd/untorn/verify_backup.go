package main

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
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

// mayBeVolume reports whether name is a socket, a device, or a file that starts as a volume does.
func mayBeVolume(name string) bool {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return err == nil
	}
	head, _ := headOf(name)
	return head == superblock.Label
}

// verifyBackups reads backups as restore does, and stores nothing. One incremental backup may be checked alone.
func verifyBackups(cmd *cobra.Command, names []string) (report untorn.Report, err error) {
	backups, done, err := openBackups(cmd, names)
	if err != nil {
		return report, err
	}
	defer done()
	bar := newProgress(cmd, "verifying")
	defer bar.clear()
	chain, err := archive.ReadHeaders(backups, untorn.MaxKeySize, untorn.MaxValueSize)
	if err == nil && len(backups) > 1 {
		err = chain.Check()
	}
	if err == nil {
		first := chain.Links[0]
		if first.Incremental() {
			say(cmd, "%s is incremental: to check that it can be restored, name the backups before it too", printable(first.Name))
		}
		err = chain.Each(func(r archive.Record) error {
			if r.Kind == archive.Put {
				report.Keys++
				report.ValueBytes += int64(len(r.Value))
				bar.update(report.ValueBytes, first.Totals.ValueBytes)
			}
			return nil
		})
	}
	if errors.Is(err, untorn.ErrCorrupt) || errors.Is(err, untorn.ErrBrokenChain) {
		detail := strings.Replace(err.Error(), untorn.ErrCorrupt.Error()+": ", "", 1)
		report.Damage, err = []untorn.Damage{{Kind: damageBackup, Detail: detail}}, nil
	}
	return report, err
}
