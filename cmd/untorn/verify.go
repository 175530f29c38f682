package main

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

func newVerifyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify PATH|FILE|- [INCREMENTAL...]",
		Short: "Check a volume or a backup for damage",
		Long: `Check a volume for damage. Verify reads the whole index and every value, checks
each against its checksum, and compares the map of used blocks with the index.
It writes nothing. If it finds damage, it lists it and exits with status 1.

Given a backup FILE, or - for a backup on standard input, verify checks the
backup without restoring it. Given several, it also checks that they form a
chain that 'untorn restore' accepts.`,
		Example: `  untorn verify data.untorn
  untorn verify data.untorn --json | jq -r '.damage[].key'
  untorn verify data.backup
  untorn verify data.backup monday.backup tuesday.backup
  zstd -dc data.backup.zst | untorn verify -`,
		Args: argCount(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := verify(cmd, args)
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), newReportJSON(report))
			} else {
				printReport(cmd.OutOrStdout(), report)
			}
			if err == nil && len(report.Damage) > 0 {
				return errNo
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}

func verify(cmd *cobra.Command, args []string) (untorn.Report, error) {
	if namesBackup(args[0]) || len(args) > 1 && !mayBeVolume(args[0]) {
		return verifyBackups(cmd, args)
	}
	if len(args) > 1 {
		return untorn.Report{}, fmt.Errorf("unexpected argument %q: only a backup can be followed by others, and %s is none", args[1], args[0])
	}
	return verifyVolume(cmd, args[0])
}

func verifyVolume(cmd *cobra.Command, path string) (report untorn.Report, err error) {
	bar := newProgress(cmd, "verifying")
	defer bar.clear()
	err = withVolume(cmd, path, readOnly, func(volume remote.Volume) (err error) {
		report, err = volume.Verify(cmd.Context(), untorn.VerifyOptions{Progress: bar.update})
		return err
	})
	if errors.Is(err, untorn.ErrNotFormatted) {
		return report, advise(err, "If it is a compressed backup, unpack it into 'untorn verify -'")
	}
	if !errors.Is(err, untorn.ErrCorrupt) || isSocket(path) {
		return report, err
	}

	// Damage that stops Open is a finding too, and a dry salvage tells how far it goes.
	bar.say("%v", err)
	discard := func(_, _ []byte) error { return nil }
	report, err = untorn.Salvage(cmd.Context(), path, untorn.SalvageOptions{Progress: bar.update, IndexBytes: indexBytes(cmd)}, discard)
	if err != nil && !errors.Is(err, untorn.ErrCorrupt) {
		return report, err
	}
	if len(report.Damage) == 0 {
		report.Damage = []untorn.Damage{{Kind: untorn.DamageHeader, Detail: "the volume does not open"}}
	}
	return report, nil
}

func printReport(w io.Writer, report untorn.Report) {
	for _, damage := range report.Damage {
		fmt.Fprintln(w, describeDamage(damage))
	}
	intact := fmt.Sprintf("%s and %s of values intact", counted(report.Keys, "key"), formatSize(report.ValueBytes))
	if len(report.Damage) == 0 {
		fmt.Fprintln(w, "ok:", intact)
		return
	}
	fmt.Fprintf(w, "damaged in %s; %s\n", counted(int64(len(report.Damage)), "place"), intact)
}

// describeDamage is one line: what is damaged, and what that costs.
func describeDamage(damage untorn.Damage) string {
	what := string(damage.Kind)
	switch damage.Kind {
	case untorn.DamageValue:
		what += " of " + displayKey(damage.Key)
	case untorn.DamageIndex:
		from, to := "the start", "the end"
		if len(damage.Start) > 0 {
			from = displayKey(damage.Start)
		}
		if damage.End != nil {
			to = displayKey(damage.End)
		}
		what += fmt.Sprintf(" (keys from %s up to %s may be missing)", from, to)
	case damageBackup:
		what += " (restore refuses it)"
	case untorn.DamageJournal:
		what += " (keys that it wrote may be missing or stale)"
	}
	return fmt.Sprintf("damaged %s: %s", what, printable(damage.Detail))
}

type reportJSON struct {
	OK         bool         `json:"ok"`
	Keys       int64        `json:"keys"`
	ValueBytes int64        `json:"value_bytes"`
	Damage     []damageJSON `json:"damage"`
}

type damageJSON struct {
	Kind untorn.DamageKind `json:"kind"`
	jsonKey
	Start  jsonKey `json:"start,omitzero"`
	End    jsonKey `json:"end,omitzero"`
	Detail string  `json:"detail"`
}

func newReportJSON(report untorn.Report) reportJSON {
	out := reportJSON{OK: len(report.Damage) == 0, Keys: report.Keys, ValueBytes: report.ValueBytes, Damage: []damageJSON{}}
	for _, d := range report.Damage {
		out.Damage = append(out.Damage, damageJSON{d.Kind, newJSONKey(d.Key), newJSONKey(d.Start), newJSONKey(d.End), d.Detail})
	}
	return out
}
