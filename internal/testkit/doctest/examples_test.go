package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A checker type-checks examples against the compiled packages.
type checker struct {
	files    *token.FileSet
	importer types.Importer
	scope    *ast.File
	// header is the package clause and the imports of the scope, which each example gets too.
	header string
}

func newChecker(t *testing.T) *checker {
	c := &checker{files: token.NewFileSet(), header: "package manual\n"}
	var err error
	c.scope, err = parser.ParseFile(c.files, "testdata/scope.go", nil, 0)
	must(t, err)

	modules := map[string][]string{} // the packages to build in each module's folder
	for _, spec := range c.scope.Imports {
		name, path := "", strings.Trim(spec.Path.Value, `"`)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		c.header += fmt.Sprintf("import %s %q\n", name, path)
		folder := root
		if path == "github.com/untorn-kv/untorn/s3" {
			folder = filepath.Join(root, "s3")
		}
		modules[folder] = append(modules[folder], path)
	}

	compiled := map[string]string{}
	for folder, paths := range modules {
		list := exec.Command("go", append([]string{"list", "-C", folder, "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)
		list.Stderr = t.Output()
		out, err := list.Output()
		must(t, err)
		for line := range strings.Lines(string(out)) {
			path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
			compiled[path] = file
		}
	}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		if compiled[path] == "" {
			return nil, errors.New("add the import to testdata/scope.go")
		}
		return os.Open(compiled[path])
	})
	return c
}

// source returns the example as a Go file, whose errors have the page's name and line numbers.
func (c *checker) source(p page, e example) string {
	code := fmt.Sprintf("//line %s:%d\n%s", p.path, e.line, e.code)
	for line := range strings.Lines(e.code) {
		switch first, _, _ := strings.Cut(line, " "); first {
		case "//":
			continue
		case "package":
			return code
		case "func", "type":
			return c.header + code
		}
		break
	}
	return c.header + "func _() error {\n" + code + "return nil\n}\n"
}

func (c *checker) check(p page, e example) error {
	file, err := parser.ParseFile(c.files, "example.go", c.source(p, e), 0)
	if err != nil {
		return err
	}
	files := []*ast.File{file}
	if file.Name.Name == c.scope.Name.Name {
		files = append(files, c.scope)
		own, err := parser.ParseFile(c.files, "testdata/"+strings.TrimSuffix(filepath.Base(p.path), ".md")+".go", nil, 0)
		if err == nil {
			files = append(files, own)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	var found []error
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if !strings.Contains(err.Error(), "and not used") {
			found = append(found, err)
		}
	}}
	_, _ = config.Check(file.Name.Name, c.files, files, nil) // its error is in found, unless it is about an unused name
	return errors.Join(found...)
}

func TestExamplesCompile(t *testing.T) {
	c := newChecker(t)
	checked := 0
	for _, p := range manual(t) {
		for _, e := range p.examples {
			checked++
			if err := c.check(p, e); err != nil {
				t.Errorf("an example does not compile; doc.go says what it may use:\n%v", err)
			}
		}
	}
	t.Logf("checked %d examples", checked)

	for code, want := range map[string]string{
		"return db.Put(key)":                      "not enough arguments",
		"db.Bucket(key)":                          "has no field or method",
		"func f() { s3.Missing() }":               "undefined: s3.Missing",
		"package main\nfunc main() { db.Sync() }": "undefined: db",
		"if {": "missing condition",
	} {
		p := parsePage(t, "wrong.md", []byte("```go\n"+code+"\n```\n"))
		if err := c.check(p, p.examples[0]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the wrong example %q gave %v, want %q", code, err, want)
		}
	}
}
