package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/objects"
)

const maxPage = 1000

var errBadRequest = errors.New("bad request")

// A store takes the URL's path as the key. It uses no ServeMux, which would
// rewrite keys such as a//b.
type store struct{ objects *objects.Store }

func (s store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key := strings.TrimPrefix(r.URL.Path, "/")
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	var err error
	switch {
	case reads && key == "":
		err = s.list(w, r)
	case reads:
		err = s.get(w, r, key)
	case r.Method == http.MethodPut:
		err = s.put(w, r, key)
	case r.Method == http.MethodDelete:
		err = s.delete(w, r, key)
	default:
		w.Header().Set("Allow", "GET, HEAD, PUT, DELETE")
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
	}
	if err != nil {
		http.Error(w, err.Error(), status(err))
	}
}

func (s store) get(w http.ResponseWriter, r *http.Request, key string) error {
	o, err := s.objects.Open(key)
	if err != nil {
		return err
	}
	defer o.Close() //nolint:errcheck // only a second Close fails
	// Left to guess, a browser would run an uploaded page.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("ETag", etag(o.Info())) // ServeContent checks the conditions against it.
	http.ServeContent(w, r, "", time.Time{}, o)
	return nil
}

// put needs no batching of its own: concurrent puts share a commit.
func (s store) put(w http.ResponseWriter, r *http.Request, key string) error {
	if !utf8.ValidString(key) {
		return fmt.Errorf("%w: a key must be UTF-8, for JSON to list it", errBadRequest)
	}
	opts, err := s.putOptions(r, key)
	if err != nil {
		return err
	}
	info, err := s.objects.Put(r.Context(), key, r.Body, opts)
	if err != nil {
		return err
	}
	w.Header().Set("ETag", etag(info))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (s store) delete(w http.ResponseWriter, r *http.Request, key string) (err error) {
	if conditional(r) {
		err = s.deleteIf(r, key)
	} else {
		err = s.objects.Delete(key)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

type page struct {
	Objects  []object `json:"objects"`
	Prefixes []string `json:"prefixes"`
	// Next is the "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
}

type object struct {
	Key  string `json:"key"`
	Size int64  `json:"size"`
}

func (s store) list(w http.ResponseWriter, r *http.Request) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fmt.Errorf("%w: %w", errBadRequest, err)
	}
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(maxPage)))
	if err != nil || limit < 1 || limit > maxPage {
		return fmt.Errorf("%w: limit is from 1 to %d", errBadRequest, maxPage)
	}
	result := page{Objects: []object{}, Prefixes: []string{}}
	var last string
	for entry, err := range s.objects.List(objects.ListOptions{
		Prefix: query.Get("prefix"), Delimiter: query.Get("delimiter"), After: query.Get("after"), Limit: limit + 1,
	}) {
		if err != nil {
			return err
		}
		if len(result.Objects)+len(result.Prefixes) == limit {
			result.Next = last
			break
		}
		last = entry.Name
		if entry.IsPrefix {
			result.Prefixes = append(result.Prefixes, last)
		} else {
			result.Objects = append(result.Objects, object{last, entry.Size})
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(result) // fails only if the client has gone
	return nil
}

func status(err error) int {
	switch {
	case errors.Is(err, untorn.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, untorn.ErrEmptyKey), errors.Is(err, errBadRequest), errors.Is(err, io.ErrUnexpectedEOF):
		return http.StatusBadRequest
	case errors.Is(err, objects.ErrCondition):
		return http.StatusPreconditionFailed
	case errors.Is(err, untorn.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, untorn.ErrFull):
		return http.StatusInsufficientStorage
	}
	log.Print(err)
	return http.StatusInternalServerError
}
