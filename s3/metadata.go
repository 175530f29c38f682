package s3

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
)

// An object's headers are stored as its metadata, under their names in net/http's canonical form.
const (
	userMetadata       = "X-Amz-Meta-"
	tagging            = "X-Amz-Tagging"
	cacheControl       = "Cache-Control"
	contentDisposition = "Content-Disposition"
	contentEncoding    = "Content-Encoding"
	contentLanguage    = "Content-Language"
	expires            = "Expires"
	redirectLocation   = "X-Amz-Website-Redirect-Location"
)

const (
	maxKeySize    = 1024
	maxObjectTags = 10
)

func (c *call) name() string { return c.bucket + "/" + c.key }

func quote(etag string) string { return `"` + etag + `"` }

// checkNewKey refuses a key that a listing, which is XML, would give back as another, and one that
// leads out of the bucket when a client uses it as a path. Stored objects with such keys can still be read.
func checkNewKey(key string) error {
	notXML := func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xfffe || r == 0xffff }
	switch {
	case !utf8.ValidString(key) || strings.ContainsFunc(key, notXML):
		return invalidArgument("A key must be UTF-8 text, with no control characters but tabs and line breaks.")
	case !utils.IsObjectNameValid(key):
		return s3err.GetAPIError(s3err.ErrBadRequest)
	}
	return nil
}

// newMetadata returns what to store for the request's headers, or for the fields of its form.
func (c *call) newMetadata(user map[string]string, tags *string) (map[string]string, error) {
	metadata := map[string]string{}
	for name, value := range user {
		metadata[http.CanonicalHeaderKey(userMetadata+name)] = value
	}
	for _, name := range []string{cacheControl, contentDisposition, contentEncoding, contentLanguage, expires, redirectLocation} {
		setOrDelete(metadata, name, c.header.Get(name))
	}
	// aws-chunked describes only the request.
	encodings := slices.DeleteFunc(strings.Split(metadata[contentEncoding], ","), func(e string) bool { return strings.TrimSpace(e) == "aws-chunked" })
	setOrDelete(metadata, contentEncoding, strings.TrimSpace(strings.Join(encodings, ",")))

	parsed, err := backend.ParseObjectTags(aws.ToString(tags))
	if len(parsed) > maxObjectTags {
		err = s3err.GetAPIError(s3err.ErrObjectTaggingLimited)
	}
	setOrDelete(metadata, tagging, encodeTags(parsed))
	return metadata, err
}

func setOrDelete(metadata map[string]string, name, value string) {
	if value == "" {
		delete(metadata, name)
	} else {
		metadata[name] = value
	}
}

// userMetadataOf leaves out any other metadata, which a Go program may have stored.
func userMetadataOf(info objects.Info) (user map[string]string) {
	for name, value := range info.Metadata {
		if name, found := strings.CutPrefix(name, userMetadata); found {
			if user == nil {
				user = map[string]string{}
			}
			user[strings.ToLower(name)] = value
		}
	}
	return user
}

// encodeTags gives tags the form of the header x-amz-tagging, in which they are stored.
func encodeTags(tags map[string]string) string {
	values := url.Values{}
	for key, value := range tags {
		values.Set(key, value)
	}
	return values.Encode()
}

func decodeTags(encoded string) map[string]string {
	if encoded == "" {
		return nil
	}
	values, _ := url.ParseQuery(encoded) // It returns all that is well formed.
	tags := map[string]string{}
	for key := range values {
		tags[key] = values.Get(key)
	}
	return tags
}

func (c *call) GetObjectTagging(context.Context, string, string, string) (map[string]string, error) {
	info, err := c.store.Stat(c.name())
	return decodeTags(info.Metadata[tagging]), err
}

func (c *call) PutObjectTagging(_ context.Context, _, _, _ string, tags map[string]string) error {
	_, err := c.store.Edit(c.name(), func(info *objects.Info) error {
		if info.Metadata == nil {
			info.Metadata = map[string]string{}
		}
		setOrDelete(info.Metadata, tagging, encodeTags(tags))
		return nil
	})
	return err
}

func (c *call) DeleteObjectTagging(ctx context.Context, bucket, key, version string) error {
	return c.PutObjectTagging(ctx, bucket, key, version, nil)
}
