package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/cli/powertest"
)

const powertestExample = `  # Run this from another machine, and cut the host's power while it runs.
  ssh root@host untorn contract powertest write /dev/nvme1n1 > acknowledged.log

  # After the host has restarted:
  ssh root@host untorn contract powertest verify /dev/nvme1n1 - < acknowledged.log`

func newPowertestCommand() *cobra.Command {
	return newContractGroup(&cobra.Command{
		Use:   "powertest",
		Short: "Test a drive's durability with a real power cut",
		Long: `Test whether a drive really keeps acknowledged writes through a power cut. Run
"write" on a scratch device, cut the machine's power while it runs, and run
"verify" after the restart.`,
		Example: powertestExample,
	}, newPowertestWriteCommand(), newPowertestVerifyCommand())
}

func newPowertestWriteCommand() *cobra.Command {
	var (
		size         int64
		count        uint64
		flush, force bool
	)
	cmd := &cobra.Command{
		Use:   "write PATH",
		Short: "Write numbered blocks until the power is cut",
		Long: `Write numbered 4 KiB blocks to PATH until the power is cut, and keep printing
how many of them the device has acknowledged. Capture that output on another
machine, because "powertest verify" needs it afterwards.

PATH is a scratch device or file. It must be blank or not exist yet, unless you
pass --force.`,
		Example: powertestExample,
		Args:    argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, path := cmd.Context(), args[0]
			run, err := powertest.Start(ctx, path, size, force)
			if err != nil {
				return err
			}
			warnOfIndirectWrites(cmd, path)
			if count == 0 {
				say(cmd, "writing to %s: cut the power at any time", path)
			}
			return errors.Join(run.Write(ctx, cmd.OutOrStdout(), count, flush), run.Close())
		},
	}
	sizeFlag(cmd, &size, "size", "the size of the region of PATH to overwrite repeatedly (default 256 MiB, or all of a smaller PATH)")
	cmd.Flags().Uint64Var(&count, "count", 0, "stop after this many blocks")
	cmd.Flags().BoolVar(&flush, "flush", false, "flush before each acknowledgement, as sync mode does")
	cmd.Flags().BoolVar(&force, "force", false, "overwrite a target that already holds data")
	return cmd
}

// warnOfIndirectWrites keeps a drive from being blamed for the layers above it.
func warnOfIndirectWrites(cmd *cobra.Command, path string) {
	facts, _ := contract.Gather(path) // on failure they are empty, and so unknown
	if facts.File != nil {
		facts.File.Flaws = nil // every block that the test uses has just been written
	}
	for _, c := range contract.Judge(facts, contract.Assumptions{}).Clauses {
		if c.ID == "direct" && !c.Holds() {
			say(cmd, "warning: losses may not be the drive's fault, as %s", c.Evidence)
		}
	}
}

func newPowertestVerifyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify PATH LOG|-",
		Short: "Count the blocks that the power cut lost or tore",
		Long: `Count the blocks on PATH that a power cut lost or tore. LOG is the output of
"powertest write", or - to read it from standard input. A block is lost if it
holds older data than a write that the device acknowledged. A block is torn if
its contents do not all come from one write. PATH is only read.

The exit status is 0 if no block is lost or torn, 1 if any is, and 2 if the test
could not be evaluated.`,
		Example: powertestExample,
		Args:    argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := verifyPowertest(cmd, args[0], args[1])
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), result)
			} else {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "acknowledged: %s\nchecked:      %s\nlost:         %s\ntorn:         %s\nverdict:      %s\n",
					counted(int64(result.Acknowledged), "write"), counted(int64(result.Checked), "block"),
					grouped(int64(result.Lost)), grouped(int64(result.Torn)), powertestVerdict(result))
			}
			if err == nil && result.Lost+result.Torn > 0 {
				return errNo
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the counts as JSON")
	return cmd
}

func verifyPowertest(cmd *cobra.Command, path, logName string) (powertest.Result, error) {
	run, err := powertest.Open(path)
	if err != nil {
		return powertest.Result{}, err
	}
	log, done, err := openInput(cmd, logName)
	if err != nil {
		return powertest.Result{}, errors.Join(err, run.Close())
	}
	defer done()
	result, err := run.Verify(cmd.Context(), log)
	return result, errors.Join(err, run.Close())
}

func powertestVerdict(r powertest.Result) string {
	switch {
	case r.Lost > 0:
		return "the device lost writes that it had acknowledged"
	case r.Torn > 0:
		return "the device tore 4 KiB writes"
	default:
		return "nothing was lost or torn this time; only many power cuts make a case"
	}
}
