package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

func keys(t *testing.T, stdin string, args ...string) (string, error) {
	var out strings.Builder
	err := run(t.Context(), append([]string{"keys"}, args...), strings.NewReader(stdin), &out)
	return out.String(), err
}

// newVolume returns a path that is short enough for a socket beside it.
func newVolume(t *testing.T) string {
	setCredentials(t, "", "")
	t.Chdir(t.TempDir())
	return "s3.untorn"
}

func TestKeysChangeWhileTheServerRunsAndWhileItIsStopped(t *testing.T) {
	volume := newVolume(t)
	url, stop := start(t, volume)
	mustRun := func(args ...string) string {
		t.Helper()
		out, err := keys(t, "\ufeffa chosen secret\r\n", args...)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	expect := func(method, path string, want int) {
		t.Helper()
		if status, body := send(t, "app.credentials", method, url+path, ""); status != want {
			t.Errorf("%s %s: got %d, %s", method, path, status, body)
		}
	}
	if err := os.WriteFile("app.credentials", []byte(mustRun("add", volume, "app", "--bucket", "logs")), 0o600); err != nil {
		t.Fatal(err)
	}
	expect("PUT", "/logs", http.StatusOK)
	expect("PUT", "/other", http.StatusForbidden)
	mustRun("change", volume+socketSuffix, "app", "--bucket", "logs, more-*", "--read-only")
	expect("GET", "/logs", http.StatusOK)
	expect("PUT", "/logs/a", http.StatusForbidden)
	stop()

	if out := mustRun("add", volume, "second", "--bucket", "*", "--secret-stdin"); !strings.HasSuffix(out, "= a chosen secret\n") {
		t.Errorf("got %q", out)
	}
	if out := strings.Join(strings.Fields(mustRun("list", volume)), " "); out != "ACCESS KEY RIGHTS BUCKETS app read-only logs,more-* second read-write *" {
		t.Errorf("got %q", out)
	}
	url, stop = start(t, volume)
	defer stop()
	expect("GET", "/logs", http.StatusOK)
	mustRun("revoke", volume, "app")
	expect("GET", "/logs", http.StatusForbidden)

	for args, want := range map[string]string{
		"add s3.untorn second --bucket a": "exists", "add s3.untorn third": "--bucket", "add s3.untorn third --bucket s3://a": "cannot match",
		"add s3.untorn a/b --bucket a": "letters", "add s3.untorn third --bucket a --secret-stdin": "one line", "revoke s3.untorn app": "no access key",
		"revoke s3.untorn second --bucket a": "flags", "list missing.untorn": "missing.untorn", "remove s3.untorn second": "--help",
	} {
		if _, err := keys(t, "short", strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestLiveBackupRestoresToWholeObjects(t *testing.T) {
	volume := newVolume(t)
	url, stop := start(t, volume)
	file := volume + ".credentials"
	send(t, file, "PUT", url+"/bucket", "")
	sizes := []int{100, 30_000, 900_000}
	put := func(object, round int) {
		send(t, file, "PUT", fmt.Sprint(url, "/bucket/", object), strings.Repeat(string(rune('a'+round%26)), sizes[(object+round)%len(sizes)]))
	}
	writing, stopWriting := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for object := range sizes {
		put(object, 0)
		writers.Go(func() {
			for round := 1; writing.Err() == nil; round++ {
				put(object, round)
			}
		})
	}
	client, err := remote.Dial(t.Context(), volume+socketSuffix)
	backups := make([]bytes.Buffer, 3)
	for i := 0; i < len(backups) && err == nil; i++ {
		_, err = client.Backup(t.Context(), &backups[i], untorn.BackupOptions{})
	}
	stopWriting()
	writers.Wait()
	stop()
	if err != nil {
		t.Fatal(err)
	}

	for i := range backups {
		restored := fmt.Sprint("restored-", i)
		if err := untorn.Restore(t.Context(), restored, &backups[i], untorn.RestoreOptions{}); err != nil {
			t.Fatal(err)
		}
		url, stop := start(t, restored)
		for object := range sizes {
			status, body := send(t, restored+".credentials", "GET", fmt.Sprint(url, "/bucket/", object), "")
			if status != http.StatusOK || strings.Trim(body, body[:1]) != "" || !slices.Contains(sizes, len(body)) {
				t.Errorf("backup %d has object %d with status %d and %d bytes", i, object, status, len(body))
			}
		}
		stop()
	}
}
