package doctest

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

// leadsSomewhere reports whether a link in the file at from names a file that exists, and a heading that the file has.
// It does not follow links to other sites.
func leadsSomewhere(pages []page, from, link string) bool {
	to, err := url.Parse(link)
	if err != nil {
		return false
	}
	if to.IsAbs() {
		return true
	}
	path := from
	if to.Path != "" {
		path = filepath.Join(filepath.Dir(from), to.Path)
	}
	if to.Fragment == "" {
		_, err := os.Stat(path)
		return err == nil
	}
	return slices.ContainsFunc(pages, func(p page) bool { return p.path == path && slices.Contains(p.anchors, to.Fragment) })
}

var readme = filepath.Join(root, "README.md")

func TestLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	for _, p := range pages {
		for _, link := range p.links {
			if !leadsSomewhere(pages, p.path, link) {
				t.Errorf("%s: the link to %s is broken", p.path, link)
			}
		}
	}
}

func TestPagesThatTheCodeNamesExist(t *testing.T) {
	pages := manual(t)
	reference := regexp.MustCompile(`\bdocs/[\w-]+\.md(#[\w-]+)?`)
	must(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		source, err := os.ReadFile(path)
		for _, link := range reference.FindAllString(string(source), -1) {
			if !leadsSomewhere(pages, readme, link) {
				t.Errorf("%s names %s, which does not exist", path, link)
			}
		}
		return err
	}))
}

func TestReadmeLinksToEveryPage(t *testing.T) {
	pages := manual(t)
	links := pages[slices.IndexFunc(pages, func(p page) bool { return p.path == readme })].links
	for _, p := range pages {
		if p.path != readme && !slices.ContainsFunc(links, func(link string) bool { return filepath.Join(root, link) == p.path }) {
			t.Errorf("the README has no link to %s", p.path)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	p := parsePage(t, readme, []byte("# The kernel's word\n\n[good](#the-kernels-word) [good](LICENSE) [bad](#the-kernel) [bad](missing.md)\n"))
	var got []bool
	for _, link := range p.links {
		got = append(got, leadsSomewhere([]page{p}, p.path, link))
	}
	if want := []bool{true, true, false, false}; !slices.Equal(got, want) {
		t.Errorf("the links %q resolve as %v, want %v", p.links, got, want)
	}
}
