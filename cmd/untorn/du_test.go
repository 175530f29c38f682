package main

import (
	"strings"
	"testing"
)

func TestDuAddsUpByPrefixAndReadsNoValue(t *testing.T) {
	volume := volumeWith(t, map[string]string{
		"photos/2026/a": strings.Repeat("x", 3000) + "about to rot", "photos/2026/b": "", "photos/cat": "meow", "top": "1", "\x1b\xff/k": "",
	})
	spoil(t, volume, "about to rot")
	du := func(args ...string) string {
		return strings.Join(strings.Fields(cli(t, exitYes, append([]string{"du", volume}, args...)...).stdout), " ")
	}
	wantEqual(t, du(), `4 4 B 1 key "\x1b\xff/" 3052 3 KiB 3 keys photos/ 3060 3 KiB 5 keys total`)
	wantEqual(t, du("--prefix", "cGhvdG9z", "--key-format", "base64", "--depth", "2"),
		`3038 3 KiB 2 keys photos/2026/ 3052 3 KiB 3 keys photos/ 3052 3 KiB 3 keys total`)
	wantEqual(t, du("--prefix", "none"), "0 0 B 0 keys total")
	wantEqual(t, du("--delimiter", "op", "--json"), `{"key":"top","keys":1,"key_bytes":3,"value_bytes":1,"is_total":false} `+
		`{"keys":5,"key_bytes":43,"value_bytes":3017,"is_total":true}`)
	wantText(t, cli(t, exitFailed, "du", volume, "--depth", "-1").stderr, "0 for the total alone")
}
