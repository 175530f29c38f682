package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/admin"
	"github.com/untorn-kv/untorn/internal/cli/remote"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/metrics"
)

func newFollowCommand() *cobra.Command {
	var opts untorn.StandbyOptions
	var metricsAddress string
	cmd := &cobra.Command{
		Use:   "follow SOCKET PATH",
		Short: "Keep a standby volume up to date with a service",
		Long: `Keep the volume at PATH up to date with the service whose admin socket is SOCKET,
until the command is stopped. The service does not wait for the standby, so the
standby may lack the latest writes.

If PATH does not exist or is an empty volume, the command first copies all that
the service holds. From then on, PATH always opens as a state that the service's
volume once had. The command resumes after either side has been stopped or
killed. It refuses a volume that holds other keys, or that has been written to
since it was a standby.

To promote the standby, stop the command and open PATH. To follow a service on
another machine, forward its socket with ssh.`,
		Example: `  untorn follow /run/app/admin.sock standby.untorn --metrics 127.0.0.1:9002

  ssh -f -N -o ExitOnForwardFailure=yes -o StreamLocalBindUnlink=yes \
      -L ./primary.sock:/run/app/admin.sock app@primary
  untorn follow primary.sock standby.untorn`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			socket, path := args[0], args[1]
			if err := refuseSocket("follow", path); err != nil {
				return advise(err, "The service's socket comes first, and then the standby")
			}
			if !missing(socket) && !isSocket(socket) {
				return fmt.Errorf("%s is not a socket: name the admin socket of the service to follow", socket)
			}
			opts.Logger, opts.IndexBytes = newLogger(cmd), indexBytes(cmd)
			standby := untorn.NewStandby(path, admin.Primary(socket), opts)
			if metricsAddress != "" {
				stop, err := serveMetrics(cmd, metricsAddress, metrics.NewStandbyCollector(standby))
				if err != nil {
					return err
				}
				defer stop()
			}
			return follow(cmd, standby, path)
		},
	}
	cmd.Flags().StringVar(&metricsAddress, "metrics", "", "serve the lag as Prometheus metrics, without authentication, on this `address`")
	cmd.Flags().BoolVar(&opts.Recopy, "recopy", false, "if the service has another volume, or an older state of it, replace the standby's keys with a new copy")
	cmd.Flags().BoolVar(&opts.Discard, "discard", false, discardUsage)
	sizeFlag(cmd, &opts.Size, "size", "the initial size of the volume, if it has to be created")
	sizeFlag(cmd, &opts.MaxSize, "max-size", "let a file volume grow up to this size (default: as far as its file system allows)")
	writeFlags(cmd, &opts.Mode, &opts.Assume)
	return cmd
}

// follow succeeds if it is stopped while the volume can be promoted, since nothing else ends it.
func follow(cmd *cobra.Command, standby *untorn.Standby, path string) error {
	err := standby.Follow(cmd.Context())
	switch position := standby.Status().Position; {
	case errors.Is(err, cmd.Context().Err()) && !position.IsZero():
		say(cmd, "stopped; %s is at the primary's position %v", path, position)
		return nil
	case errors.Is(err, remote.ErrNoService):
		return advise(err, "Start the service, or the ssh command that forwards its socket, and run the command again")
	case errors.Is(err, untorn.ErrDiverged):
		return advise(err, "The standby is unchanged. If the socket is the right one, run the command once with --recopy")
	case errors.Is(err, untorn.ErrFull) && volume.NoRoom(err):
		return advise(err, "Make room on the standby's file system, and run the command again")
	case errors.Is(err, untorn.ErrFull):
		return advise(err, "Raise --max-size, or enlarge the volume with 'untorn grow', and run the command again")
	case errors.Is(err, untorn.ErrContractNotMet):
		return noError{err}
	}
	return err
}

func serveMetrics(cmd *cobra.Command, address string, collector prometheus.Collector) (stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics must be a free address such as 127.0.0.1:9002: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector)
	server := &http.Server{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // Prometheus reports a target that is down
	say(cmd, "serving metrics at http://%s/metrics", listener.Addr())
	return func() { _ = server.Close() }, nil
}
