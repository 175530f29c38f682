package archive

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

var links = map[string]Header{
	"full":      {Format: Format2, Position: at(1)},
	"monday":    {Format: Format2, Since: at(1), Position: at(2)},
	"idle":      {Format: Format2, Since: at(2), Position: at(2)},
	"tuesday":   {Format: Format2, Since: at(2), Position: at(3)},
	"wednesday": {Format: Format2, Since: at(3), Position: at(4)},
	"week":      {Format: Format2, Since: at(1), Position: at(4)},
	"foreign":   {Format: Format2, Since: at(1), Position: at(2), VolumeID: [16]byte{1}},
	"old":       {Format: Format1},
}

type namedReader struct {
	io.Reader
	name string
}

func (r namedReader) Name() string { return r.name }

// chainOf returns backups that each hold their own name as a key. A name that ends in a tilde is cut short.
func chainOf(t *testing.T, names string) (backups []io.Reader) {
	for name := range strings.FieldsSeq(names) {
		whole := strings.TrimSuffix(name, "~")
		stream := write(t, links[whole], []record{{key: whole}})
		backups = append(backups, namedReader{bytes.NewReader(stream[:len(stream)-len(name)+len(whole)]), name})
	}
	return backups
}

func TestChainIsReadInOrder(t *testing.T) {
	for _, names := range []string{"old", "full", "full week", "full monday tuesday wednesday", "full monday idle tuesday"} {
		c, err := OpenChain(chainOf(t, names), testMaxKey, testMaxValue)
		if err != nil {
			t.Fatalf("%s: %v", names, err)
		}
		var keys []string
		err = c.Each(func(r Record) error {
			keys = append(keys, string(r.Key))
			return nil
		})
		if err != nil || strings.Join(keys, " ") != names {
			t.Errorf("%s: read %v, %v", names, keys, err)
		}
	}
}

func TestBrokenChainIsRefusedWithItsCause(t *testing.T) {
	for names, want := range map[string]string{
		"":                              "there are none",
		"monday tuesday":                "monday is incremental, and no full backup",
		"monday full":                   "wrong order: the full backup, full, must come first",
		"full tuesday monday":           "wrong order: monday must follow full",
		"full monday wednesday tuesday": "wrong order: tuesday must follow monday",
		"full monday wednesday":         "gap: monday ends at position " + at(2).String(),
		"full idle":                     "gap: full ends at position " + at(1).String(),
		"full tuesday idle":             "gap: full ends at position " + at(1).String(),
		"full monday monday":            "monday repeats monday",
		"full monday monday tuesday":    "monday repeats monday",
		"full monday tuesday monday":    "monday repeats monday",
		"full monday week":              "week was made since full",
		"full foreign":                  "foreign is of another volume than full",
		"full full":                     "starts a chain of its own",
		"full old":                      "starts a chain of its own",
		"old monday":                    "old has format 1",
	} {
		_, err := OpenChain(chainOf(t, names), testMaxKey, testMaxValue)
		if !errors.Is(err, fault.ErrBrokenChain) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", names, err, want)
		}
	}
}

func TestDamagedLinkIsNamed(t *testing.T) {
	c, err := OpenChain(chainOf(t, "full monday~ tuesday"), testMaxKey, testMaxValue)
	if err == nil {
		err = c.Each(func(Record) error { return nil })
	}
	if !errors.Is(err, fault.ErrCorrupt) || !strings.HasPrefix(err.Error(), "monday~: ") {
		t.Errorf("got %v", err)
	}
	_, err = OpenChain(append(chainOf(t, "full"), strings.NewReader("")), testMaxKey, testMaxValue)
	if !errors.Is(err, fault.ErrCorrupt) || !strings.HasPrefix(err.Error(), "backup 2: ") {
		t.Errorf("got %v", err)
	}
}
