package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/measure"
	"github.com/untorn-kv/untorn/objects"
)

// endless reads the same random bytes again and again.
type endless []byte

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func randomMiB() []byte {
	data := host.Aligned(mib)
	measure.Randomize(data)
	return data
}

func largeObject(b *bench) ([]float64, error) {
	return b.onVolume(func(e *untorn.Engine) ([]float64, error) {
		store, err := objects.New(e, nil)
		if err != nil {
			return nil, err
		}
		source := io.LimitReader(endless(randomMiB()), b.largeBytes)
		start := time.Now()
		if _, err := store.Put(context.Background(), "large", source, objects.PutOptions{}); err != nil {
			return nil, err
		}
		stored := time.Now()
		o, err := store.Open("large")
		if err != nil {
			return nil, err
		}
		n, err := io.Copy(io.Discard, o)
		if err == nil && n != b.largeBytes {
			err = fmt.Errorf("%d of %d bytes came back", n, b.largeBytes)
		}
		size := float64(n) / mib
		return []float64{size / stored.Sub(start).Seconds(), size / time.Since(stored).Seconds()}, errors.Join(err, o.Close())
	})
}

// largeFio writes as many bytes in order over a written file, with one flush at the end, and reads them.
func largeFio(b *bench) (figures []float64, err error) {
	path := filepath.Join(b.dir, "fio.data")
	if _, err := os.Stat(path); err != nil {
		if err := host.Prewrite(path, randomMiB(), b.largeBytes); err != nil {
			return nil, err
		}
	}
	for _, direction := range []string{"write", "read"} {
		cmd := exec.Command("fio", strings.Fields(fmt.Sprintf("--name=large --filename=fio.data --size=%d --rw=%s --bs=1m "+
			"--direct=1 --ioengine=libaio --iodepth=16 --end_fsync=1 --output-format=json", b.largeBytes, direction))...)
		cmd.Dir, cmd.Stderr = b.dir, os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("fio: %w", err)
		}
		var report struct {
			Jobs []struct {
				Read, Write struct {
					BytesPerSecond float64 `json:"bw_bytes"`
				}
			}
		}
		if err := json.Unmarshal(out, &report); err != nil || len(report.Jobs) != 1 {
			return nil, fmt.Errorf("cannot read fio's output: %.200q", out)
		}
		figures = append(figures, (report.Jobs[0].Read.BytesPerSecond+report.Jobs[0].Write.BytesPerSecond)/mib)
	}
	return figures, nil
}

// mibIn returns a field of a file in /proc that is given in kB, or zero if there is none.
func mibIn(file, field string) float64 {
	text, _ := os.ReadFile(file)
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(text)
	if match == nil {
		return 0
	}
	kib, _ := strconv.Atoi(string(match[1]))
	return float64(kib) / 1024
}
