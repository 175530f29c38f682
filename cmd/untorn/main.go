// Untorn formats, fills, inspects, backs up and measures untorn volumes. Run
// "untorn help" for the commands.
//
// Data goes to standard output; progress and messages go to standard error. The
// exit status is 0 for yes, 1 for no (a key is missing, the device contract is
// not met, damage was found) and 2 for any other failure.
//
// The program is thin over the public API of the module's packages. Each
// command has a file of its own, and they share no state. Those that also work on
// a service's socket see either as a remote.Volume.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

const (
	exitYes    = 0
	exitNo     = 1
	exitFailed = 2
)

// errNo, returned or wrapped, ends a command with exitNo. Bare, it prints nothing.
var errNo = errors.New("no")

// noError is an [errNo] with a message of its own.
type noError struct{ error }

func (e noError) Unwrap() []error { return []error{e.error, errNo} }

func main() {
	os.Exit(run(watchSignals(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// watchSignals returns a context that ends when the user asks the program to.
func watchSignals() context.Context {
	// A closed pipe must come back as an error, so that commands clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A second Ctrl-C kills, but not an echo of the first: timeout(1) signals
	// both its child and its process group.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx
}

// run is the whole program, and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	out, messages := newOutput(ctx, stdout), newOutput(ctx, stderr)
	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetIn(stdin)
	root.SetOut(out)
	root.SetErr(messages)

	err := root.ExecuteContext(ctx)
	if err == nil {
		err = out.failure()
	}
	switch {
	case err == nil:
		return exitYes
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))):
		fmt.Fprintln(messages, "untorn: interrupted")
	case isClosedPipe(err), err == errNo: //nolint:errorlint // a wrapped errNo has something to say
	default:
		fmt.Fprintln(messages, "untorn:", printable(err.Error()))
	}
	if errors.Is(err, errNo) {
		return exitNo
	}
	return exitFailed
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "untorn",
		Short: "Work with untorn key-value volumes",
		Long: `Read, write, inspect and back up untorn key-value volumes.

A volume is a database in one file or on one block device. Commands call it
PATH. If a service has the volume open, pass the service's admin socket as PATH
instead.

The exit status is 0 for success. It is 1 for a negative answer: a key is
missing, the device contract is not met, or damage was found. It is 2 for any
other failure.`,
		Example: `  untorn format data.untorn --size 1GiB
  echo hello | untorn put data.untorn greeting
  untorn get data.untorn greeting
  untorn bench`,
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolP("verbose", "v", false, "also log the durability mode, why it was chosen, and any crash recovery")
	indexMemory := sizeValue(defaultIndexBytes)
	root.PersistentFlags().Var(&indexMemory, indexMemoryFlag, "memory limit for the key index; for large imports, allow 4 bytes per key in the volume")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())
	})
	root.SetVersionTemplate("untorn {{.Version}}\n")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Keys:", newPutCommand(), newGetCommand(), newDeleteCommand(), newListCommand(), newWatchCommand(), newImportCommand(), newExportCommand())
	group("Volumes:", newFormatCommand(), newInfoCommand(), newDuCommand(), newVerifyCommand(), newBackupCommand(), newRestoreCommand(), newFollowCommand(),
		newGrowCommand(), newShrinkCommand(), newScrubCommand())
	group("Devices:", newContractCommand(), newBenchCommand())
	root.AddCommand(newVersionCommand())
	return root
}
