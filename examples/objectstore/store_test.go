package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/objects"
)

type client struct {
	t    *testing.T
	url  string
	stop func()
}

func start(t *testing.T, volume string) client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- serve(ctx, listener, volume, untorn.MinVolumeSize) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return client{t, "http://" + listener.Addr().String(), stop}
}

func (c client) do(method, path, body string, wantStatus int) string {
	c.t.Helper()
	request, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != wantStatus {
		c.t.Fatalf("%s %.40s: %s, want %d: %.200s, %v", method, path, response.Status, wantStatus, got, err)
	}
	return string(got)
}

func (c client) wantGet(path, want string) {
	c.t.Helper()
	if got := strings.TrimSpace(c.do("GET", path, "", http.StatusOK)); got != want {
		c.t.Errorf("GET %s = %s, want %s", path, got, want)
	}
}

func TestObjectsOutliveTheServer(t *testing.T) {
	volume := filepath.Join(t.TempDir(), "v")
	c := start(t, volume)
	kept := []string{"/a/b", "/a//b", "/a/../b", "/caf%C3%A9%20%3F"}
	for _, path := range append(kept, "/gone") {
		c.do("PUT", path, "value of "+path, http.StatusNoContent)
	}
	c.do("DELETE", "/gone", "", http.StatusNoContent)
	c.stop()

	c = start(t, volume)
	for _, path := range kept {
		c.wantGet(path, "value of "+path)
	}
	c.do("GET", "/gone", "", http.StatusNotFound)
}

func TestListing(t *testing.T) {
	c := start(t, filepath.Join(t.TempDir(), "v"))
	c.wantGet("/", `{"objects":[],"prefixes":[]}`)
	for _, path := range []string{"/p/a", "/p/d/1", "/p/d/2", "/p/z", "/q"} {
		c.do("PUT", path, "12", http.StatusNoContent)
	}
	c.wantGet("/?delimiter=/", `{"objects":[{"key":"q","size":2}],"prefixes":["p/"]}`)
	c.wantGet("/?prefix=p/&delimiter=/&limit=2", `{"objects":[{"key":"p/a","size":2}],"prefixes":["p/d/"],"next":"p/d/"}`)
	c.wantGet("/?prefix=p/&delimiter=/&limit=1&after=p/d/", `{"objects":[{"key":"p/z","size":2}],"prefixes":[]}`)
}

func TestRefusals(t *testing.T) {
	c := start(t, filepath.Join(t.TempDir(), "v"))
	c.do("PUT", "/", "x", http.StatusBadRequest)
	c.do("PUT", "/%ff", "x", http.StatusBadRequest)
	c.do("GET", "/?limit=0", "", http.StatusBadRequest)
	c.do("GET", "/?prefix=%zz", "", http.StatusBadRequest)
	c.do("POST", "/a", "x", http.StatusMethodNotAllowed)
	c.do("PUT", "/"+strings.Repeat("k", objects.MaxNameSize+1), "x", http.StatusRequestEntityTooLarge)
	c.do("PUT", "/a", strings.Repeat("v", untorn.MinVolumeSize), http.StatusInsufficientStorage)
	c.wantGet("/", `{"objects":[],"prefixes":[]}`)
}

func TestDefaultAddressIsLoopback(t *testing.T) {
	if !netip.MustParseAddrPort(defaultAddress).Addr().IsLoopback() {
		t.Errorf("%s is open to the network", defaultAddress)
	}
}
