package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
)

// boltWith makes a database with these keys in the bucket "b", which is in "a\n".
func boltWith(t *testing.T, contents map[string]string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "bolt.db")
	db, err := bolt.Open(file, 0o600, &bolt.Options{NoSync: true})
	noErr(t, err)
	noErr(t, errors.Join(db.Update(func(tx *bolt.Tx) error {
		outer, err := tx.CreateBucket([]byte("a\n"))
		noErr(t, err)
		inner, err := outer.CreateBucket([]byte("b"))
		noErr(t, err)
		for key, value := range contents {
			noErr(t, inner.Put([]byte(key), []byte(value)))
		}
		return nil
	}), db.Close()))
	return file
}

func TestImportFromBoltAndLookAtItsNamespaces(t *testing.T) {
	file := boltWith(t, map[string]string{"\x1b[2J\xff": "1", "dir/x": "22", "dir/y": "3"})
	volume := filepath.Join(t.TempDir(), "v")
	wantText(t, cli(t, exitFailed, "import", volume, file).stderr, "--from bbolt")
	wantText(t, cli(t, exitFailed, "import", volume, "--from", file, file).stderr, "use folder or bbolt")
	wantText(t, cli(t, exitYes, "import", volume, "--from", "bbolt", file).stderr, "3 keys in 2 buckets")
	wantText(t, cli(t, exitFailed, "import", volume, "--from", "bbolt", file).stderr, "holds keys")
	wantText(t, cli(t, exitFailed, "import", file, "--from", "bbolt", volume).stderr, "the volume is named first")

	cli(t, exitYes, "put", volume, "\xffplain")
	wantEqual(t, cli(t, exitYes, "list", volume, "--namespaces").stdout, `"a\n"`+"\n")
	wantEqual(t, cli(t, exitYes, "list", volume, "--namespaces", "--namespace", "a\n").stdout, "b\n")
	inB := func(status int, args ...string) outcome {
		t.Helper()
		return cliFed(t, "fed", status, append(args, "--namespace", `"a\n"`, "--namespace", "b", "--key-format", "quoted")...)
	}
	wantEqual(t, inB(exitYes, "list", volume, "--delimiter", "/").stdout, fmt.Sprintf("%q\ndir/\n", "\x1b[2J\xff"))
	wantEqual(t, inB(exitYes, "list", volume, "--json", "--limit", "1").stdout, `{"key_base64":"G1sySv8=","size":1,"is_prefix":false}`+"\n")
	wantEqual(t, inB(exitYes, "list", volume, "--prefix", "dir", "--after", "dir/x").stdout, "dir/y\n")
	wantEqual(t, inB(exitYes, "get", volume, "dir/x").stdout, "22")
	wantText(t, inB(exitNo, "get", volume, "gone").stderr, "not found: gone")
	inB(exitYes, "put", volume, "new")
	inB(exitYes, "delete", volume, "--prefix", "dir/")
	inB(exitYes, "delete", volume, `"\x1b[2J\xff"`)
	inB(exitFailed, "delete", volume, "--prefix", "")
	wantEqual(t, inB(exitYes, "list", volume).stdout, "new\n")
	value, err := openVolume(t, volume).Namespace("a\n").Namespace("b").Get([]byte("new"))
	noErr(t, err)
	wantEqual(t, string(value), "fed")
}
