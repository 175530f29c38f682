package s3

import (
	"encoding/xml"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/johannesboyne/gofakes3"
)

// parameters has the query parameters that each method may carry. The library ignores
// one that it does not know, so it would take a request to delete a bucket's policy as
// one to delete the bucket, and store an object's retention settings in place of the object.
var parameters = map[string][]string{
	http.MethodGet:    readParameters,
	http.MethodHead:   readParameters,
	http.MethodPut:    {"partNumber", "uploadId", "versioning"},
	http.MethodPost:   {"delete", "uploadId", "uploads"},
	http.MethodDelete: {"uploadId", "versionId"},
}

var readParameters = strings.Fields(`
	bucket-region continuation-token delimiter encoding-type fetch-owner key-marker list-type location marker
	max-buckets max-keys max-parts max-uploads part-number-marker prefix start-after tagging upload-id-marker
	uploadId uploads versionId versioning response-cache-control response-content-disposition
	response-content-encoding response-content-language response-content-type response-expires`)

// unkept begins the headers that ask for a promise which this server would not keep.
var unkept = []string{
	"x-amz-server-side-encryption", "x-amz-copy-source-server-side-encryption", "x-amz-object-lock-",
	"x-amz-if-match-", "x-amz-write-offset-bytes", "x-amz-rename-source",
}

func isUnkept(header string) bool {
	return slices.ContainsFunc(unkept, func(prefix string) bool { return strings.HasPrefix(header, prefix) })
}

// partCount ends the ETag of an object that came in parts.
var partCount = regexp.MustCompile(`\b([0-9a-f]{32})-[0-9]+\b`)

// filter refuses a request that the library would mistake for another, and puts the rest in the form that it expects.
func filter(r *http.Request) error {
	if err := filterQuery(r); err != nil {
		return err
	}
	for name := range r.Header {
		name = strings.ToLower(name)
		if isUnkept(name) {
			return notImplemented("the header " + name)
		}
	}
	if err := errors.Join(filterChecksums(r), filterCopySource(r.Header)); err != nil {
		return err
	}
	if strings.EqualFold(r.Header.Get("X-Amz-Bucket-Object-Lock-Enabled"), "true") {
		return notImplemented("object locks")
	}
	if r.Method == http.MethodDelete && r.Header.Get("If-Match") != "" {
		return notImplemented("conditional deletes")
	}

	// The library knows an ETag only as a hash, which tells objects apart without the count.
	for _, name := range []string{"If-Match", "If-None-Match", "X-Amz-Copy-Source-If-Match", "X-Amz-Copy-Source-If-None-Match"} {
		for i, value := range r.Header[name] {
			r.Header[name][i] = partCount.ReplaceAllString(value, "$1")
		}
	}
	// A time has only whole seconds, so HTTP lets the ETag decide alone.
	if r.Header.Get("If-None-Match") != "" {
		r.Header.Del("If-Modified-Since")
	}
	return nil
}

func filterQuery(r *http.Request) error {
	allowed, known := parameters[r.Method]
	if !known {
		return gofakes3.ErrMethodNotAllowed
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return gofakes3.ErrorMessage(gofakes3.ErrInvalidURI, err.Error())
	}
	for name, values := range query {
		lower := strings.ToLower(name)
		switch {
		case strings.HasPrefix(lower, "x-amz-meta-"), strings.HasPrefix(lower, "x-amz-checksum-"), strings.HasPrefix(lower, "x-amz-copy-source"), isUnkept(lower):
			r.Header[http.CanonicalHeaderKey(name)] = values // A presigned URL carries its headers so.
		case strings.HasPrefix(lower, "x-amz-"), name == "x-id":
		case !slices.Contains(allowed, name):
			return notImplemented(r.Method + " with the parameter " + url.QueryEscape(name))
		}
	}
	if (query.Has("uploadId") || query.Has("partNumber")) && query.Get("uploadId") == "" {
		return gofakes3.ErrorMessage(gofakes3.ErrInvalidArgument, "The uploadId is empty.")
	}
	if r.Method == http.MethodPost && !slices.ContainsFunc(allowed, query.Has) {
		return notImplemented("uploads from a form")
	}
	return nil
}

// filterChecksums refuses a checksum that would not be verified.
func filterChecksums(r *http.Request) error {
	names := strings.Split(r.Header.Get("X-Amz-Trailer"), ",")
	for name := range r.Header {
		names = append(names, name)
	}
	for _, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		algorithm, found := strings.CutPrefix(name, "x-amz-checksum-")
		if !found || slices.Contains([]string{"algorithm", "mode", "type"}, algorithm) {
			continue
		}
		if gofakes3.NewChecksumHash(name) == nil || r.URL.Query().Has("uploadId") && r.Method == http.MethodPost {
			return gofakes3.ErrorMessage(gofakes3.ErrInvalidArgument, "This server cannot verify "+name+" in this request. Leave it out.")
		}
	}
	return nil
}

// filterCopySource decodes x-amz-copy-source once, and encodes it in the one form that the library reads correctly.
func filterCopySource(header http.Header) error {
	source := header.Get("X-Amz-Copy-Source")
	if source == "" {
		return nil
	}
	escaped, version, _ := strings.Cut(source, "?")
	if version != "" && version != "versionId=null" {
		return notImplemented("versions")
	}
	path, err := url.QueryUnescape(escaped)
	bucket, key := splitPath(path)
	if err != nil || key == "" {
		return gofakes3.ErrorMessage(gofakes3.ErrInvalidArgument, "x-amz-copy-source must be bucket/key, in URL encoding.")
	}
	header.Set("X-Amz-Copy-Source", bucket+"/"+strings.ReplaceAll(url.QueryEscape(key), "+", "%20"))
	return nil
}

// filterDeletes refuses a list of deletes that has conditions or versions, which the library would ignore.
func filterDeletes(document []byte) error {
	var list struct {
		Object []struct{ ETag, LastModifiedTime, Size, VersionId string } //nolint:revive // S3 spells it so
	}
	if err := xml.Unmarshal(document, &list); err != nil {
		return gofakes3.ErrMalformedXML
	}
	for _, o := range list.Object {
		if o.ETag+o.LastModifiedTime+o.Size != "" || o.VersionId != "" && o.VersionId != "null" {
			return notImplemented("conditional deletes and versions")
		}
	}
	return nil
}
