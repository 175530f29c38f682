package nvmesaved

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// asText returns data as text, unless it is binary. Windows shells save UTF-16.
func asText(data []byte) (text string, ok bool) {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		order = binary.BigEndian
	}
	text = string(data)
	if order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	// A page is largely NULs, while a serial console adds only a few.
	return strings.ReplaceAll(text, "\x00", ""), strings.Count(text, "\x00") <= len(text)/8
}

var (
	// decoration is what terminals, mail and diffs put around the output.
	decoration = regexp.MustCompile("(?m)\x1b\\[[0-9;?]*[A-Za-z]|^[ >]+|`+")
	lineBreak  = regexp.MustCompile(`\r*\n|\r`)

	fieldLine  = regexp.MustCompile(`^(\w+) *:(.*)`)
	formatLine = regexp.MustCompile(`(?i)^lbaf +(\d{1,3}) *: *ms: *(\S+) +(?:lba)?ds: *(\S+) +rp`)
	// humanLine is formatLine as -H prints it.
	humanLine = regexp.MustCompile(`(?i)^LBA Format +(\d{1,3}) *: *Metadata Size: *(\S+) +bytes\W+Data Size: *(\S+) +bytes`)
)

// tidy undoes what pasting does to text, and keeps the number of lines.
func tidy(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case r != '\n' && unicode.IsSpace(r):
			return ' '
		case unicode.Is(unicode.Cf, r): // a byte order mark, or a space of no width
			return -1
		}
		return r
	}, lineBreak.ReplaceAllString(strings.ToValidUTF8(text, " "), "\n"))
	return decoration.ReplaceAllString(text, "")
}

// scan collects the fields of text, in which JSON objects may stand among the lines.
func (f *fields) scan(text string) error {
	text = tidy(text)
	inNamespace := false
	for number := 1; text != ""; {
		line, _, _ := strings.Cut(text, "\n")
		used := min(len(line)+1, len(text))
		var err error
		if jsonStart.MatchString(text) {
			used, err = f.scanJSON(text)
		} else {
			err = f.scanLine(strings.TrimSpace(line), &inNamespace)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		number += strings.Count(text[:used], "\n")
		text = text[used:]
	}
	return nil
}

// scanLine reads one line. inNamespace follows whose output it is in, since both
// commands can end in a hex dump.
func (f *fields) scanLine(line string, inNamespace *bool) error {
	format, inBytes := formatLine.FindStringSubmatch(line), false
	if format == nil {
		format, inBytes = humanLine.FindStringSubmatch(line), true
	}
	if format != nil {
		index, _ := strconv.Atoi(format[1]) // the pattern allows only digits
		return f.setFormat(index, format[2], format[3], inBytes, strings.Contains(line, "(in use)"))
	}
	if row := dumpLine.FindStringSubmatch(line); row != nil && *inNamespace {
		return f.setRow(row)
	}
	field := fieldLine.FindStringSubmatch(line)
	if field == nil {
		return nil
	}
	name := strings.ToLower(field[1])
	if _, ok := namespaceFields[name]; ok {
		*inNamespace = true
	} else if _, ok := controllerFields[name]; ok {
		*inNamespace = false
	}
	return f.set(name, field[2])
}
