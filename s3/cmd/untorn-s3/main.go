// Untorn-s3 serves an untorn volume to S3 clients. See docs/objects.md.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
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

	// grace is how long requests may run on after a signal to stop.
	grace = 10 * time.Second
)

const usage = `Usage: untorn-s3 VOLUME [flags]

Serves VOLUME, a file or a formatted block device, to S3 clients in path style. A
missing file is created. Every request must be signed. The credentials come from
` + accessKeyVariable + ` and ` + secretKeyVariable + `, or else from a file that the
first start creates.

`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends it at once.
	err := run(ctx, os.Args[1:], os.Stdout)
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "untorn-s3:", err)
		os.Exit(2)
	}
}

type settings struct {
	volume string
	// credentials is the file that holds the credentials, if the environment does not.
	credentials string
	address     *net.TCPAddr
	tls         *tls.Config
	engine      untorn.Options
	service     s3.Options
}

// parse checks all that it can, so that a mistake leaves no new volume behind.
func parse(args []string, stdout io.Writer) (s settings, err error) {
	flags := pflag.NewFlagSet("untorn-s3", pflag.ContinueOnError)
	flags.Usage = func() { fmt.Fprint(stdout, usage, flags.FlagUsages()) }
	listen := flags.String("listen", "127.0.0.1:9000", "the `address` to listen on")
	maxSize := flags.String("max-size", "1TiB", "the `size` up to which a file grows by itself")
	cert := flags.String("tls-cert", "", "serve HTTPS with the certificate chain in this PEM `file`")
	key := flags.String("tls-key", "", "the PEM `file` of the certificate's key")
	assume := flags.StringSlice("assume", nil, "vouch for these `clauses` of the device: cache, atomic or cache,atomic; if untrue, a power cut can lose writes")
	flags.StringVar(&s.credentials, "credentials", "", "the `file` that holds the credentials, which is created if it is missing (default VOLUME.credentials)")
	flags.DurationVar(&s.service.UploadIdle, "upload-idle", 24*time.Hour, "abort a multipart upload that gets no part for this long")
	if err := flags.Parse(args); err != nil {
		return s, err
	}
	if flags.NArg() != 1 {
		return s, errors.New("name one volume, as in: untorn-s3 objects.untorn")
	}
	s.volume = flags.Arg(0)
	s.engine.MaxSize, err = units.RAMInBytes(*maxSize)
	if err != nil {
		return s, fmt.Errorf("--max-size must be a size such as 50GiB: %w", err)
	}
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

// run serves until ctx ends. It prints the server's URL once it is ready.
func run(ctx context.Context, args []string, stdout io.Writer) (err error) {
	s, err := parse(args, stdout)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.address.String())
	if err != nil {
		return err
	}
	defer listener.Close() //nolint:errcheck // the server has closed it, if it ran
	scheme := "http"
	if s.tls != nil {
		scheme, listener = "https", tls.NewListener(listener, s.tls)
	}

	db, err := untorn.Open(s.volume, s.engine)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if s.service.AccessKey == "" {
		s.service.AccessKey, s.service.SecretKey, err = credentialsOf(s.volume, s.credentials)
		if err != nil {
			return err
		}
	}
	handler, err := s3.NewHandler(db, s.service)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "%s://%s\n", scheme, listener.Addr())
	return serve(ctx, &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, IdleTimeout: 5 * time.Minute}, listener)
}

func serve(ctx context.Context, server *http.Server, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		slog.Warn("stopping with requests unfinished", "waited", grace)
	}
	return server.Close()
}
