package expire

import (
	"time"

	"github.com/untorn-kv/untorn/internal/base/clock"
)

const (
	// A batch stays within these, since other writes share its commit. The shortest journal holds twice as much.
	maxBatchKeys        = 4096
	maxBatchRecordBytes = 96 << 10
	// maxTriesForRoom allows for other deletes that take the room which was made for a batch.
	maxTriesForRoom = 8

	// The rest between passes lets expired keys gather, so that a commit or a leaf serves many. It is
	// at least minRest, and long enough that scanning takes at most a fifth of the time.
	minRest     = 250 * time.Millisecond
	restPerScan = 4
	// retryRest follows a pass that could not read part of the index.
	retryRest = 30 * time.Second
	// claimInterval is how often [Reaper.ReapAll] looks whether a transaction has ended.
	claimInterval = 10 * time.Millisecond
	// standbyRest is how often a standby with expired keys looks whether a write has promoted it.
	standbyRest = 5 * time.Second

	// Start deletes keys for startWork. It takes up to maxStartWork to find the first.
	startWork, maxStartWork = 20 * time.Millisecond, time.Second

	// doubtInterval is how often the reaper looks at a wall clock that is on probation, since it may be corrected.
	doubtInterval = time.Minute
)

func restAfter(scanned time.Duration) time.Duration { return max(minRest, restPerScan*scanned) }

// untilDue returns how long to sleep for an expiry that is not yet certain to have passed.
func untilDue(expiry int64, now clock.Reading) time.Duration {
	wait := time.Unix(0, expiry).Sub(time.Unix(0, now.Certain()))
	if now.Probation > 0 {
		return min(wait, now.Probation, doubtInterval)
	}
	return wait
}
