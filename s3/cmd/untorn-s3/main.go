// Untorn-s3 serves an untorn volume to S3 clients. See docs/s3.md.
package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/s3"
)

const (
	accessKeyVariable = "UNTORN_S3_ACCESS_KEY"
	secretKeyVariable = "UNTORN_S3_SECRET_KEY"
)

// version is set by scripts/package.
var version string

const usage = `Usage:
  untorn-s3 VOLUME [flags]
  untorn-s3 keys add|change|revoke|list VOLUME ...    (see untorn-s3 keys --help)

Serves VOLUME to S3 clients, and prints the server's URL when it is ready. VOLUME is
a file, which is created if it is missing, or a formatted block device. Clients must
use path-style URLs, as in http://host/bucket/key.

Clients must sign their requests. The owner's credentials come from the variables
` + accessKeyVariable + ` and ` + secretKeyVariable + `. If those are not set, they come
from the file VOLUME.credentials, which the first start creates.

`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends it at once.
	err := run(ctx, os.Args[1:], os.Stdin, os.Stdout)
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "untorn-s3:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout io.Writer) error {
	if len(args) > 0 && args[0] == "keys" {
		return runKeys(ctx, args[1:], stdin, stdout)
	}
	s, err := parse(args, stdout)
	if err != nil {
		return err
	}
	return s.serve(ctx, stdout)
}

type settings struct {
	volume string
	// credentials is the file that holds the credentials, if the environment does not.
	credentials                     string
	adminSocket, metrics, accessLog string

	address *net.TCPAddr
	tls     *tls.Config
	engine  untorn.Options
	service s3.Options
}

// parse checks all that it can, so that a mistake leaves no new volume behind.
func parse(args []string, stdout io.Writer) (s settings, err error) {
	flags := pflag.NewFlagSet("untorn-s3", pflag.ContinueOnError)
	flags.Usage = func() { fmt.Fprint(stdout, usage, flags.FlagUsages()) }
	listen := flags.String("listen", "127.0.0.1:9000", "the `address` to listen on")
	maxSize := flags.String("max-size", "1TiB", "the `size` up to which a file volume grows automatically")
	cacheSize := flags.String("cache-size", "256MiB", "the greatest `size` of the cache for objects that are read repeatedly; 0 turns the cache off")
	cert := flags.String("tls-cert", "", "serve HTTPS with the certificate chain in this PEM `file`")
	key := flags.String("tls-key", "", "the PEM `file` with the certificate's private key")
	assume := flags.StringSlice("assume", nil, "promise that the device has these `properties`: cache, atomic or cache,atomic; if it does not, a power cut can lose writes")
	flags.StringVar(&s.credentials, "credentials", "", "the `file` with the owner's credentials, which is created if it is missing (default VOLUME.credentials)")
	flags.StringVar(&s.adminSocket, "admin-socket", "", "the `path` of the socket for commands such as \"untorn backup\", or \"off\" (default VOLUME.sock)")
	flags.StringVar(&s.metrics, "metrics", "", "serve Prometheus metrics, without authentication, on this `address`")
	flags.StringVar(&s.accessLog, "access-log", "", "append a line of JSON for each request to this `file`, or to standard error for \"-\"")
	flags.DurationVar(&s.service.UploadIdle, "upload-idle", 24*time.Hour, "abort a multipart upload that gets no part for this much time spent serving")
	showVersion := flags.Bool("version", false, "print the version and exit")
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	if *showVersion {
		if built, ok := debug.ReadBuildInfo(); ok && version == "" {
			version = built.Main.Version
		}
		fmt.Fprintln(stdout, "untorn-s3", version)
		return s, pflag.ErrHelp
	}
	if flags.NArg() != 1 {
		return s, errors.New("name one volume, as in: untorn-s3 objects.untorn")
	}
	s.volume = flags.Arg(0)
	s.engine.MaxSize, err = units.RAMInBytes(*maxSize)
	if err != nil {
		return s, fmt.Errorf("--max-size must be a size such as 50GiB: %w", err)
	}
	// The engine's own default would grow to hold every download, and filling it makes a download several times slower.
	cacheBytes, err := units.RAMInBytes(*cacheSize)
	if err != nil {
		return s, fmt.Errorf("--cache-size must be a size such as 4GiB: %w", err)
	}
	s.engine.CacheBytes = cmp.Or(cacheBytes, -1)
	for _, clause := range *assume {
		switch clause {
		case "cache":
			s.engine.Assume.ProtectedCache = true
		case "atomic":
			s.engine.Assume.AtomicWrites = true
		default:
			return s, fmt.Errorf("%q cannot be assumed: use cache, atomic or cache,atomic", clause)
		}
	}

	s.service.AccessKey, s.service.SecretKey = os.Getenv(accessKeyVariable), os.Getenv(secretKeyVariable)
	checked := s.service
	if checked.AccessKey == "" && checked.SecretKey == "" {
		checked.AccessKey, checked.SecretKey = newCredentials() // The real ones are read once the volume is open.
	}
	if err := checked.Check(); err != nil {
		return s, err
	}
	s.address, err = net.ResolveTCPAddr("tcp", *listen)
	if err != nil {
		return s, fmt.Errorf("--listen must be an address such as 127.0.0.1:9000: %w", err)
	}

	if *cert != "" || *key != "" {
		pair, err := tls.LoadX509KeyPair(*cert, *key)
		if err != nil {
			return s, fmt.Errorf("--tls-cert and --tls-key must name a certificate and its key: %w", err)
		}
		s.tls = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	return s, nil
}
