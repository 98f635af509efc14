package manual

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors names a page's headings as GitHub does.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		base := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := base
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", base, n)
		}
		anchors[anchor] = true
	}
	return anchors
}

func TestEveryRelativeLinkResolves(t *testing.T) {
	all := pages(t)
	anchors := map[string]map[string]bool{}
	for _, p := range all {
		anchors[p.path] = p.anchors()
	}
	for _, p := range all {
		for _, match := range link.FindAllStringSubmatch(p.prose, -1) {
			to, err := url.Parse(match[1])
			must(t, err)
			if to.IsAbs() {
				continue
			}
			path := p.path
			if to.Path != "" {
				path = filepath.Join(filepath.Dir(p.path), to.Path)
			}
			if _, err := os.Stat(filepath.Join(checkout, path)); err != nil || !filepath.IsLocal(path) {
				t.Errorf("%s links to %s, and the checkout has no %s", p.path, to, path)
			} else if to.Fragment != "" && !anchors[path][to.Fragment] {
				t.Errorf("%s links to %s, and %s has no such heading", p.path, to, path)
			}
		}
	}
}
