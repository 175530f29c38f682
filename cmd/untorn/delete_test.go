package main

import (
	"strings"
	"testing"
)

func TestDeletePrefix(t *testing.T) {
	volume := volumeWith(t, map[string]string{"tmp": "", "tmp/": "", "tmp/\xff": "", "tmp0": "", "\xfe": "", "\xff": "", "\xff\xff\x01": ""})
	for words, args := range map[string][]string{
		"every key": {"--prefix", ""},
		"is empty":  {"--prefix", `""`, "--key-format", "quoted"},
		"not both":  {"--prefix", "t", "tmp0"},
		"only once": {"--prefix", "\xfe", "--prefix", "t"},
		"limit is":  {"--prefix", strings.Repeat("t", 5000)},
		"too few":   {},
	} {
		wantText(t, cli(t, exitFailed, append([]string{"delete", volume}, args...)...).stderr, words)
	}
	for _, prefix := range []string{"tmp/", "\xff", "missing"} {
		cli(t, exitYes, "delete", volume, "--prefix", prefix)
	}
	wantEqual(t, contentsOf(t, volume), map[string]string{"tmp": "", "tmp0": "", "\xfe": ""})
}
