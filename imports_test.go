package untorn_test

import (
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/untorn-kv/untorn"

// knowsOf has the parts of the engine, and the parts that each may import. It is the
// diagram in docs/architecture.md.
var knowsOf = map[string]string{
	"internal/engine/changes":    "store view state",
	"internal/engine/expire":     "txn store state health",
	"internal/engine/txn":        "commit store view state space health",
	"internal/engine/resize":     "mover checkpoint commit store state space volume health",
	"internal/engine/scrub":      "expire mover checkpoint commit store volume health",
	"internal/engine/discard":    "space volume health",
	"internal/engine/check":      "changes store view state volume health",
	"internal/engine/mover":      "commit store view state space health",
	"internal/engine/checkpoint": "commit store view state space volume health",
	"internal/engine/commit":     "store view state space health",
	"internal/engine/store":      "view memtable state space health",
	"internal/engine/view":       "memtable state space health",
	"internal/engine/memtable":   "",
	"internal/engine/state":      "space health",
	"internal/engine/space":      "health",
	"internal/disk/volume":       "health",
	"internal/base/health":       "",
}

// buildingBlocks lie below the parts, and may import none of them.
var buildingBlocks = []string{"blockdev", "contract", "datazone", "fallback", "index", "index/core", "index/tiers", "index/tree", "journal", "nvmeid", "internal/disk/superblock"}

// importsOf returns the module's packages that a folder's files import on any system, tests apart.
func importsOf(t *testing.T, dir string) (imports []string) {
	files, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			quoted, _ := strconv.Unquote(spec.Path.Value)
			if rest, ours := strings.CutPrefix(quoted, module); ours {
				imports = append(imports, strings.TrimPrefix(rest, "/"))
			}
		}
	}
	slices.Sort(imports)
	return slices.Compact(imports)
}

// mayImport takes paths within the module, where the root package is "".
func mayImport(from, to string) bool {
	_, toPart := knowsOf[to]
	_, fromPart := knowsOf[from]
	switch {
	case strings.HasPrefix(from, "internal/testkit/"):
		return true
	case strings.HasPrefix(to, "internal/testkit/"):
		return false
	case strings.HasPrefix(to, "index/"): // All others use the index through its facade.
		return from == "index" || strings.HasPrefix(from, "index/")
	case toPart && fromPart:
		return slices.Contains(strings.Fields(knowsOf[from]), path.Base(to))
	case toPart:
		return !slices.Contains(buildingBlocks, from)
	}
	return true
}

// The compiler sees to the rest: the root package imports every part, so none can import it.
func TestImportsPointDownward(t *testing.T) {
	edges := 0
	err := filepath.WalkDir(".", func(dir string, entry os.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir():
			return err
		case dir == "bench" || dir != "." && strings.HasPrefix(entry.Name(), "."):
			return filepath.SkipDir // The benchmarks are a module of their own.
		}
		from := strings.TrimPrefix(filepath.ToSlash(dir), ".")
		for _, to := range importsOf(t, dir) {
			edges++
			if !mayImport(from, to) {
				t.Errorf("%s must not import %s", dir, to)
			}
		}
		return nil
	})
	if err != nil || edges < len(knowsOf) {
		t.Errorf("%d imports were found: %v", edges, err)
	}
}
