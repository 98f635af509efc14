package deploy

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"
)

// A new CRD that no kustomization lists would be generated, and never installed.
func TestEveryManifestIsListed(t *testing.T) {
	for _, base := range []Base{Hub, Spoke} {
		listed, err := base.Files()
		if err != nil {
			t.Fatal(err)
		}
		err = fs.WalkDir(files, string(base), func(file string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && path.Base(file) != "kustomization.yaml" && !slices.Contains(listed, strings.TrimPrefix(file, string(base)+"/")) {
				t.Errorf("%s/kustomization.yaml doesn't list %s", base, file)
			}
			return err
		})
		if err != nil {
			t.Error(err)
		}
		if _, err := base.Objects(); err != nil {
			t.Error(err)
		}
	}
}
