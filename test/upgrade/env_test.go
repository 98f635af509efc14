package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const (
	// waitTimeout only bounds a failure. Nothing depends on how long a step takes.
	waitTimeout  = 90 * time.Second
	pollInterval = 200 * time.Millisecond
)

// testEnv is a fleet that started on an earlier release. Its T is that of the running step.
type testEnv struct {
	check.T
	ctx     context.Context
	release binaries.Release
	fleet   *fleet.Fleet
	hub     client.Client
	// frozen holds a snapshot of each namespace in which nothing should change.
	frozen map[string]snapshot
}

func startFleet(t *testing.T, release binaries.Release) *testEnv {
	t.Helper()
	e := &testEnv{T: check.T{T: t, PollInterval: pollInterval, Timeout: waitTimeout}, ctx: t.Context(), release: release, frozen: map[string]snapshot{}}
	dir, err := os.MkdirTemp("", "flotilla-upgrade-") //nolint:usetesting // The logs outlive a failure.
	e.Must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The fleet's logs are in %s/logs", dir)
		} else {
			_ = os.RemoveAll(dir)
		}
	})
	e.fleet, err = fleet.Start(e.ctx, fleet.Options{Dir: dir, Release: &release, Spokes: []fleet.SpokeSpec{
		{Name: eu1, Labels: map[string]string{"region": "eu"}}, {Name: eu2, Labels: map[string]string{"region": "eu"}, Unjoined: true}, {Name: edge, Unjoined: true},
	}})
	e.Must(err)
	t.Cleanup(func() {
		if err := e.fleet.Stop(); err != nil {
			t.Error(err)
		}
	})
	e.hub = e.fleet.Hub.Client

	// Substrate comes first, so that Flotilla knows of it from the start.
	e.runSubstrate(eu2)
	e.runSubstrate(edge)
	e.oldPlugin("join", edge, "--push", "--spoke-context", edge, "--privileged-namespaces", "*", "--heartbeat-seconds", fmt.Sprint(fleet.HeartbeatSeconds))
	e.Must(e.fleet.Spoke(eu2).JoinWithRelease(e.ctx))
	for _, spoke := range e.fleet.SpokeNames() {
		e.awaitAgentVersion(spoke, release.Name)
	}
	return e
}

// step runs a subtest. Each builds on the last, so a failure ends the test.
func (e *testEnv) step(name string, run func()) {
	parent := e.T.T
	passed := parent.Run(name, func(t *testing.T) {
		e.T.T = t
		run()
		e.Must(e.fleet.Err())
	})
	if e.T.T = parent; !passed {
		out, err := e.fleet.Kubectl(e.ctx, "", "flotilla", "status", "--all-namespaces")
		parent.Fatalf("The fleet at the end:\n%s%v", out, err)
	}
}

// oldPlugin runs the release's "kubectl flotilla".
func (e *testEnv) oldPlugin(args ...string) string {
	e.Helper()
	out, err := e.fleet.ReleaseKubectl(e.ctx, "", append([]string{"flotilla"}, args...)...)
	e.Must(err)
	return out
}

// newPlugin runs the checkout's.
func (e *testEnv) newPlugin(args ...string) string {
	e.Helper()
	out, err := e.fleet.Kubectl(e.ctx, "", append([]string{"flotilla"}, args...)...)
	e.Must(err)
	return out
}

// apply applies YAML documents. One without an apiVersion is Flotilla's.
func apply(ctx context.Context, c client.Client, namespace, manifests string) error {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		obj := &unstructured.Unstructured{}
		if err := decoder.Decode(&obj.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if obj.GetAPIVersion() == "" {
			obj.SetAPIVersion(v1alpha1.GroupVersion.String())
		}
		obj.SetNamespace(namespace)
		if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("test"), client.ForceOwnership); err != nil {
			return err
		}
	}
}

// applyAtHub creates the namespace too.
func (e *testEnv) applyAtHub(namespace, manifests string) {
	e.Helper()
	e.Must(apply(e.ctx, e.hub, namespace, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n%s", namespace, manifests)))
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

func list(ctx context.Context, c client.Client, kind schema.GroupVersionKind, opts ...client.ListOption) ([]unstructured.Unstructured, error) {
	var all unstructured.UnstructuredList
	all.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := c.List(ctx, &all, opts...)
	return all.Items, err
}

func (e *testEnv) remoteCluster(name string) *v1alpha1.RemoteCluster {
	e.Helper()
	rc := &v1alpha1.RemoteCluster{}
	e.Must(e.hub.Get(e.ctx, client.ObjectKey{Name: name}, rc))
	return rc
}
