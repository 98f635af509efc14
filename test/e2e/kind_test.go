package e2e

import (
	"flag"
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// journeys are the tests that run on kind as well, beside those named TestOnKind. They use no Program,
// Audit, Gate or kubelet call, and name only the images below.
var journeys = []func(*testing.T){
	TestEachKindFromApplyToDelete,
	TestDescribeSaysWhyOnEachCluster,
	TestStatefulSetRefusalsReachTheHub,
	TestRemovalWaitsOnlyForLiveClusters,
	TestAStageWaitsForApprovalOfThisRevision,
	TestADrainWithNowhereToGoRemovesNothing,
}

const (
	// These have tags, since a kubelet pulls an image without one even if it has it, unless it is a Runner's.
	firstImage, secondImage = "app:1", "app:2"
	// missingImage fails to pull at once, without leaving the node.
	missingImage = "localhost:1/missing:1"
)

// kindOptions also narrows the run to the tests that work on kind, unless the user has chosen some.
func kindOptions() (*fleet.KindOptions, error) {
	// Real pods are slow to start, and eager polling takes the CPU from them.
	waitTimeout, pollInterval = 4*time.Minute, 500*time.Millisecond
	options := &fleet.KindOptions{}
	for _, image := range []string{firstImage, secondImage, "v1:latest"} {
		options.Aliases = append(options.Aliases, "docker.io/library/"+image)
	}
	flag.Parse()
	filter := flag.Lookup("test.run").Value
	if filter.String() != "" {
		return options, nil
	}
	names := []string{"TestOnKind.*"}
	for _, journey := range journeys {
		name := runtime.FuncForPC(reflect.ValueOf(journey).Pointer()).Name()
		names = append(names, strings.TrimPrefix(path.Ext(name), "."))
	}
	return options, filter.Set("^(" + strings.Join(names, "|") + ")$")
}

// newKindEnv starts a test that needs real kubelets.
func newKindEnv(t *testing.T) *testEnv {
	t.Helper()
	if shared.Hub.Node == nil {
		t.Skip("it needs real pods: make e2e")
	}
	return newEnv(t)
}

// exec runs a command in the workload's first pod on a spoke.
func (w workload) exec(spoke string, command ...string) (string, error) {
	w.env.Helper()
	args := []string{"exec", "--context", spoke, "--namespace", w.env.ns, w.pods(spoke)[0].Name, "--"}
	return w.env.fleet.Kubectl(w.env.ctx, "", append(args, command...)...)
}
