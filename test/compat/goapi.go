package compat

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// CompareGo lists the incompatible changes between the importable packages of the modules in two folders.
// apidiff is the program from binaries.BuildAPIDiff.
func CompareGo(ctx context.Context, apidiff, before, after string) ([]string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, apidiff, before, after)
	// As in the Makefile, so that the packages are in the build cache already.
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off"), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, strings.TrimSpace(stderr.String()))
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' }), nil
}
