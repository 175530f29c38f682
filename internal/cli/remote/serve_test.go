package remote

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
	"github.com/untorn-kv/untorn/untorntest"
)

// shorten is called before the service starts.
func shorten(t *testing.T, patience *time.Duration) {
	usual := *patience
	*patience = 100 * time.Millisecond
	t.Cleanup(func() { *patience = usual })
}

func parts(texts ...string) (wire []byte) {
	for _, text := range texts {
		wire = appendPart(wire, []byte(text))
	}
	return wire
}

// sendRaw sends bytes after the greeting, and reads nothing.
func sendRaw(t testing.TB, c *Client, wire []byte) *call {
	t.Helper()
	call, err := connect(context.Background(), c.socket)
	must(t, err)
	t.Cleanup(call.close)
	_, _ = call.conn.Write(wire) // The service may refuse it before its end.
	return call
}

// ending returns the error of the last reply, or of the connection.
func ending(c *call) error {
	for {
		var r reply
		if err := c.replies.Decode(&r); err != nil {
			return err
		}
		if r.End {
			return r.err()
		}
	}
}

// bulky has more than a socket holds.
func bulky(t *testing.T) *untorn.Engine {
	e := untorntest.Open(t)
	for i := range 12 {
		must(t, e.Put(fmt.Append(nil, i), make([]byte, 1<<20)))
	}
	return e
}

func TestARequestThatIsRubbishOrPastALimitIsRefusedAtOnce(t *testing.T) {
	e := untorntest.Open(t)
	client, _ := serve(t, e)
	claim := func(length uint32) []byte { return binary.LittleEndian.AppendUint32(nil, length) }
	const put = `{"version":1,"op":"put","count":1}`
	for _, c := range []struct {
		wire []byte
		want string
	}{
		{[]byte("GET / HTTP/1.1\r\n\r\n"), "request is too large"},
		{claim(maxRequestBytes + 1), "the limit is 1048576"},
		{parts(""), "does not understand"},
		{parts("\x00\xff"), "does not understand"},
		{parts(`{"version":2,"op":"info","count":1}`), "speaks version 1, not 2"},
		{parts(`{"version":1,"op":"compress"}`), `no operation "compress"`},
		{parts(`{"version":1,"op":"delete","count":1,"dry_run":true}`, "k"), `unknown field "dry_run"`},
		{parts(`{"version":1,"op":"list"}`), "from 1 to 4096"},
		{parts(`{"version":1,"op":"info","count":2000000000}`), "from 1 to 4096"},
		{parts(`{"version":1,"op":"put","count":-1}`), "from 1 to 8192"},
		{parts(`{"version":1,"op":"grow","size":-1}`), "cannot shrink"},
		{append(parts(put), claim(untorn.MaxKeySize+1)...), "key is too large"},
		{append(parts(put, "k"), claim(untorn.MaxValueSize+1)...), "value is too large"},
	} {
		if err := ending(sendRaw(t, client, c.wire)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.wire, err, c.want)
		}
	}
	if stats := e.Stats(); stats.Puts+stats.Deletes > 0 {
		t.Errorf("they made %d puts and %d deletes", stats.Puts, stats.Deletes)
	}
	must(t, client.PutUntil(t.Context(), []byte("k"), make([]byte, untorn.MaxValueSize), time.Time{})())
}

func TestAWriteThatArrivesInPartIsNotMade(t *testing.T) {
	e := untorntest.Open(t)
	must(t, e.Put([]byte("old"), nil))
	client, _ := serve(t, e)
	for _, wire := range [][]byte{
		parts(`{"version":1,"op":"put","count":1}`, "new", "value"), parts(`{"version":1,"op":"delete","count":2}`, "old", "other"),
	} {
		for cut := range wire {
			call := sendRaw(t, client, wire[:cut])
			must(t, call.conn.(*net.UnixConn).CloseWrite())
			if ending(call) == nil {
				t.Errorf("%q succeeded", wire[:cut])
			}
		}
	}
	must(t, e.Sync())
	wantSame(t, "keys", all(t, e.List(untorn.ListOptions{})), []untorn.Entry{{Key: []byte("old")}})
}

func TestAClientThatStallsOrDiesLeavesNothingBehind(t *testing.T) {
	for _, dies := range []bool{true, false} {
		t.Run(fmt.Sprint("dies=", dies), func(t *testing.T) {
			if !dies {
				shorten(t, &replyPatience)
			}
			e := bulky(t)
			client, _ := serve(t, e)
			goroutines := runtime.NumGoroutine()
			for _, op := range []string{"backup", "scan"} {
				call := sendRaw(t, client, parts(`{"version":1,"op":"`+op+`"}`))
				must(t, call.replies.Decode(new(reply)))
				if dies {
					call.close()
				}
				eventually(t, op+" let go", func() bool { return e.Stats().Snapshots == 0 && runtime.NumGoroutine() <= goroutines })
				if ending(call) == nil {
					t.Errorf("what is left of the %s passes for all of it", op)
				}
			}
		})
	}
}

func TestSilentClientsLoseTheirSeats(t *testing.T) {
	shorten(t, &requestPatience)
	client, _ := serve(t, untorntest.Open(t))
	var conns []net.Conn
	for range 2 * maxClients {
		conn, err := net.Dial("unix", client.socket)
		must(t, err)
		defer conn.Close()
		conns = append(conns, conn)
	}
	for _, conn := range conns {
		said, err := io.ReadAll(conn)
		if err != nil || !bytes.Contains(said, []byte("timeout")) && !bytes.Contains(said, []byte("busy")) {
			t.Errorf("it was told %q, %v", said, err)
		}
	}
}

