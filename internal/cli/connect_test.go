package cli

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"
)

func TestAnEmptyKubeconfigChoosesNoCluster(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	a := &app{kube: genericclioptions.NewConfigFlags(false)}
	a.kube.KubeConfig = &empty
	if config, err := a.hubConfig(); !errors.Is(err, errNoCluster) {
		t.Errorf("got %v and %v", config, err)
	}
}
