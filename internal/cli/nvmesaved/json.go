package nvmesaved

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var jsonStart = regexp.MustCompile(`\A\{\s*"`)

// scanJSON collects the fields of the object at the start of text, and returns
// its length. It goes key by key, since a map would hide one that is repeated.
func (f *fields) scanJSON(text string) (int, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var key json.Token
		var value json.RawMessage
		if key, err = decoder.Token(); err != nil {
			break
		}
		if err = decoder.Decode(&value); err != nil {
			break
		}
		if err := f.setJSON(strings.ToLower(fmt.Sprint(key)), value); err != nil {
			return 0, err
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	if err != nil {
		return 0, fmt.Errorf("the JSON that starts here is cut short or altered (%w); give the output as nvme printed it", err)
	}
	return int(decoder.InputOffset()), nil
}

func (f *fields) setJSON(name string, value json.RawMessage) error {
	if name != "lbafs" {
		return f.set(name, scalar(value))
	}
	var formats []map[string]json.RawMessage
	if json.Unmarshal(value, &formats) != nil {
		return errors.New("lbafs is not a list of formats")
	}
	for i, format := range formats {
		metadata, size, inBytes := format["ms"], format["ds"], false
		if size == nil { // verbose JSON spells them as -H does
			metadata, size, inBytes = format["Metadata Size"], format["Data Size"], true
		}
		if scalar(metadata) == "" || scalar(size) == "" {
			continue
		}
		if err := f.setFormat(i, scalar(metadata), scalar(size), inBytes, false); err != nil {
			return err
		}
	}
	return nil
}

// scalar returns a string's contents, "" for null, and anything else as written.
func scalar(value json.RawMessage) string {
	var s string
	if json.Unmarshal(value, &s) == nil {
		return s
	}
	return string(value)
}
