// Package manual checks README.md, docs/ and examples/. The README's commands run in test/e2e, which has a fleet.
package manual

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const checkout = "../.."

// page is a Markdown file, split into its fenced blocks and the rest.
type page struct {
	// path is relative to the checkout.
	path   string
	prose  string
	blocks []block
}

type block struct {
	language, text string
	line           int
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filesIn lists the files under a folder of the checkout that have one of those extensions.
func filesIn(t *testing.T, folder string, extensions ...string) []string {
	t.Helper()
	var paths []string
	must(t, filepath.WalkDir(filepath.Join(checkout, folder), func(path string, _ os.DirEntry, err error) error {
		for _, extension := range extensions {
			if filepath.Ext(path) == extension {
				paths = append(paths, strings.TrimPrefix(path, checkout+"/"))
			}
		}
		return err
	}))
	if len(paths) == 0 {
		t.Fatalf("found no %s in %s", extensions, folder)
	}
	return paths
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(checkout, path))
	must(t, err)
	return string(data)
}

func pages(t *testing.T) []page {
	t.Helper()
	var all []page
	for _, path := range append(filesIn(t, "docs", ".md"), "README.md") {
		all = append(all, parsePage(path, read(t, path)))
	}
	return all
}

func parsePage(path, text string) page {
	p, inBlock := page{path: path}, false
	var prose strings.Builder
	for i, line := range strings.SplitAfter(text, "\n") {
		switch language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```"); {
		case isFence:
			if inBlock = !inBlock; inBlock {
				p.blocks = append(p.blocks, block{language: language, line: i + 1})
			}
		case inBlock:
			p.blocks[len(p.blocks)-1].text += line
		default:
			prose.WriteString(line)
		}
	}
	p.prose = prose.String()
	return p
}
