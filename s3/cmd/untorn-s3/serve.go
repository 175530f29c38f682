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
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/admin"
	"github.com/untorn-kv/untorn/metrics"
	"github.com/untorn-kv/untorn/s3"
)

const (
	// grace is how long requests may run on after a signal to stop.
	grace = 10 * time.Second

	socketSuffix = ".sock"
)

// serve serves until ctx ends. It prints the server's URL once it is ready.
func (s settings) serve(ctx context.Context, stdout io.Writer) (err error) {
	listener, err := (&net.ListenConfig{Control: limitUnsent}).Listen(ctx, "tcp", s.address.String())
	if err != nil {
		return err
	}
	defer listener.Close() //nolint:errcheck // the server has closed it, if it ran
	scheme := "http"
	if s.tls != nil {
		scheme, listener = "https", tls.NewListener(listener, s.tls)
	}
	var metricsListener net.Listener
	if s.metrics != "" {
		metricsListener, err = net.Listen("tcp", s.metrics)
		if err != nil {
			return fmt.Errorf("--metrics must be a free address such as 127.0.0.1:9001: %w", err)
		}
		defer metricsListener.Close() //nolint:errcheck // the server has closed it, if it ran
	}
	if s.accessLog != "" {
		file := os.Stderr
		if s.accessLog != "-" {
			file, err = os.OpenFile(s.accessLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
			if err != nil {
				return fmt.Errorf("--access-log: %w", err)
			}
			defer func() { err = errors.Join(err, file.Close()) }()
		}
		s.service.AccessLog = slog.New(slog.NewJSONHandler(file, nil))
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
	commands, err := s.listenForCommands(db)
	if err != nil {
		return err
	}
	if commands != nil {
		defer func() { err = errors.Join(err, commands.Close()) }()
	}
	if metricsListener != nil {
		registry := prometheus.NewRegistry()
		registry.MustRegister(metrics.NewCollector(db), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		s.service.Metrics = registry
		monitor := newServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
		defer monitor.Close()             //nolint:errcheck // a scrape has nothing to lose
		go monitor.Serve(metricsListener) //nolint:errcheck // Prometheus reports a target that is down
		slog.Info("serving metrics", "url", "http://"+metricsListener.Addr().String()+"/metrics")
	}
	handler, err := s3.NewHandler(db, s.service)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "%s://%s\n", scheme, listener.Addr())
	return serveUntil(ctx, newServer(handler), listener)
}

// listenForCommands makes the admin socket. The server can do without the default one, whose
// folder may be read-only or whose path may be too long for a socket, so the result may be nil.
func (s settings) listenForCommands(db *untorn.Engine) (*admin.Server, error) {
	switch s.adminSocket {
	case "off":
		return nil, nil
	case "":
		var commands *admin.Server
		socket, err := besideVolume(s.volume, socketSuffix)
		if err == nil {
			commands, err = admin.Listen(db, socket)
		}
		if err != nil {
			slog.Warn("serving without an admin socket: name another path with --admin-socket", "error", err)
		}
		return commands, nil
	}
	return admin.Listen(db, s.adminSocket)
}

func newServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 32 << 10}
}

func serveUntil(ctx context.Context, server *http.Server, listener net.Listener) error {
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
