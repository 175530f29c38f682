package history

import (
	"strings"
	"testing"
)

func TestPositionSurvivesItsTextAndBinaryForms(t *testing.T) {
	for _, p := range []Position{{}, {Branch: 1}, {Branch: 0xfedcba9876543210, Version: 1 << 61}} {
		text := p.String()
		for _, typed := range []string{text, text + "\r\n", "\ufeff" + text + "\n", " \t" + strings.ToUpper(text) + "\u00a0", `"` + text + "\"\n", "'" + text + "'"} {
			if got, err := ParsePosition(typed); got != p || err != nil {
				t.Errorf("%q is %v, %v", typed, got, err)
			}
		}
		if got, err := DecodePosition(p.Append(nil)); got != p || err != nil {
			t.Errorf("%v came back as %v, %v", p, got, err)
		}
	}
}

func TestChangedPositionIsRefused(t *testing.T) {
	text := Position{Branch: 0x5f0c2a9e41d7b386, Version: 1042}.String()
	bad := []string{text + text, text + "\n" + text, "0", "0000000000000000-0-00000000", "mark\t" + text}
	for i := range text {
		bad = append(bad, text[:i], text[:i]+text[i+1:], text[:i]+string(text[i]^1)+text[i+1:])
	}
	for _, typed := range bad {
		if p, err := ParsePosition(typed); err == nil {
			t.Errorf("%q was taken for %v", typed, p)
		}
	}
	for _, encoded := range [][]byte{nil, make([]byte, 17), Position{Version: 1}.Append(nil)} {
		if p, err := DecodePosition(encoded); err == nil {
			t.Errorf("%x was taken for %v", encoded, p)
		}
	}
}
