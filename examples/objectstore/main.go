// Objectstore is a small HTTP object store on package objects. Objects of any size stream in and out.
//
//	go run ./examples/objectstore -volume objects.untorn
//
//	curl -T cat.jpg localhost:8080/photos/cat.jpg    # 204 means durable
//	curl localhost:8080/photos/cat.jpg
//	curl 'localhost:8080/?prefix=photos/&delimiter=/'
//	curl -X DELETE localhost:8080/photos/cat.jpg
//
// Objects have an ETag, and every method takes If-Match and If-None-Match, so
// `-H 'If-None-Match: *'` creates an object only if it is missing.
//
// A listing also takes after and limit. The store has no authentication, so it
// listens on loopback unless told otherwise.
//
// With -admin objects.sock, the untorn command works on the volume while it is served:
//
//	untorn du objects.sock
//	untorn backup objects.sock objects.backup
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/admin"
	"github.com/untorn-kv/untorn/objects"
)

const defaultAddress = "127.0.0.1:8080"

var (
	volumePath  = flag.String("volume", "objects.untorn", "the volume's `path`")
	sizeMiB     = flag.Uint("size-mib", 256, "the volume's size, if it has to be created")
	maxSizeMiB  = flag.Uint("max-size-mib", 0, "let a file volume grow by itself up to this size")
	address     = flag.String("listen", defaultAddress, "the `address` to listen on")
	adminSocket = flag.String("admin", "", "the `path` of a socket to make for the untorn command")
)

func main() {
	flag.Parse()

	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = serve(ctx, listener, *volumePath, int64(*sizeMiB)<<20)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// serve runs until ctx ends, lets requests finish, and closes the volume.
func serve(ctx context.Context, listener net.Listener, volume string, size int64) (err error) {
	opts := untorn.Options{Size: size, MaxSize: int64(*maxSizeMiB) << 20}
	if opts.MaxSize > 0 {
		opts.Size = min(opts.Size, opts.MaxSize)
	}
	engine, err := untorn.Open(volume, opts)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	if *adminSocket != "" {
		commands, err := admin.Listen(engine, *adminSocket)
		if err != nil {
			return errors.Join(err, listener.Close())
		}
		defer func() { _ = commands.Close() }() // A socket that stays does not block the next start.
	}
	files, err := objects.New(engine, []byte("objectstore"))
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	server := &http.Server{Handler: store{files}, ReadHeaderTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Printf("serving %s on http://%s", volume, listener.Addr())

	select {
	case err = <-failed:
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		err = server.Shutdown(grace)
	}
	return err
}
