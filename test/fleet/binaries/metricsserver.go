package binaries

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
)

// EnsureMetricsServer builds the program of tools/metrics-server unless it is cached, and returns its path.
func EnsureMetricsServer(ctx context.Context, progress io.Writer) (string, error) {
	const name = "metrics-server"
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir, err := pinnedDir(root, name)
	if err != nil {
		return "", err
	}
	report := NewReporter(progress)
	return filepath.Join(dir, name), installOnce(ctx, dir, report, func(staging string) error {
		defer report.Step("Building metrics-server (once; a few minutes)")()
		if err := goBuild(ctx, filepath.Join(root, "tools", name), "-o", staging+"/", "tool"); err != nil {
			return fmt.Errorf("building metrics-server: %w", err)
		}
		return nil
	})
}
