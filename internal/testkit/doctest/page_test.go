package doctest

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// root is the top folder of the repository.
const root = "../../.."

// A page is one Markdown file.
type page struct {
	path     string
	examples []example
	// links has the destinations of the page's links and images, and anchors the IDs of its headings.
	links, anchors []string
}

// An example is a block of Go code, and the number of its first line in the page.
type example struct {
	code string
	line int
}

var markdown = goldmark.New(goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID()))

func parsePage(t *testing.T, path string, source []byte) page {
	p := page{path: path}
	must(t, ast.Walk(markdown.Parser().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			if lines := node.Lines(); string(node.Language(source)) == "go" && lines.Len() > 0 {
				line := 1 + bytes.Count(source[:lines.At(0).Start], []byte("\n"))
				p.examples = append(p.examples, example{string(lines.Value(source)), line})
			}
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.Heading:
			id, _ := node.AttributeString("id")
			p.anchors = append(p.anchors, string(id.([]byte)))
		}
		return ast.WalkContinue, nil
	}))
	return p
}

// manual returns the pages in the top folder and in docs.
func manual(t *testing.T) (pages []page) {
	for _, folder := range []string{".", "docs"} {
		paths, err := filepath.Glob(filepath.Join(root, folder, "*.md"))
		must(t, err)
		if len(paths) == 0 {
			t.Fatalf("there are no pages in %s", folder)
		}
		for _, path := range paths {
			source, err := os.ReadFile(path)
			must(t, err)
			pages = append(pages, parsePage(t, path, source))
		}
	}
	return pages
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
