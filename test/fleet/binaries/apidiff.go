package binaries

import (
	"context"
	"fmt"
	"path/filepath"
)

// BuildAPIDiff brings the program of tools/apidiff up to date, and returns its path.
func BuildAPIDiff(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	root, err := Root()
	if err != nil {
		return "", err
	}
	program := filepath.Join(cacheDir(root), "bin", "apidiff")
	unlock, err := lock(ctx, program+".lock", NewReporter(nil))
	if err != nil {
		return "", err
	}
	defer unlock()
	if err := goBuild(ctx, filepath.Join(root, "tools", "apidiff"), "-o", program, "."); err != nil {
		return "", fmt.Errorf("building tools/apidiff: %w", err)
	}
	listSources(root)
	return program, nil
}
