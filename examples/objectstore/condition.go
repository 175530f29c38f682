package main

import (
	"errors"
	"net/http"
	"strings"

	"github.com/untorn-kv/untorn/objects"
)

func etag(info objects.Info) string { return `"` + info.ETag + `"` }

// conditional says whether a write depends on what is stored.
func conditional(r *http.Request) bool {
	return r.Header["If-Match"] != nil || r.Header["If-None-Match"] != nil
}

// check compares the request's conditions with the current ETag, which is empty for a missing object.
func check(r *http.Request, current string) error {
	// By RFC 9110, a weak tag counts for If-None-Match and not for If-Match.
	match, noneMatch := r.Header["If-Match"], r.Header["If-None-Match"]
	if match != nil && !names(match, current, "") || names(noneMatch, current, "W/") {
		return objects.ErrCondition
	}
	return nil
}

// putOptions checks the request's conditions now, and makes the put fail if the object changes
// before it commits. So of two clients with the same condition, only one succeeds.
func (s store) putOptions(r *http.Request, key string) (objects.PutOptions, error) {
	if !conditional(r) {
		return objects.PutOptions{}, nil
	}
	info, err := s.objects.Stat(key)
	if errors.Is(err, objects.ErrNotFound) {
		return objects.PutOptions{IfAbsent: true}, check(r, "")
	}
	if err != nil {
		return objects.PutOptions{}, err
	}
	return objects.PutOptions{IfMatch: info.ETag}, check(r, etag(info))
}

func (s store) deleteIf(r *http.Request, key string) error {
	err := s.objects.DeleteIf(key, func(info objects.Info) error { return check(r, etag(info)) })
	if errors.Is(err, objects.ErrNotFound) {
		return check(r, "")
	}
	return err
}

// names says whether a header's list of tags has "*" or the current one, with or without a prefix.
func names(lines []string, current, prefix string) bool {
	for _, tag := range strings.Split(strings.Join(lines, ","), ",") {
		tag = strings.TrimSpace(tag)
		if current != "" && (tag == "*" || tag == current || tag == prefix+current) {
			return true
		}
	}
	return false
}
