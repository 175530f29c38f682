package s3

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/s3err"
)

// Conditions follow RFC 9110. The library's own know neither lists of ETags nor If-Range, and
// compare times more finely than Last-Modified gives them.

// matches says whether a header's list of ETags has "*" or etag. As in S3, the quotes are optional.
func matches(lines []string, etag string, allowWeak bool) bool {
	for tag := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		tag, weak := strings.CutPrefix(strings.TrimSpace(tag), "W/")
		if tag == "*" || strings.Trim(tag, `"`) == etag && (allowWeak || !weak) {
			return true
		}
	}
	return false
}

// parseDate takes HTTP's forms of a date, and the two others that S3 accepts.
func parseDate(text string) (time.Time, bool) {
	if text == "" {
		return time.Time{}, false
	}
	for _, layout := range []string{time.RFC1123, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	t, err := http.ParseTime(text)
	return t, err == nil
}

var errNotModified = s3err.GetAPIError(s3err.ErrNotModified)

// checkRead evaluates the conditions of a read, whose headers' names begin with prefix.
func checkRead(header http.Header, prefix string, info objects.Info) error {
	if tags := header[prefix+"If-Match"]; tags != nil {
		if !matches(tags, info.ETag, false) {
			return s3err.GetPreconditionFailedErr(s3err.ConditionIfMatch)
		}
	} else if since, ok := parseDate(header.Get(prefix + "If-Unmodified-Since")); ok && info.ModTime.Unix() > since.Unix() {
		return s3err.GetPreconditionFailedErr(s3err.ConditionIfUnmodifiedSince)
	}
	if tags := header[prefix+"If-None-Match"]; tags != nil {
		if matches(tags, info.ETag, true) {
			return errNotModified
		}
	} else if since, ok := parseDate(header.Get(prefix + "If-Modified-Since")); ok && info.ModTime.Unix() <= since.Unix() && !since.After(time.Now()) {
		return errNotModified // As in S3, a date in the future is ignored.
	}
	return nil
}

// rangeApplies evaluates If-Range. If it fails, the client gets the whole object.
func rangeApplies(header http.Header, info objects.Info) bool {
	validator := header.Get("If-Range")
	if date, ok := parseDate(validator); ok {
		return date.Unix() == info.ModTime.Unix()
	}
	return validator == "" || strings.Trim(validator, `"`) == info.ETag
}

// checkWrite evaluates the conditions of a write against the object that has the name now, if there is one.
func checkWrite(header http.Header, info objects.Info, exists bool) error {
	switch err := checkRead(header, "", info); {
	case !exists && header["If-Match"] != nil:
		return s3err.GetAPIError(s3err.ErrNoSuchKey)
	case !exists:
		return nil
	case !errors.Is(err, errNotModified):
		return err
	case header["If-None-Match"] != nil:
		return s3err.GetPreconditionFailedErr(s3err.ConditionIfNoneMatch)
	}
	return nil // If-Modified-Since is only for reads.
}

func (c *call) hasWriteCondition() bool {
	return c.header["If-Match"] != nil || c.header["If-None-Match"] != nil || c.header["If-Unmodified-Since"] != nil
}

// writeCondition checks the request's conditions now, and returns what the write must ask of
// package objects so that they still hold when it commits.
func (c *call) writeCondition() (ifAbsent bool, ifMatch string, _ error) {
	if !c.hasWriteCondition() {
		return false, "", nil
	}
	info, err := c.store.Stat(c.name())
	if err != nil && !errors.Is(err, objects.ErrNotFound) {
		return false, "", err
	}
	return err != nil, info.ETag, checkWrite(c.header, info, err == nil)
}
