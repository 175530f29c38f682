package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

const mapWidth, mapRows = 64, 4

func newInfoCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "info PATH",
		Short: "Show a volume's key count, space usage and durability mode",
		Long: `Show how much data a volume holds, how its space is used, and a map of how full
each part of it is. The mode shown is the durability mode that --mode auto would
choose on this machine without --assume.

Through a service's admin socket, info shows the mode that the service is
actually using. It also reports if the engine has stopped writing or the device
is not responding.`,
		Example: `  untorn info data.untorn
  untorn info data.untorn --json | jq .space.free_bytes`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var info volumeInfo
			err := withVolume(cmd, args[0], readOnly, func(volume remote.Volume) error {
				found, err := volume.Info(cmd.Context(), mapWidth*mapRows)
				info = newVolumeInfo(found.Stats, found.Occupancy)
				return err
			})
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), info)
			}
			info.print(cmd.OutOrStdout())
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func statsOf(cmd *cobra.Command, volume remote.Volume) (untorn.Stats, error) {
	info, err := volume.Info(cmd.Context(), 1)
	return info.Stats, err
}

// An ioPath is how writes reach the device.
type ioPath struct {
	Mode     string `json:"mode"`
	IOUring  bool   `json:"io_uring"`
	AIO      bool   `json:"aio"`
	DirectIO bool   `json:"direct_io"`
}

func newIOPath(stats untorn.Stats) ioPath {
	return ioPath{Mode: stats.Mode.String(), IOUring: stats.IOUring, AIO: stats.AIO, DirectIO: stats.DirectIO}
}

func (p ioPath) print(w io.Writer) {
	calls, buffering := "pread/pwrite", "buffered"
	if p.IOUring {
		calls = "io_uring"
	}
	if p.AIO {
		calls = "Linux AIO"
	}
	if p.DirectIO {
		buffering = "O_DIRECT"
	}
	printRow(w, "mode", "%s", p.Mode)
	printRow(w, "I/O", "%s, %s", calls, buffering)
}

func printRow(w io.Writer, name, format string, args ...any) {
	fmt.Fprintf(w, "%-14s %s\n", name, fmt.Sprintf(format, args...))
}

type volumeInfo struct {
	VolumeID      string `json:"volume_id"`
	FormatVersion int    `json:"format_version"`
	ioPath
	Failed           bool          `json:"failed"`
	OldestRequest    time.Duration `json:"oldest_request_ns"`
	Keys             int64         `json:"keys"`
	KeyBytes         int64         `json:"key_bytes"`
	ValueBytes       int64         `json:"value_bytes"`
	Unsettled        int64         `json:"unsettled"`
	NextExpiry       time.Time     `json:"next_expiry,omitzero"`
	ClockJump        time.Duration `json:"clock_jump_ns,omitzero"`
	JournalUsedBytes int64         `json:"journal_used_bytes"`
	MaxBatchBytes    int64         `json:"max_batch_bytes"`
	Space            spaceInfo     `json:"space"`
	Occupancy        []float64     `json:"occupancy"`
}

type spaceInfo struct {
	Total       int64 `json:"total_bytes"`
	Live        int64 `json:"live_bytes"`
	Index       int64 `json:"index_bytes"`
	Journal     int64 `json:"journal_bytes"`
	Reclaimable int64 `json:"reclaimable_bytes"`
	Reserve     int64 `json:"reserve_bytes"`
	Free        int64 `json:"free_bytes"`
}

func newVolumeInfo(stats untorn.Stats, occupancy []float64) volumeInfo {
	s := stats.Space
	return volumeInfo{
		VolumeID: stats.VolumeID, FormatVersion: stats.FormatVersion, ioPath: newIOPath(stats),
		Failed: stats.Failed, OldestRequest: stats.OldestRequestAge,
		Keys: stats.Keys, KeyBytes: stats.KeyBytes, ValueBytes: stats.ValueBytes, Unsettled: stats.Unsettled,
		NextExpiry: stats.NextExpiry.UTC(), ClockJump: stats.ClockJump,
		JournalUsedBytes: stats.JournalUsedBytes, MaxBatchBytes: stats.MaxBatchBytes,
		Space: spaceInfo{
			Total: s.Total, Live: s.Live, Index: s.Index, Journal: s.Journal,
			Reclaimable: s.Reclaimable, Reserve: s.Reserve, Free: s.Free,
		},
		Occupancy: occupancy,
	}
}

func (v volumeInfo) print(w io.Writer) {
	printRow(w, "volume", "%s, format %d", v.VolumeID, v.FormatVersion)
	v.ioPath.print(w)
	if v.Failed {
		printRow(w, "trouble", "writing has stopped until the volume is reopened; the service's log says why")
	}
	if v.OldestRequest >= time.Second {
		printRow(w, "trouble", "the device has left a request unanswered for %v", v.OldestRequest.Round(time.Second))
	}
	printRow(w, "keys", "%s (%s of keys, %s of values)", grouped(v.Keys), formatSize(v.KeyBytes), formatSize(v.ValueBytes))
	if v.Unsettled > 0 {
		printRow(w, "unsettled", "%s writes, whose old values may still be counted", grouped(v.Unsettled))
	}
	if !v.NextExpiry.IsZero() {
		printRow(w, "expiry", "no stored key expires before %s", formatExpiry(v.NextExpiry))
	}
	if v.ClockJump > 0 {
		printRow(w, "clock", "%v ahead of the trusted time, so expired keys may keep their space for a while", v.ClockJump.Round(time.Second))
	}
	fmt.Fprintln(w)

	printRow(w, "size", "%10s", formatSize(v.Space.Total))
	part := func(name string, size int64) {
		printRow(w, "  "+name, "%10s  %5.1f%%", formatSize(size), 100*float64(size)/float64(v.Space.Total))
	}
	part("live", v.Space.Live)
	part("index", v.Space.Index)
	part("journal", v.Space.Journal)
	part("reclaimable", v.Space.Reclaimable)
	part("reserve", v.Space.Reserve)
	part("free", v.Space.Free)

	fmt.Fprintf(w, "\ndata zone, start to end (%c empty, %s partly used, %c full)\n", shade(0), string(shades[1:len(shades)-1]), shade(1))
	for row := range slices.Chunk(v.Occupancy, mapWidth) {
		line := make([]rune, len(row))
		for i, fullness := range row {
			line[i] = shade(fullness)
		}
		fmt.Fprintf(w, "  %s\n", string(line))
	}
}

var shades = []rune("·░▒▓█")

// shade keeps the first and last shades for cells that are wholly empty or full.
func shade(fullness float64) rune {
	if fullness >= 1 {
		return shades[len(shades)-1]
	}
	return shades[int(math.Ceil(fullness*float64(len(shades)-2)))]
}
