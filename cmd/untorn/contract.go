package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/cli/nvmesaved"
)

func newContractCommand() *cobra.Command {
	return newContractGroup(&cobra.Command{
		Use:   "contract",
		Short: "Find out whether a disk is safe without fsync",
		Long: `untorn skips fsync only on storage that meets the "device contract": a completed
write must survive a power cut, and a 4 KiB write must never be torn (partly
written). On other storage it uses sync mode, which flushes every commit. These
commands check and test the contract.`,
		Example: `  untorn contract check /dev/nvme0n1
  untorn contract check data.untorn`,
	}, newContractCheckCommand(), newRefitCommand(), newPowertestCommand())
}

// newContractGroup makes a missing or mistyped subcommand fail. Cobra would print
// help and succeed, which a script would take for "met".
func newContractGroup(group *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	group.AddCommand(commands...)
	group.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, c := range commands {
			names = append(names, c.Name())
		}
		problem := "a command is missing"
		if len(args) > 0 {
			problem = fmt.Sprintf("unknown command %q", args[0])
		}
		return fmt.Errorf("%s: use one of %s\nSee '%s --help'", problem, strings.Join(names, ", "), cmd.CommandPath())
	}
	return group
}

func newContractCheckCommand() *cobra.Command {
	var (
		assume       contract.Assumptions
		idCtrl, idNS string
		asJSON       bool
	)
	cmd := &cobra.Command{
		Use:   "check {PATH | --id-ctrl FILE [--id-ns FILE]}",
		Short: "Check whether a device, file or directory is safe without fsync",
		Long: `Check whether writes to PATH are durable without fsync, and explain the result.
PATH is a block device, a file, a directory, or the path of a volume that does
not exist yet. It is only read, and may be in use. The result can depend on
permissions, because root can query more of the drive's state.

The device contract has four conditions, called clauses:

  cache   no completed write is held in a volatile cache
  atomic  a power cut cannot tear a 4 KiB block
  health  the drive does not report a failure of its power-loss protection
  direct  writes bypass the page cache and change no file-system metadata

To check a drive on another machine, pass the saved output of nvme-cli with
--id-ctrl and --id-ns, as text, JSON or binary. The output of id-ctrl alone is
enough for the cache clause, but not for the atomic clause.

The exit status is 0 if the contract is met, 1 if it is not, and 2 if PATH could
not be examined. For saved output, 0 means that the cache and atomic clauses are
met.`,
		Example: `  untorn contract check /dev/nvme0n1
  untorn contract check /var/lib/app --json

  nvme id-ctrl /dev/nvme0n1 > ctrl.txt; nvme id-ns /dev/nvme0n1 > ns.txt
  untorn contract check --id-ctrl ctrl.txt --id-ns ns.txt`,
		Args: argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			facts, err := contractFacts(cmd, args, idCtrl, idNS)
			if err != nil {
				return err
			}
			report := contract.Judge(facts, assume)
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), report)
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), describeContract(report, facts.Saved))
			}
			if err == nil && !contractPasses(report, facts.Saved) {
				return errNo
			}
			return err
		},
	}
	assumeFlag(cmd, &assume)
	cmd.Flags().StringVar(&idCtrl, "id-ctrl", "", "`FILE` with the output of nvme id-ctrl, or - for standard input")
	cmd.Flags().StringVar(&idNS, "id-ns", "", "`FILE` with the output of nvme id-ns; one file may hold both")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}

func contractFacts(cmd *cobra.Command, args []string, idCtrl, idNS string) (contract.Facts, error) {
	if len(args) == 1 && idCtrl == "" && idNS == "" {
		return contract.Gather(args[0])
	}
	if len(args) == 1 || idCtrl == "" {
		return contract.Facts{}, fmt.Errorf("give either a PATH, or --id-ctrl, with --id-ns if you have it\nUsage: %s", cmd.UseLine())
	}
	ctrl, err := readSavedOutput(cmd, idCtrl)
	if err != nil {
		return contract.Facts{}, err
	}
	if idNS == "" || idNS == idCtrl {
		return nvmesaved.FactsOfOne(ctrl)
	}
	ns, err := readSavedOutput(cmd, idNS)
	if err != nil {
		return contract.Facts{}, err
	}
	return nvmesaved.Facts(ctrl, ns)
}

func readSavedOutput(cmd *cobra.Command, name string) (nvmesaved.File, error) {
	const limit = 1 << 20
	if info, err := os.Stat(name); err == nil && info.Mode()&os.ModeDevice != 0 && strings.Contains(name, "nvme") {
		return nvmesaved.File{}, fmt.Errorf("%s is a device, not saved output: give it as PATH, without --id-ctrl and --id-ns", name)
	}
	in, done, err := openInput(cmd, name)
	if err != nil {
		return nvmesaved.File{}, err
	}
	defer done()
	data, err := io.ReadAll(io.LimitReader(in, limit+1))
	if err == nil && len(data) > limit {
		err = fmt.Errorf("%s is larger than %s, so it is not the output of nvme id-ctrl or id-ns", name, formatSize(limit))
	}
	return nvmesaved.File{Name: name, Data: data}, err
}

// contractPasses is the exit status. Saved output can settle only the two
// clauses that are about the drive itself.
func contractPasses(r contract.Report, saved bool) bool {
	if !saved {
		return r.Met
	}
	return !slices.ContainsFunc(r.Clauses, func(c contract.Clause) bool {
		return (c.ID == "cache" || c.ID == "atomic") && !c.Holds()
	})
}

func describeContract(r contract.Report, saved bool) string {
	var b strings.Builder
	for _, layer := range r.Layers {
		fmt.Fprintln(&b, layer)
	}
	if len(r.Layers) > 0 {
		fmt.Fprintln(&b)
	}
	var remedies []string
	for _, c := range r.Clauses {
		fmt.Fprintf(&b, "%-8s %-8s %s\n", c.ID, c.Status, c.Evidence)
		if c.Remedy != "" && !slices.Contains(remedies, c.Remedy) {
			remedies = append(remedies, c.Remedy)
		}
	}
	verdict, mode := contractVerdict(r, saved)
	fmt.Fprintf(&b, "\nverdict: %s\nmode:    %s\n", verdict, mode)
	for _, reason := range r.NotDurable {
		fmt.Fprintln(&b, "refused:", reason)
	}
	for _, remedy := range remedies {
		fmt.Fprintln(&b, "remedy: ", remedy)
	}
	for _, warning := range r.Warnings {
		fmt.Fprintln(&b, "warning:", warning)
	}
	return b.String()
}

func contractVerdict(r contract.Report, saved bool) (verdict, mode string) {
	cache, atomic := r.Clauses[0], r.Clauses[1]
	if saved && cache.Holds() && atomic.Status == contract.Unknown {
		return "cache holds, and this output does not settle atomic", "not known yet"
	}
	if len(r.NotDurable) > 0 {
		return "the contract is not met, and a flush does not make a write durable", "none: a volume here opens only for reading"
	}
	if !contractPasses(r, saved) {
		return "the contract is not met", "sync, with a flush for each commit"
	}
	verdict, mode = "the contract is met", "fsync-free"
	if saved {
		verdict, mode = "the drive meets cache and atomic", "fsync-free, if health and direct are met where it is installed"
	}
	switch {
	case cache.Status == contract.Assumed:
		verdict += ", by assumption; if that is untrue, a power cut can lose acknowledged writes"
	case atomic.Status == contract.Assumed:
		verdict += ", by assumption; if that is untrue, a power cut can tear a block in flight, which should lose nothing"
	}
	return verdict, mode
}
