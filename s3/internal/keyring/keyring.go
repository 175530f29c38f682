// Package keyring defines how the access keys that an operator adds are stored in a volume.
// The command untorn-s3 writes them, and the server reads one for each request that names it,
// so a change takes effect at once.
package keyring

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
)

// Prefix begins the engine's key for each access key. The access key follows it, and the value is a [Key] in JSON.
const Prefix = "s3/keys/"

// A Key is the secret and the rights of one access key.
type Key struct {
	Secret string `json:"secret"`
	// Buckets has the names of the buckets that the key may use. A * in a name matches any text.
	Buckets  []string `json:"buckets"`
	ReadOnly bool     `json:"read_only"`
}

// Decode parses a stored key.
func Decode(value []byte) (Key, error) {
	var key Key
	if err := json.Unmarshal(value, &key); err != nil || key.Secret == "" {
		return Key{}, errors.New("the record of this access key was not written by untorn-s3: revoke the key and add it again")
	}
	return key, nil
}

// Covers says whether the key may use a bucket.
func (k Key) Covers(bucket string) bool {
	return slices.ContainsFunc(k.Buckets, func(pattern string) bool {
		matches, _ := path.Match(pattern, bucket) // A malformed pattern matches nothing.
		return matches
	})
}

var (
	accessKeyForm = regexp.MustCompile(`^[A-Za-z0-9._@+-]{3,}$`)
	patternForm   = regexp.MustCompile(`^[a-z0-9.*-]{1,63}$`)
)

// CheckName refuses an access key that an Authorization header cannot carry.
func CheckName(accessKey string) error {
	if !accessKeyForm.MatchString(accessKey) {
		return errors.New("the access key needs at least 3 characters, and only letters, digits and . _ @ + -")
	}
	return nil
}

// CheckPattern refuses a pattern that no bucket's name can match.
func CheckPattern(pattern string) error {
	if !patternForm.MatchString(pattern) {
		return fmt.Errorf("%q cannot match a bucket: use only lower-case letters, digits, dots, hyphens and *", pattern)
	}
	return nil
}
