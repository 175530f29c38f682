//go:build unix

package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestIncrementalBackupIsTheSameThroughASocket(t *testing.T) {
	volume, at := chainIn(t)
	direct := cli(t, exitYes, "backup", volume, "-", "--since", at("full"))
	old := cli(t, exitYes, "backup", volume, "-", "--format", "1")
	socket := socketFor(t, openVolume(t, volume))
	wantEqual(t, cli(t, exitYes, "backup", socket, "-", "--since", at("full")).stdout, direct.stdout)
	wantEqual(t, cli(t, exitYes, "backup", socket, "-", "--format", "1").stdout, old.stdout)
	_, other := chainIn(t)
	wantText(t, cli(t, exitFailed, "backup", socket, "-", "--since", other("full")).stderr, "another volume", "make a full backup")
}

// followUntilCaughtUp runs the command until its metric shows a lag, and returns that page of metrics.
func followUntilCaughtUp(t *testing.T, args ...string) (page string) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var messages enginetest.LogBuffer
	status := make(chan int, 1)
	go func() {
		status <- run(ctx, append([]string{"follow", "--metrics", "127.0.0.1:0"}, args...), nil, io.Discard, &messages)
	}()
	enginetest.Eventually(t, "a finite lag", func() bool {
		if len(status) > 0 {
			t.Fatalf("the command has ended: %s", messages.String())
		}
		url := regexp.MustCompile(`http://\S+`).FindString(messages.String())
		if url == "" {
			return false
		}
		response, err := http.Get(url)
		noErr(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		noErr(t, err)
		page = string(body)
		return regexp.MustCompile(`\nuntorn_standby_lag_seconds \d`).MatchString(page)
	})
	interrupt()
	wantEqual(t, <-status, exitYes)
	wantText(t, messages.String(), "stopped;", "position")
	return page
}

func TestFollowReportsItsLagAndStopsReadyForPromotion(t *testing.T) {
	socket, standby := socketFor(t, openVolume(t, volumeWith(t, backedUp))), filepath.Join(t.TempDir(), "standby")
	wantText(t, followUntilCaughtUp(t, socket, standby), "untorn_standby_connections_total")
	wantEqual(t, contentsOf(t, standby), backedUp)

	// None of these writes a key.
	cli(t, exitYes, "verify", standby)
	cli(t, exitYes, "grow", standby, "--size", "40M")
	cli(t, exitYes, "scrub", standby)
	cli(t, exitYes, "delete", socket, "big")
	followUntilCaughtUp(t, socket, standby)
	cli(t, exitNo, "get", standby, "big")

	cliFed(t, "promoted", exitYes, "put", standby, "new")
	untouched(t, filepath.Dir(standby))
	wantText(t, cli(t, exitFailed, "follow", socket, standby).stderr, "written to since")
}

func TestFollowingAnotherServiceNeedsRecopy(t *testing.T) {
	standby, replacement := filepath.Join(t.TempDir(), "standby"), map[string]string{"other": "data"}
	followUntilCaughtUp(t, socketFor(t, openVolume(t, volumeWith(t, backedUp))), standby)
	other := socketFor(t, openVolume(t, volumeWith(t, replacement)))
	wantText(t, cli(t, exitFailed, "follow", other, standby).stderr, "another volume", "--recopy")
	wantEqual(t, contentsOf(t, standby), backedUp)
	followUntilCaughtUp(t, other, standby, "--recopy")
	wantEqual(t, contentsOf(t, standby), replacement)
}

func TestFollowNamesASlipOfItsArgumentsAndMakesNothing(t *testing.T) {
	volume, dir := volumeWith(t, backedUp), t.TempDir()
	socket, standby, notes := socketFor(t, openVolume(t, volume)), filepath.Join(dir, "standby"), filepath.Join(dir, "notes")
	noErr(t, os.WriteFile(notes, []byte(strings.Repeat("not a volume\n", 1000)), 0o600))
	untouched(t, dir)
	for want, args := range map[string][]string{
		"socket comes first":   {standby, socket},
		"is not a socket":      {volume, standby},
		"no service listens":   {filepath.Join(dir, "typo.sock"), standby},
		"forwards its socket":  {filepath.Join(dir, "typo.sock"), standby},
		"not an untorn volume": {socket, notes},
		"volume is in use":     {socket, volume},
		"a free address":       {socket, standby, "--metrics", "9002"},
	} {
		wantText(t, cli(t, exitFailed, append([]string{"follow"}, args...)...).stderr, want)
	}
}
