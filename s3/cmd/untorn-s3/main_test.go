package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/signer"
)

// start runs the command on a free port of loopback, until stop is called.
func start(t *testing.T, volume string) (url string, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	output, stdout := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := run(ctx, []string{volume, "--listen", "127.0.0.1:0"}, nil, stdout)
		stdout.CloseWithError(err)
		ended <- err
	}()
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(line), func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}
}

// send signs a request with the credentials in a file, as a client that is given the file does. With no file it signs nothing.
func send(t *testing.T, file, method, url, body string) (int, string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	if file != "" {
		pair, err := credentials.NewFileAWSCredentials(file, "default").GetWithContext(nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
		request = signer.SignV4(*request, pair.AccessKeyID, pair.SecretAccessKey, "", "us-east-1")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(reply)
}

func setCredentials(t *testing.T, access, secret string) {
	t.Setenv(accessKeyVariable, access)
	t.Setenv(secretKeyVariable, secret)
}

func TestOneCommandCreatesGrowsAndKeepsAVolume(t *testing.T) {
	setCredentials(t, "", "")
	volume, large := filepath.Join(t.TempDir(), "s3.untorn"), strings.Repeat("x", 20<<20)
	url, stop := start(t, volume)
	send(t, volume+".credentials", "PUT", url+"/bucket", "")
	send(t, volume+".credentials", "PUT", url+"/bucket/a", large)
	stop()

	url, stop = start(t, volume)
	if status, body := send(t, volume+".credentials", "GET", url+"/bucket/a", ""); body != large {
		t.Errorf("got %d, %.200s", status, body)
	}
	stop()

	setCredentials(t, "tester", "not a secret")
	url, stop = start(t, volume)
	defer stop()
	if status, _ := send(t, volume+".credentials", "GET", url+"/bucket/a", ""); status != http.StatusForbidden {
		t.Errorf("with credentials set, a request with those of the file gets %d", status)
	}
}

func TestFirstStartMakesPrivateCredentialsAndServesNobodyElse(t *testing.T) {
	setCredentials(t, "", "")
	volume := filepath.Join(t.TempDir(), "s3.untorn")
	file := volume + ".credentials"
	url, stop := start(t, volume)
	if status, _ := send(t, "", "GET", url, ""); status != http.StatusForbidden {
		t.Errorf("an unsigned request from this machine gets %d", status)
	}
	stop()
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the file of credentials is %v: %v", info, err)
	}

	if err := os.WriteFile(file, []byte("\ufeff[default]\r\naws_access_key_id=tester \r\naws_secret_access_key = a#b;c"), 0o600); err != nil {
		t.Fatal(err)
	}
	if access, secret, err := credentialsOf(volume, ""); access != "tester" || secret != "a#b;c" {
		t.Errorf("a file saved on Windows gives %q and %q: %v", access, secret, err)
	}
	if err := os.Chmod(file, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, _, err := credentialsOf(volume, ""); err == nil || !strings.Contains(err.Error(), "chmod") {
		t.Errorf("a file that everyone can read gives %v", err)
	}
}

// It calls only parse, so a check that failed would open no socket.
func TestMistakesAreRefusedBeforeAnythingIsOpened(t *testing.T) {
	for _, c := range []struct{ args, access, secret, want string }{
		{"v --listen :9000", "tester", "", "both"},
		{"v", "a b", "secret", "access key"},
		{"v --listen 9000", "", "", "such as"},
		{"v --max-size much", "", "", "such as"},
		{"v --cache-size much", "", "", "such as"},
		{"v --assume luck", "", "", "cache,atomic"},
		{"v --upload-idle -1s", "", "", "negative"},
		{"v --tls-cert " + os.DevNull, "", "", "--tls-key"},
		{"", "", "", "one volume"},
	} {
		setCredentials(t, c.access, c.secret)
		if _, err := parse(strings.Fields(c.args), io.Discard); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.args, err, c.want)
		}
	}
	setCredentials(t, "", "")
	if s, err := parse([]string{"v"}, io.Discard); err != nil || !s.address.IP.IsLoopback() {
		t.Errorf("the default address is %v: %v", s.address, err)
	}
	setCredentials(t, "tester", "not a secret")
	if _, err := parse([]string{"v", "--listen", ":9000"}, io.Discard); err != nil {
		t.Error(err)
	}
}
