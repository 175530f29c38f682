package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// say prints a line for people on standard error.
func say(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.ErrOrStderr(), printable(fmt.Sprintf(format, args...)))
}

// printable escapes what a terminal would act on or hide, except line breaks.
// Errors from the system quote file names as they are, and those can be keys.
func printable(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == '\n' || (strconv.IsPrint(r) && r != utf8.RuneError) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// printJSON prints v as one indented JSON document.
func printJSON(w io.Writer, v any) error {
	encoder := newJSONEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func newJSONEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(jsonEscaper{w})
	encoder.SetEscapeHTML(false)
	return encoder
}

// jsonEscaper escapes the control characters that JSON allows in a string but
// a terminal acts on. Each Write is a whole document, so no rune is split.
type jsonEscaper struct{ w io.Writer }

func (e jsonEscaper) Write(document []byte) (int, error) {
	out := make([]byte, 0, len(document))
	for _, r := range string(document) {
		if r == '\n' || strconv.IsPrint(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	if _, err := e.w.Write(out); err != nil {
		return 0, err
	}
	return len(document), nil
}

// grouped writes a count as 1,234,567.
func grouped(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// counted writes "1 key" or "2 keys".
func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}
