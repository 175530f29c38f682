package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/measure"
)

const (
	s3Clients = 64
	// readKeys is few enough that each server has read every one in the first round, however fast it is.
	readKeys = 5000
)

// compareS3 runs untorn-s3 and MinIO with their default settings, and measures them in turn.
func (b *bench) compareS3(ctx context.Context, out io.Writer) error {
	ours, err := b.startUntorn(ctx)
	if err != nil {
		return err
	}
	defer ours.stop()
	theirs, err := b.startMinIO(ctx)
	if err != nil {
		return fmt.Errorf("%w\nname MinIO's server with -minio", err)
	}
	defer theirs.stop()
	if err := errors.Join(b.load(ours), b.load(theirs)); err != nil {
		return err
	}

	size := fmt.Sprintf("one object of %d MiB", b.largeBytes/2/mib)
	for _, c := range []struct {
		rows  []string
		trial func(*bench, *server) ([]float64, error)
	}{
		{[]string{"4 KiB gets a second, 64 clients", "the server's CPU time for each, µs"}, (*bench).s3Gets},
		{[]string{fmt.Sprintf("listing %d keys, keys a second", b.listedKeys)}, (*bench).s3List},
		{[]string{size + " up, MiB/s", "the server's CPU time for it, ms", "the same down, MiB/s", "the server's CPU time for it, ms"}, (*bench).s3Large},
		{[]string{"4 KiB puts a second, 64 clients", "the server's CPU time for each, µs"}, (*bench).s3Puts},
	} {
		on := func(s *server) side { return func(b *bench) ([]float64, error) { return c.trial(b, s) } }
		if err := b.compare(ctx, comparison{against: "MinIO", rows: c.rows, ours: on(ours), theirs: on(theirs)}, out); err != nil {
			return err
		}
	}
	us, them := ours.memory(), theirs.memory()
	fmt.Fprintf(out, "| the server's memory afterwards, without caches that the kernel can take back, MiB | %.0f | MinIO | %.0f | %.2f |\n", us, them, us/them)
	return nil
}

var smallValuesOf = measure.NewValues(smallBytes)

func pathOf(folder string, record int64) string {
	return "/" + folder + "/" + strconv.FormatUint(measure.Scramble(record), 16)
}

func (s *server) putSmall(folder string, record int64) error {
	return s.call(http.MethodPut, pathOf(folder, record), bytes.NewReader(smallValuesOf.Of(record)), smallBytes, io.Discard)
}

// load stores the objects that are listed and read.
func (b *bench) load(s *server) error {
	failures := make(chan error)
	for client := range int64(s3Clients) {
		go func() {
			var err error
			for record := client; record < b.listedKeys && err == nil; record += s3Clients {
				err = s.putSmall("loaded", record)
			}
			failures <- err
		}()
	}
	var first error
	for range s3Clients {
		if err := <-failures; first == nil {
			first = err
		}
	}
	return first
}

// drive calls do from every client for the length of a trial. It returns the calls a second, and the server's µs for each.
func (b *bench) drive(s *server, do func(record int64, buffer *bytes.Buffer) error) ([]float64, error) {
	workers := make([]*measure.Worker, s3Clients)
	for i := range workers {
		var buffer bytes.Buffer
		workers[i] = &measure.Worker{Do: func(n int64) error { return do(n*s3Clients+int64(i), &buffer) }}
	}
	before := s.cpu()
	phase := measure.Phase{Duration: b.duration, Limit: 1 << 40}
	latency, elapsed, err := phase.Run(workers)
	if err != nil {
		return nil, err
	}
	calls := float64(latency.Count())
	return []float64{calls / elapsed.Seconds(), float64((s.cpu() - before).Microseconds()) / calls}, nil
}

func (b *bench) s3Puts(s *server) ([]float64, error) {
	folder := strconv.FormatInt(time.Now().UnixNano(), 36)
	return b.drive(s, func(record int64, _ *bytes.Buffer) error { return s.putSmall(folder, record) })
}

func (b *bench) s3Gets(s *server) ([]float64, error) {
	return b.drive(s, func(record int64, buffer *bytes.Buffer) error {
		record %= min(b.listedKeys, readKeys)
		buffer.Reset()
		err := s.call(http.MethodGet, pathOf("loaded", record), nil, 0, buffer)
		if err == nil && !smallValuesOf.Match(record, buffer.Bytes()) {
			err = fmt.Errorf("object %d came back changed", record)
		}
		return err
	})
}

