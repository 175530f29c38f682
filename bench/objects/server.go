package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/signer"
)

const accessKey, secretKey = "bench", "not a secret"

// A server is an S3 server in a process of its own, on loopback, with a bucket named "bench".
type server struct {
	process *exec.Cmd
	address string
	client  *http.Client
}

// startUntorn starts untorn-s3 on a new volume. A command in before runs it.
func (b *bench) startUntorn(ctx context.Context, before ...string) (*server, error) {
	program := b.untornS3
	if program == "" {
		program = filepath.Join(b.dir, "untorn-s3")
		build := exec.CommandContext(ctx, "go", "build", "-C", b.s3Module, "-o", program, "./cmd/untorn-s3")
		if out, err := build.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("build untorn-s3: %w: %s", err, out)
		}
	}
	return b.start(ctx, func(dir, address string) []string {
		command := append(before, program, filepath.Join(dir, "s3.untorn"), "--listen", address) //nolint:gocritic // before is not used again
		if b.assume {
			command = append(command, "--assume", "cache,atomic")
		}
		return command
	})
}

func (b *bench) startMinIO(ctx context.Context) (*server, error) {
	return b.start(ctx, func(dir, address string) []string {
		return []string{b.minio, "server", "--quiet", "--certs-dir", filepath.Join(dir, "certs"), "--address", address, filepath.Join(dir, "data")}
	})
}

func (b *bench) start(ctx context.Context, command func(dir, address string) []string) (*server, error) {
	dir, err := os.MkdirTemp(b.dir, "server-")
	if err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &server{address: free.Addr().String(), client: &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: s3Clients, DisableCompression: true, ReadBufferSize: 16 << 10, WriteBufferSize: 16 << 10,
	}}}
	if err := free.Close(); err != nil {
		return nil, err
	}
	args := command(dir, s.address)
	s.process = exec.CommandContext(ctx, args[0], args[1:]...)
	s.process.Env = append(os.Environ(), "UNTORN_S3_ACCESS_KEY="+accessKey, "UNTORN_S3_SECRET_KEY="+secretKey,
		"MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_SCANNER_SPEED=slowest")
	var log bytes.Buffer
	s.process.Stderr = &log
	if err := s.process.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		err := s.call(http.MethodPut, "", nil, 0, io.Discard)
		if err == nil {
			return s, nil
		}
		if time.Now().After(deadline) || ctx.Err() != nil {
			s.stop()
			return nil, fmt.Errorf("%s did not start: %w\n%s", args[0], err, &log)
		}
	}
}

func (s *server) stop() {
	s.client.CloseIdleConnections()
	_ = s.process.Process.Kill() // It fails only if the server has ended.
	_ = s.process.Wait()         // It reports the kill.
}

// request returns a signed request for a path under the bucket. The signature does not cover the body.
func (s *server) request(method, path string, body io.Reader, size int64) (*http.Request, error) {
	r, err := http.NewRequest(method, "http://"+s.address+"/bench"+path, body)
	if err != nil {
		return nil, err
	}
	r.ContentLength = size
	r.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	return signer.SignV4(*r, accessKey, secretKey, "", "us-east-1"), nil
}

// call sends a request that must succeed, and copies the reply's body to out.
func (s *server) call(method, path string, body io.Reader, size int64, out io.Writer) error {
	r, err := s.request(method, path, body, size)
	if err != nil {
		return err
	}
	response, err := s.client.Do(r)
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(response.Body)
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	} else {
		_, err = io.Copy(out, response.Body)
	}
	return errors.Join(err, response.Body.Close())
}

// cpu returns the processor time that the server has used.
func (s *server) cpu() time.Duration {
	const userField, systemField, tick = 11, 12, 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.process.Process.Pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= systemField {
		return 0
	}
	user, _ := strconv.Atoi(fields[userField])
	system, _ := strconv.Atoi(fields[systemField])
	return time.Duration(user+system) * tick
}

// memory returns the server's anonymous memory in MiB, without the pages that it has offered back to the kernel.
func (s *server) memory() float64 {
	file := fmt.Sprintf("/proc/%d/smaps_rollup", s.process.Process.Pid)
	return mibIn(file, "Anonymous") - mibIn(file, "LazyFree")
}
