package powertest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/untorn-kv/untorn/blockdev"
)

// Result is what a power cut did to a run.
type Result struct {
	// Acknowledged counts the writes that the device is known to have completed.
	Acknowledged uint64 `json:"acknowledged"`
	// Checked counts the blocks read.
	Checked uint64 `json:"checked"`
	// Lost counts the blocks that are whole, but older than an acknowledged write.
	Lost uint64 `json:"lost"`
	// Torn counts the blocks that are not wholly one write's, acknowledged or not.
	Torn uint64 `json:"torn"`
}

// Verify reads every slot, given the log that [Run.Write] printed.
func (r *Run) Verify(ctx context.Context, log io.Reader) (Result, error) {
	acknowledged, err := r.readLog(log)
	if err != nil {
		return Result{}, err
	}
	// The log's last lines die with the machine, and they name the very writes
	// most at risk. But a round is sent only when those before it are
	// acknowledged, so any block found on the device vouches for them.
	err = r.eachSlot(ctx, func(_, n uint64, whole bool) {
		if whole && n > 0 {
			acknowledged = max(acknowledged, (n-1)/lanes*lanes)
		}
	})
	if err != nil {
		return Result{}, err
	}
	result := Result{Acknowledged: acknowledged, Checked: r.slots()}
	err = r.eachSlot(ctx, func(slot, n uint64, whole bool) {
		switch {
		case !whole:
			result.Torn++
		case n < r.latest(slot, acknowledged):
			result.Lost++
		}
	})
	return result, err
}

// eachSlot tells visit which write each slot starts with, and whether all of the
// slot is that write's.
func (r *Run) eachSlot(ctx context.Context, visit func(slot, n uint64, whole bool)) error {
	buf := blockdev.Alloc(chunkSlots * blockBytes)
	defer blockdev.Free(buf)
	want := make([]byte, blockBytes)
	for first := uint64(0); first < r.slots(); first += chunkSlots {
		if err := ctx.Err(); err != nil {
			return err
		}
		count := min(chunkSlots, r.slots()-first)
		chunkErr := r.dev.Read([]blockdev.Request{{Offset: slotOffset(first), Buf: buf[:count*blockBytes]}})
		unreadable := uint64(0)
		for i := range count {
			block := buf[i*blockBytes:][:blockBytes]
			// Some drives answer a torn block with a read error.
			if chunkErr != nil && r.dev.Read([]blockdev.Request{{Offset: slotOffset(first + i), Buf: block}}) != nil {
				unreadable++
				visit(first+i, 0, false)
				continue
			}
			n := binary.LittleEndian.Uint64(block)
			r.fill(want, first+i, n)
			visit(first+i, n, bytes.Equal(block, want))
		}
		if unreadable == count {
			return chunkErr
		}
	}
	return nil
}

// logLine ends in a word, so that a line cut off within its number does not match.
var logLine = regexp.MustCompile(`run ([0-9a-f]{16}) acknowledged (\d+) blocks`)

// readLog returns the highest count that the log gives for this run. It passes
// over whatever else a console or ssh put there.
func (r *Run) readLog(log io.Reader) (uint64, error) {
	id := fmt.Sprintf("%016x", r.id)
	var most uint64
	var otherRun string
	lines := bufio.NewReader(log)
	for {
		line, _, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return 0, fmt.Errorf("read the log: %w", err)
		}
		// Dropping NULs also reads the UTF-16 that a Windows shell captures.
		for _, m := range logLine.FindAllSubmatch(bytes.ReplaceAll(line, []byte{0}, nil), -1) {
			if string(m[1]) != id {
				otherRun = string(m[1])
			} else if n, err := strconv.ParseUint(string(m[2]), 10, 63); err == nil {
				most = max(most, n)
			}
		}
	}
	switch {
	case most > 0:
		return most, nil
	case otherRun != "":
		return 0, fmt.Errorf("the log is of run %s, but the target holds run %s: "+
			"either they do not belong together, or the device lost even what was flushed", otherRun, id)
	default:
		return 0, errors.New("the log names no acknowledged write: give what powertest write printed on standard output")
	}
}
