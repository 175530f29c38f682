package untorn_test

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/stall"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// An alarm is a log that calls ring for each line that has the phrase.
type alarm struct {
	phrase string
	ring   func()
}

func (a alarm) Write(line []byte) (int, error) {
	if strings.Contains(string(line), a.phrase) {
		a.ring()
	}
	return len(line), nil
}

func TestADiskThatHangsShowsWhileItHangs(t *testing.T) {
	usual := stall.Limit
	stall.Limit = 20 * time.Millisecond
	defer func() { stall.Limit = usual }()

	key := []byte("key")
	value := enginetest.Value(1, 4096)
	put := func(e *untorn.Engine) error { return e.Put(key, value) }
	get := func(e *untorn.Engine) error { _, err := e.Get(key); return err }
	for kind, call := range map[simdisk.Kind]func(*untorn.Engine) error{simdisk.Read: get, simdisk.Write: put, simdisk.Flush: put} {
		t.Run(kind.String(), func(t *testing.T) {
			disk := simdisk.New(t, simdisk.Config{Character: simdisk.Volatile})
			if err := untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}); err != nil {
				t.Fatal(err)
			}
			logged, hung, answer := make(chan struct{}), make(chan struct{}), make(chan struct{})
			log := alarm{"the device does not answer", func() {
				select {
				case logged <- struct{}{}:
				default:
				}
			}}
			e := enginetest.Open(t, disk.Path(), untorn.Options{Logger: slog.New(slog.NewTextHandler(log, nil))})
			if err := put(e); err != nil {
				t.Fatal(err)
			}
			hang := sync.OnceFunc(func() { close(hung) })
			disk.Intercept(func(op simdisk.Op) simdisk.Fault {
				if op.Kind == kind {
					hang()
					<-answer
				}
				return simdisk.Fault{}
			})
			done := make(chan error)
			go func() { done <- call(e) }()
			<-hung
			since := time.Now()
			<-logged
			if least, age := time.Since(since), e.Stats().OldestRequestAge; age < least {
				t.Errorf("the oldest request is %v old, want at least %v", age, least)
			}
			close(answer)
			if err := <-done; err != nil {
				t.Error(err)
			}
			enginetest.Close(t, e)
			if age := e.Stats().OldestRequestAge; age != 0 {
				t.Errorf("after Close, the oldest request is %v old", age)
			}
		})
	}
}
