package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

var (
	// waitTimeout only bounds a failure. No test depends on how long anything takes.
	waitTimeout  = 90 * time.Second
	pollInterval = 150 * time.Millisecond
)

// testEnv is one test's view of the fleet, from a namespace of its own.
type testEnv struct {
	check.T
	ctx   context.Context
	fleet *fleet.Fleet
	hub   client.WithWatch
	ns    string
}

var namespaceCount atomic.Int32

// newEnvOn creates the test's namespace, at the hub only.
func newEnvOn(t *testing.T, f *fleet.Fleet) *testEnv {
	t.Helper()
	// Clean-ups need a context that outlives the test's.
	e := &testEnv{
		T:   check.T{T: t, PollInterval: pollInterval, Timeout: waitTimeout},
		ctx: context.WithoutCancel(t.Context()), fleet: f, hub: f.Hub.Client, ns: fmt.Sprintf("t%d", namespaceCount.Add(1)),
	}
	e.Must(e.hub.Create(e.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}))
	t.Cleanup(func() {
		if t.Failed() {
			out, _ := f.Kubectl(e.ctx, "", "flotilla", "status", "-n", e.ns)
			t.Logf("namespace %s at the end:\n%s", e.ns, out)
		}
		for _, kind := range kinds.All() {
			e.Must(e.hub.DeleteAllOf(e.ctx, kind.New(), client.InNamespace(e.ns)))
		}
		e.Must(e.hub.DeleteAllOf(e.ctx, &v1alpha1.ResourceBundleState{}, client.InNamespace(e.ns)))
	})
	return e
}

// newNamespace gives the test a second namespace on the same fleet.
func (e *testEnv) newNamespace() *testEnv {
	e.Helper()
	return newEnvOn(e.T.T, e.fleet)
}

// kubectl runs in the test's namespace, at the hub unless args name another --context.
func (e *testEnv) kubectl(args ...string) string {
	e.Helper()
	out, err := e.fleet.Kubectl(e.ctx, "", append(args, "--namespace", e.ns)...)
	e.Must(err)
	return out
}

func (e *testEnv) spoke(name string) client.WithWatch { return e.fleet.Spoke(name).Client }

func (e *testEnv) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: e.ns, Name: name}
}

// apply applies YAML documents at the hub. A document without an apiVersion is Flotilla's.
func (e *testEnv) apply(manifests string) {
	e.Helper()
	e.Must(e.tryApply(e.hub, manifests))
}

// applyOn applies YAML documents on a spoke, as its owner might.
func (e *testEnv) applyOn(spoke, manifests string) {
	e.Helper()
	e.Must(e.tryApply(e.spoke(spoke), manifests))
}

func (e *testEnv) tryApply(c client.Client, manifests string) error {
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
		obj.SetNamespace(e.ns)
		if err := c.Apply(e.ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("test"), client.ForceOwnership); err != nil {
			return err
		}
	}
}

// patch sends a merge patch, written as YAML.
func (e *testEnv) patch(c client.Client, obj client.Object, patch string) {
	e.Helper()
	body, err := yaml.ToJSON([]byte("---\n" + patch))
	e.Must(err)
	e.Must(c.Patch(e.ctx, obj, client.RawPatch(types.MergePatchType, body)))
}

// openNamespace creates the test's namespace on spokes as their owners would, open to Flotilla.
func (e *testEnv) openNamespace(spokes ...string) {
	e.Helper()
	for _, spoke := range spokes {
		e.applyOn(spoke, fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {flotilla.dev/allow: "true"}}}`, e.ns))
		e.Eventually("pods can be created", func() error { return e.spoke(spoke).Get(e.ctx, e.key("default"), &corev1.ServiceAccount{}) })
	}
}

// get reads an object of the test's namespace.
func get[T any, P interface {
	*T
	client.Object
}](e *testEnv, c client.Client, name string) P {
	e.Helper()
	obj := P(new(T))
	e.Must(c.Get(e.ctx, e.key(name), obj))
	return obj
}

// absent is nil if there is no such object.
func (e *testEnv) absent(c client.Client, name string, obj client.Object) error {
	err := c.Get(e.ctx, e.key(name), obj)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(err, fmt.Errorf("%T %s is still there", obj, name))
}
