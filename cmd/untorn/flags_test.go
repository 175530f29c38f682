package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int64{
		"1G": 1 << 30, "1GiB": 1 << 30, "1GB": 1 << 30, "1Gi": 1 << 30, "1.5 gb": 3 << 29, "512m": 512 << 20,
		"4096": 4096, "300B": 300, "300 bytes": 300, "4k": 4096, ".5T": 1 << 39, "0": 0, "010": 10,
		" 2\u00a0MiB\r\n": 2 << 20, "7P": 7 << 50, "9007199254740991": 1<<53 - 1,
	} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("parseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestSizesThatAreRefused(t *testing.T) {
	for reason, texts := range map[string][]string{
		"comma":      {"1,5G", "1,024M"},
		"no sign":    {"-1G", "+1G"},
		"not a size": {"", "G", "1 2", "1.2.3G", "1e9", "0x10", "1GG", "1iB", "1Gbit", "inf", "NaN", "1_000", "50%"},
		"a unit":     {"1.5", "1.000"},
		"too large":  {"8P", "16384P", "99999999999999999999", strings.Repeat("9", 400)},
		"one byte":   {"0.0001k"},
	} {
		for _, text := range texts {
			if got, err := parseSize(text); err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("parseSize(%q) = %d, %v; want an error with %q", text, got, err, reason)
			}
		}
	}
}

func TestNumbersForPeople(t *testing.T) {
	wantEqual(t, []string{formatSize(0), formatSize(1023), formatSize(1536), formatSize(16 << 20), grouped(999), grouped(1234567)},
		[]string{"0 B", "1023 B", "1.5 KiB", "16 MiB", "999", "1,234,567"})
}

func TestAssume(t *testing.T) {
	for text, want := range map[string]string{"cache": "cache", "atomic": "atomic", "Atomic, cache": "cache,atomic", "": ""} {
		var value assumeValue
		noErr(t, value.Set(text))
		wantEqual(t, value.String(), want)
	}
}

func TestAnyKeyPrintsSafelyAndReadsBack(t *testing.T) {
	pieces := rapid.OneOf(rapid.StringN(1, 3, -1),
		rapid.SampledFrom([]string{`"`, `\`, " ", "\n", "\x00", "\x1b[2J", "\x7f", "\xff", "\xc3", "\u009b", "\u202e", "\ufffd", "\U000e0001"}))
	rapid.Check(t, func(t *rapid.T) {
		key := []byte(strings.Join(rapid.SliceOfN(pieces, 1, 4).Draw(t, "key"), ""))
		var document bytes.Buffer
		if err := newJSONEncoder(&document).Encode(newJSONKey(key)); err != nil {
			t.Fatal(err)
		}
		for _, shown := range []string{displayKey(key), strings.TrimSuffix(document.String(), "\n"), strings.ReplaceAll(printable(string(key)), "\n", "")} {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsPrint(r) }) {
				t.Errorf("%q is not safe to print", shown)
			}
		}
		for format, text := range map[keyFormat]string{keysQuoted: displayKey(key), keysBase64: base64.StdEncoding.EncodeToString(key)} {
			if got, err := format.key(text); err != nil || !bytes.Equal(got, key) {
				t.Errorf("%s %s reads as %q, %v", format, text, got, err)
			}
		}
		var back jsonKey
		if err := json.Unmarshal(document.Bytes(), &back); err != nil || back.Key+string(back.Base64) != string(key) {
			t.Errorf("%s reads as %+v, %v", &document, back, err)
		}
	})
}
