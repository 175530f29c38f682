package frombolt

import (
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/untorn-kv/untorn/internal/base/progress"
)

func TestMappedFileDoesNotStayResident(t *testing.T) {
	src, err := openSource(database(t, bolt.Options{}, numbered(t, 256, 256<<10)))
	must(t, err)
	defer src.close()
	must(t, src.walk(t.Context(), &progress.Meter{}, func(e entry) error {
		crc32.ChecksumIEEE(e.value)
		return nil
	}))
	_, mapped, _ := strings.Cut(string(contentOf(t, "/proc/self/smaps")), src.file)
	_, mapped, _ = strings.Cut(mapped, "Rss:")
	var kib int
	_, err = fmt.Sscan(mapped, &kib)
	must(t, err)
	if kib > 24<<10 {
		t.Errorf("%d KiB of a file of 64 MiB are resident", kib)
	}
}
