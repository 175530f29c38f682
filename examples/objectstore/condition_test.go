package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// try sends a request for one object with one header, and returns the status and the ETag.
func (c client) try(method, body, header, value string) (status int, tag string) {
	request, err := http.NewRequest(method, c.url+"/object", strings.NewReader(body))
	if err != nil {
		c.t.Error(err)
		return 0, ""
	}
	request.Header.Set(header, value)
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		err = response.Body.Close()
	}
	if err != nil {
		c.t.Error(err)
		return 0, ""
	}
	return response.StatusCode, response.Header.Get("ETag")
}

func TestConditionsOnWritesAndReads(t *testing.T) {
	c := start(t, filepath.Join(t.TempDir(), "v"))
	_, one := c.try("PUT", "one", "Accept", "*/*")
	_, two := c.try("PUT", "two", "Accept", "*/*")
	c.do("DELETE", "/object", "", http.StatusNoContent)
	for n, step := range []struct {
		method, body, header, value string
		status                      int
		tag                         string
	}{
		{"PUT", "one", "If-Match", "*", http.StatusPreconditionFailed, ""},
		{"PUT", "one", "If-None-Match", "*", http.StatusNoContent, one},
		{"PUT", "two", "If-None-Match", "*", http.StatusPreconditionFailed, ""},
		{"PUT", "two", "If-None-Match", "W/" + one, http.StatusPreconditionFailed, ""},
		{"PUT", "two", "If-Match", "W/" + one, http.StatusPreconditionFailed, ""},
		{"PUT", "two", "If-Match", "", http.StatusPreconditionFailed, ""},
		{"GET", "", "If-None-Match", one, http.StatusNotModified, one},
		{"PUT", "two", "If-Match", `"other", ` + one, http.StatusNoContent, two},
		{"GET", "", "If-None-Match", one, http.StatusOK, two},
		{"GET", "", "If-Match", one, http.StatusPreconditionFailed, two},
		{"DELETE", "", "If-Match", one, http.StatusPreconditionFailed, ""},
		{"DELETE", "", "If-Match", two, http.StatusNoContent, ""},
		{"GET", "", "If-None-Match", "*", http.StatusNotFound, ""},
	} {
		if status, tag := c.try(step.method, step.body, step.header, step.value); status != step.status || tag != step.tag {
			t.Errorf("step %d, %+v: got %d with tag %s", n, step, status, tag)
		}
	}
}

func TestOnlyOneOfRacingCreatorsWins(t *testing.T) {
	c := start(t, filepath.Join(t.TempDir(), "v"))
	var winners atomic.Int64
	var wg sync.WaitGroup
	for n := range 20 {
		wg.Go(func() {
			if status, _ := c.try("PUT", fmt.Sprint(n), "If-None-Match", "*"); status == http.StatusNoContent {
				winners.Add(1)
			}
		})
	}
	wg.Wait()
	http.DefaultClient.CloseIdleConnections() // The server would wait for those that were never used.
	if winners.Load() != 1 {
		t.Errorf("%d won", winners.Load())
	}
}
