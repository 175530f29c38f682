package stall

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"
)

// lines is a log that a test can wait on.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func watch(t *testing.T, limit time.Duration) (*Watch, lines) {
	log := make(lines, 1000)
	w := New(slog.New(slog.NewTextHandler(log, nil)))
	w.limit = limit
	t.Cleanup(w.Close)
	return w, log
}

func TestOneHungRequestShowsAmongManyThatEnd(t *testing.T) {
	w, _ := watch(t, time.Hour)
	hung := w.Begin()
	began := time.Now()
	var others sync.WaitGroup
	for range 200 {
		others.Go(func() {
			for range 50 {
				w.Begin().End()
			}
		})
	}
	others.Wait()
	if least, age := time.Since(began), w.Oldest(); age < least {
		t.Errorf("the oldest request is %v old, want at least %v", age, least)
	}
	hung.End()
	if age := w.Oldest(); age != 0 {
		t.Errorf("with none in flight, the oldest request is %v old", age)
	}
}

func TestTheTimerRestsWhenIdleAndWakesForTheNextHang(t *testing.T) {
	w, log := watch(t, time.Millisecond)
	for range 3 {
		hung := w.Begin()
		for range 2 {
			if line := <-log; !strings.Contains(line, "does not answer") {
				t.Fatalf("while it hangs: %s", line)
			}
		}
		hung.End()
		for !strings.Contains(<-log, "answers again") {
			continue
		}
		for w.armed.Load() {
			time.Sleep(time.Millisecond)
		}
		w.mu.Lock()
		running := w.timer.Stop()
		w.mu.Unlock()
		if running {
			w.looks.Done()
			t.Fatal("a timer runs with no request in flight")
		}
	}
}

func TestALongHangIsLoggedEverMoreRarely(t *testing.T) {
	w, log := watch(t, 5*time.Second)
	for age := time.Duration(0); age <= 200*time.Second; age += w.limit {
		w.report(age)
	}
	var ages []string
	for len(log) > 0 {
		_, age, _ := strings.Cut(strings.TrimSpace(<-log), "oldest_request=")
		ages = append(ages, age)
	}
	if got, want := strings.Join(ages, " "), "5s 10s 20s 40s 1m20s 2m20s 3m20s"; got != want {
		t.Errorf("logged at %s, want %s", got, want)
	}
}

func BenchmarkRequest(b *testing.B) {
	w := New(slog.Default())
	defer w.Close()
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			w.Begin().End()
		}
	})
}