// s3List only counts the keys of each page. Parsing the XML would take the client longer than the page takes a server.
func (b *bench) s3List(s *server) ([]float64, error) {
	start := time.Now()
	var keys int64
	var page bytes.Buffer
	for next := ""; ; {
		page.Reset()
		if err := s.call(http.MethodGet, "?list-type=2&prefix=loaded%2F"+next, nil, 0, &page); err != nil {
			return nil, err
		}
		keys += int64(bytes.Count(page.Bytes(), []byte("<Key>")))
		_, rest, more := bytes.Cut(page.Bytes(), []byte("<NextContinuationToken>"))
		if !more {
			break
		}
		token, _, _ := bytes.Cut(rest, []byte("<"))
		next = "&continuation-token=" + url.QueryEscape(string(token))
	}
	if keys != b.listedKeys {
		return nil, fmt.Errorf("%d of %d keys were listed", keys, b.listedKeys)
	}
	return []float64{float64(keys) / time.Since(start).Seconds()}, nil
}

// A counter discards bytes, in large reads.
type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func (c *counter) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{c}, r, make([]byte, mib))
}

func (s *server) putLarge(size int64) error {
	return s.call(http.MethodPut, "/large", io.LimitReader(endless(randomMiB()), size), size, io.Discard)
}

func (b *bench) s3Large(s *server) ([]float64, error) {
	size := b.largeBytes / 2
	cpuAtStart, start := s.cpu(), time.Now()
	if err := s.putLarge(size); err != nil {
		return nil, err
	}
	cpuWhenStored, stored := s.cpu(), time.Now()
	var got counter
	err := s.call(http.MethodGet, "/large", nil, 0, &got)
	if err == nil && int64(got) != size {
		err = fmt.Errorf("%d of %d bytes came back", got, size)
	}
	figures := []float64{
		float64(size) / mib / stored.Sub(start).Seconds(), float64((cpuWhenStored - cpuAtStart).Milliseconds()),
		float64(size) / mib / time.Since(stored).Seconds(), float64((s.cpu() - cpuWhenStored).Milliseconds()),
	}
	return figures, errors.Join(err, s.call(http.MethodDelete, "/large", nil, 0, io.Discard))
}

// stallDownloads limits untorn-s3 to 256 MiB, has 500 clients each read 8 MiB of an object and pause, and then downloads the object.
func (b *bench) stallDownloads(ctx context.Context, out io.Writer) (err error) {
	const clients, read, size = 500, 8 * mib, 64 * mib
	group, err := host.NewMemoryGroup(256 * mib)
	if err != nil {
		return fmt.Errorf("a memory limit needs root: %w", err)
	}
	defer func() { err = errors.Join(err, os.Remove(group)) }()
	s, err := b.startUntorn(ctx, "sh", "-c", `echo $$ >"$0" && exec "$@"`, filepath.Join(group, "cgroup.procs"))
	if err != nil {
		return err
	}
	defer s.stop()
	if err := s.putLarge(size); err != nil {
		return err
	}
	for client := range clients {
		conn, err := net.Dial("tcp", s.address)
		if err != nil {
			return fmt.Errorf("client %d: %w", client, err)
		}
		defer conn.Close() //nolint:errcheck // nothing is left to send
		r, err := s.request(http.MethodGet, "/large", nil, 0)
		if err == nil {
			err = errors.Join(conn.SetDeadline(time.Now().Add(30*time.Second)), r.Write(conn))
		}
		if err == nil {
			_, err = new(counter).ReadFrom(io.LimitReader(conn, read))
		}
		if err != nil {
			return fmt.Errorf("client %d: %w", client, err)
		}
	}
	start := time.Now()
	if err := s.call(http.MethodGet, "/large", nil, 0, new(counter)); err != nil {
		return err
	}
	fmt.Fprintf(out, "| a download beside %d stalled ones under a limit of 256 MiB, MiB/s | %.0f | | | |\n", clients, size/mib/time.Since(start).Seconds())
	fmt.Fprintf(out, "| the server's memory then, counted in the same way, MiB | %.0f | | | |\n", s.memory())
	return nil
}
