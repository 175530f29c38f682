//go:build unix

package main

import (
	"bufio"
	"context"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
)

var anyPosition = regexp.MustCompile(`[0-9a-f]{16}-\d+-[0-9a-f]{8}`)

// watched runs a watch that ends, and returns its lines with P for the position, and the position.
func watched(t *testing.T, args ...string) (lines, position string) {
	t.Helper()
	out := cli(t, exitYes, append([]string{"watch", "--once"}, args...)...).stdout
	return anyPosition.ReplaceAllString(out, "P"), anyPosition.FindString(out)
}

func TestWatchResumesAndKeepsKeysAsData(t *testing.T) {
	volume := volumeWith(t, map[string]string{"a": "1", "gone": ""})
	lines, position := watched(t, volume)
	wantEqual(t, lines, "put\ta\t1\nput\tgone\t\nmark\tP\n")

	engine := openVolume(t, volume)
	noErr(t, engine.Put([]byte("tab\t\x1b[2J\nmark"), []byte("\xff\u009b")))
	noErr(t, engine.Put([]byte("\xfe"), nil))
	noErr(t, engine.Delete([]byte("gone")))
	noErr(t, engine.DeleteRange(nil, []byte("A\xff")))
	check := func(path string) {
		lines, next := watched(t, path, "--after", position+"\r\n")
		wantEqual(t, lines, strings.ReplaceAll(`delete|gone
delete-range||"A\xff"
put|"tab\t\x1b[2J\nmark"|"\xff\u009b"
put|"\xfe"|
mark|P
`, "|", "\t"))
		lines, _ = watched(t, path, "--after", position, "--json")
		wantEqual(t, lines, `{"kind":"delete","key":"gone"}
{"kind":"delete-range","end":{"key_base64":"Qf8="}}
{"kind":"put","key":"tab\t\u001b[2J\nmark","size":3,"value_base64":"/8Kb"}
{"kind":"put","key_base64":"/g==","size":0,"value":""}
{"kind":"mark","position":"P"}
`)
		lines, _ = watched(t, path, "--keys-only", "--prefix", "a")
		wantEqual(t, lines, "put\ta\t1\nmark\tP\n")
		lines, _ = watched(t, path, "--keys-only", "--json", "--prefix", "YQ", "--key-format", "base64")
		wantText(t, lines, `{"kind":"put","key":"a","size":1}`)
		for _, after := range []string{next, "now"} {
			lines, _ = watched(t, path, "--after", after)
			wantEqual(t, lines, "mark\tP\n")
		}
	}
	check(socketFor(t, engine))
	noErr(t, engine.Close())
	check(volume)
}

func TestWatchRefusesABadPosition(t *testing.T) {
	_, foreign := watched(t, volumeWith(t, nil))
	volume := volumeWith(t, map[string]string{"a": "1"})
	for after, words := range map[string]string{
		"": "is empty", "yesterday": "not a position", foreign[:len(foreign)-1]: "checksum", foreign: "run watch without --after",
	} {
		out := cli(t, exitFailed, "watch", volume, "--after", after)
		wantText(t, out.stderr, words)
		wantEqual(t, out.stdout, "")
	}
}

func TestWatchOnASocketPrintsEachCommitUntilInterrupted(t *testing.T) {
	engine := openVolume(t, volumeWith(t, nil))
	users, socket := engine.Namespace("users"), socketFor(t, engine)
	ctx, interrupt := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	status := make(chan int, 1)
	go func() {
		status <- run(ctx, []string{"watch", socket, "--namespace", "users"}, nil, stdout, io.Discard)
		_ = stdout.Close()
	}()
	lines := bufio.NewScanner(printed)
	want := func(want ...string) {
		t.Helper()
		for _, line := range want {
			lines.Scan()
			wantEqual(t, anyPosition.ReplaceAllString(lines.Text(), "P"), line)
		}
	}
	want("mark\tP")
	var b untorn.Batch
	b.Put(users.Key([]byte("ann")), []byte("1"))
	b.Put([]byte("plain"), nil)
	b.Delete(users.Key([]byte("bob")))
	noErr(t, engine.Apply(&b))
	want("put\tann\t1", "delete\tbob", "mark\tP")
	noErr(t, users.Drop())
	want("delete-range\t\t", "mark\tP")
	interrupt()
	wantEqual(t, <-status, exitFailed)
}
