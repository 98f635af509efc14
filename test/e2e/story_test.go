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

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/test/fleet"
)

var (
	// patience only bounds a failure. No test depends on how long anything takes.
	patience     = 90 * time.Second
	pollInterval = 150 * time.Millisecond
)

// story is one test's view of the fleet, from a namespace of its own.
type story struct {
	*testing.T
	ctx   context.Context
	fleet *fleet.Fleet
	hub   client.WithWatch
	ns    string
}

var stories atomic.Int32

// begin starts a test on the shared fleet. The namespace exists only at the hub.
func begin(t *testing.T) *story {
	t.Helper()
	return beginOn(t, shared)
}

func beginOn(t *testing.T, f *fleet.Fleet) *story {
	t.Helper()
	// Clean-ups need a context that outlives the test's.
	s := &story{T: t, ctx: context.WithoutCancel(t.Context()), fleet: f, hub: f.Hub.Client, ns: fmt.Sprintf("t%d", stories.Add(1))}
	s.must(s.hub.Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}))
	t.Cleanup(func() {
		if t.Failed() {
			out, _ := f.Kubectl(s.ctx, "", "flotilla", "status", "-n", s.ns)
			t.Logf("namespace %s at the end:\n%s", s.ns, out)
		}
		for _, kind := range kinds.All() {
			s.must(s.hub.DeleteAllOf(s.ctx, kind.New(), client.InNamespace(s.ns)))
		}
		s.must(s.hub.DeleteAllOf(s.ctx, &v1alpha1.ResourceBundleState{}, client.InNamespace(s.ns)))
	})
	return s
}

func (s *story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// eventually waits until check returns nil.
func (s *story) eventually(what string, check func() error) {
	s.Helper()
	var last error
	err := wait.PollUntilContextTimeout(s.ctx, pollInterval, patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		s.Fatalf("waiting until %s: %v", what, last)
	}
}

// equal is nil if got equals want. An empty map or slice equals none.
func equal[T any](got, want T) error {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		return fmt.Errorf("(-want +got)\n%s", diff)
	}
	return nil
}

// contains is nil if text has every part.
func contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%s", part, text)
		}
	}
	return nil
}

// kubectl runs in the story's namespace, at the hub unless args name another --context.
func (s *story) kubectl(args ...string) string {
	s.Helper()
	out, err := s.fleet.Kubectl(s.ctx, "", append(args, "--namespace", s.ns)...)
	s.must(err)
	return out
}

func (s *story) spoke(name string) client.WithWatch { return s.fleet.Spoke(name).Client }

func (s *story) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.ns, Name: name}
}

// apply applies YAML documents at the hub. One without an apiVersion is Flotilla's.
func (s *story) apply(manifests string) {
	s.Helper()
	s.must(s.tryApply(s.hub, manifests))
}

// applyOn applies them on a spoke, as its owner might.
func (s *story) applyOn(spoke, manifests string) {
	s.Helper()
	s.must(s.tryApply(s.spoke(spoke), manifests))
}

func (s *story) tryApply(c client.Client, manifests string) error {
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
		obj.SetNamespace(s.ns)
		if err := c.Apply(s.ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner("test"), client.ForceOwnership); err != nil {
			return err
		}
	}
}

// patch sends a merge patch, written as YAML.
func (s *story) patch(c client.Client, obj client.Object, patch string) {
	s.Helper()
	body, err := yaml.ToJSON([]byte("---\n" + patch))
	s.must(err)
	s.must(c.Patch(s.ctx, obj, client.RawPatch(types.MergePatchType, body)))
}

// openNamespace creates the story's namespace on spokes as their owners would, open to Flotilla.
func (s *story) openNamespace(spokes ...string) {
	s.Helper()
	for _, spoke := range spokes {
		s.applyOn(spoke, fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {flotilla.dev/allow: "true"}}}`, s.ns))
		s.eventually("pods can be created", func() error { return s.spoke(spoke).Get(s.ctx, s.key("default"), &corev1.ServiceAccount{}) })
	}
}

// get reads an object of the story's namespace.
func get[T any, P interface {
	*T
	client.Object
}](s *story, c client.Client, name string) P {
	s.Helper()
	obj := P(new(T))
	s.must(c.Get(s.ctx, s.key(name), obj))
	return obj
}

// absent is nil if there is no such object.
func (s *story) absent(c client.Client, name string, obj client.Object) error {
	err := c.Get(s.ctx, s.key(name), obj)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return errors.Join(err, fmt.Errorf("%T %s is still there", obj, name))
}