func TestOneClientTooManyWaitsItsTurn(t *testing.T) {
	client, _ := serve(t, untorntest.Open(t))
	var seated *call
	for range maxClients {
		seated = sendRaw(t, client, nil)
	}
	if _, err := tryConnect(t.Context(), client.socket); !errors.Is(err, errBusy) {
		t.Errorf("got %v, want %v", err, errBusy)
	}
	time.AfterFunc(50*time.Millisecond, seated.close)
	_, err := client.Info(t.Context(), 1)
	must(t, err)
}

func TestProgressThatNobodyReadsHoldsUpNoWork(t *testing.T) {
	near, far := net.Pipe() // It has no buffer.
	worked, ended := make(chan struct{}), make(chan error)
	go func() {
		ended <- newSession(near, Local{}).withProgress(func(report func(done, total int64)) error {
			for i := range int64(1000) {
				report(i, 1000)
				runtime.Gosched()
			}
			close(worked)
			return io.ErrNoProgress
		})
	}()
	<-worked
	must(t, far.Close())
	if err := <-ended; !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %v, want the error of the work", err)
	}
}

// A writerFunc lets a test act in the middle of a backup.
type writerFunc func()

func (w writerFunc) Write(p []byte) (int, error) {
	w()
	return len(p), nil
}

func TestABackupFailsIfEitherEndStops(t *testing.T) {
	e := bulky(t)
	client, stop := serve(t, e)
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := client.Backup(ctx, writerFunc(cancel), untorn.BackupOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("after Ctrl-C: %v", err)
	}
	_, err := client.Backup(t.Context(), writerFunc(stop), untorn.BackupOptions{})
	if err == nil || !strings.Contains(err.Error(), "hung up") || errors.Is(err, syscall.EPIPE) {
		t.Errorf("after the service has ended: %v", err)
	}
	wantSame(t, "snapshots", e.Stats().Snapshots, 0)
}

func TestAClientSendsNothingToAServiceThatItDoesNotKnow(t *testing.T) {
	shorten(t, &requestPatience)
	for says, want := range map[string]string{
		"untorn admin 2 3\n": "speaks version 2 and 3 of the protocol, and this command 1",
		"220 mail ready\r\n": "not untorn's admin socket",
		"":                   "no answer in",
	} {
		socket := testenv.Socket(t)
		listener, err := net.Listen("unix", socket)
		must(t, err)
		defer listener.Close()
		heard := make(chan []byte)
		go func() {
			defer close(heard)
			if conn, err := listener.Accept(); err == nil {
				defer conn.Close()
				fmt.Fprint(conn, says)
				got, _ := io.ReadAll(conn)
				heard <- got
			}
		}()
		if says != "" {
			requestPatience = time.Minute
		}
		if _, err := Dial(t.Context(), socket); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", says, err, want)
		}
		requestPatience = 100 * time.Millisecond
		wantSame(t, says, <-heard, nil)
	}
}

// The names and the types here are version 1. Commands that are already installed rely on them.
func TestACommandOfTheFirstReleaseIsStillUnderstood(t *testing.T) {
	type firstReply struct {
		End bool
		Err *struct {
			Text  string
			Kinds []string
		}
		Entry struct {
			Key      []byte
			Size     int64
			IsPrefix bool
		}
		Value []byte
		Usage struct {
			Prefix                     []byte
			Keys, KeyBytes, ValueBytes int64
			IsTotal                    bool
		}
		Info *struct{ Stats struct{ Keys int64 } }
	}
	client, _ := serve(t, untorntest.Open(t))
	ask := func(texts ...string) (r firstReply) {
		must(t, sendRaw(t, client, parts(texts...)).replies.Decode(&r))
		return r
	}
	got := fmt.Sprintln(
		ask(`{"version":1,"op":"put","count":1}`, "a/b", "value").Err,
		string(ask(`{"version":1,"op":"get","key":"YS9i"}`).Value),
		ask(`{"version":1,"op":"get","key":"YQ=="}`).Err.Kinds,
		ask(`{"version":1,"op":"list","count":1,"prefix":"YQ==","after":"Yg==","delimiter":"Lw==","reverse":true}`).Entry,
		string(ask(`{"version":1,"op":"scan"}`).Value),
		ask(`{"version":1,"op":"usage","delimiter":"Lw==","depth":1}`).Usage,
		ask(`{"version":1,"op":"info","count":1}`).Info.Stats,
		string(ask(`{"version":1,"op":"backup"}`).Value[:13]),
		ask(`{"version":1,"op":"delete","count":1}`, "a/b").End,
		ask(`{"version":1,"op":"verify"}`).Err,
	)
	wantSame(t, "answers", got, "<nil> value [not-found] {[97 47] 0 true} value {[97 47] 1 3 5 false} {1} untorn backup true <nil>\n")
}

func FuzzRequest(f *testing.F) {
	f.Add(parts(`{"version":1,"op":"put","count":1}`, "k", "v"))
	f.Add(parts(`{"version":1,"op":"usage","prefix":"aw==","delimiter":"Lw==","depth":-1}`))
	f.Add(parts(`{"version":1,"op":"list","count":3,"after":"aw==","reverse":true}`))
	f.Fuzz(func(t *testing.T, wire []byte) {
		e := untorntest.Open(t)
		must(t, e.Put([]byte("k/k"), nil))
		client, _ := serve(t, e)
		call := sendRaw(t, client, wire)
		_ = call.conn.(*net.UnixConn).CloseWrite()
		_ = ending(call)
		_, err := client.Info(t.Context(), 1)
		must(t, err)
	})
}
