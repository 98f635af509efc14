package revision_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

var (
	eu = revision.Target{Cluster: render.Cluster{Name: "eu-1", Domain: "cluster.local"}, Labels: map[string]string{"region": "eu"}}
	us = revision.Target{Cluster: render.Cluster{Name: "us-1", Domain: "cluster.local"}, Labels: map[string]string{"region": "us"}}
)

const inUS = `clusterSelector: {matchLabels: {region: us}}`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func workload(t *testing.T, kind, spec string) *unstructured.Unstructured {
	t.Helper()
	return kindtest.Parse[*unstructured.Unstructured](t,
		`{apiVersion: flotilla.dev/v1alpha1, kind: `+kind+`, metadata: {name: w, namespace: team}, spec: {`+spec+`}}`)
}

// hub holds the objects of one namespace, and the last revision that was built from them.
type hub struct {
	*testing.T
	revision.Objects
	previous *revision.Content
}

func newHub(t *testing.T) *hub {
	return &hub{T: t, Objects: revision.Objects{
		RemoteYtsaurus: map[string]*v1alpha1.RemoteYtsaurus{},
		ConfigMaps:     map[string]*corev1.ConfigMap{},
		Secrets:        map[string]*corev1.Secret{},
	}}
}

func labelled(name, propagate string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: "team", Name: name}
	if propagate != "" {
		meta.Labels = map[string]string{v1alpha1.LabelPropagate: propagate}
	}
	return meta
}

func (h *hub) secret(name, propagate, value string) {
	h.Secrets[name] = &corev1.Secret{ObjectMeta: labelled(name, propagate), Data: map[string][]byte{"key": []byte(value)}}
}

func (h *hub) configMap(name, propagate, value string) {
	h.ConfigMaps[name] = &corev1.ConfigMap{ObjectMeta: labelled(name, propagate), Data: map[string]string{"key": value}}
}

func (h *hub) try(u *unstructured.Unstructured) (*revision.Revision, error) {
	h.Helper()
	kind, _ := kinds.Named(u.GetKind())
	w, err := kind.Decode(u)
	must(h.T, err)
	rev, err := revision.Build(kind, w, &h.Objects, func() (*revision.Content, error) { return h.previous, nil })
	if err == nil {
		h.previous = stored(h.T, rev)
	}
	return rev, err
}

func (h *hub) build(u *unstructured.Unstructured) *revision.Revision {
	h.Helper()
	rev, err := h.try(u)
	must(h.T, err)
	return rev
}

// stored returns rev as a hub finds it after a restart.
func stored(t *testing.T, rev *revision.Revision) *revision.Content {
	t.Helper()
	data, err := rev.MarshalSorted()
	must(t, err)
	content, err := revision.Unmarshal(data)
	must(t, err)
	if content.ID() != rev.ID {
		t.Fatalf("storage turned revision %s into %s", rev.ID, content.ID())
	}
	return content
}

// rendered renders from the stored form, so that every test shows that form to be enough.
func rendered(t *testing.T, rev *revision.Revision, target revision.Target) v1alpha1.Rendered {
	t.Helper()
	out, err := stored(t, rev).Render(target)
	must(t, err)
	return out
}

func pod(t *testing.T, rev *revision.Revision, target revision.Target) corev1.PodSpec {
	t.Helper()
	template, err := revision.Pod(rendered(t, rev, target))
	must(t, err)
	return template.Spec
}

// restarts reports whether going from one revision to the other replaces the target's pods.
func restarts(t *testing.T, from, to *revision.Revision, target revision.Target) bool {
	t.Helper()
	return rendered(t, from, target).Observe.TemplateHash != rendered(t, to, target).Observe.TemplateHash
}

func wantError[E error](t *testing.T, err error, text string) {
	t.Helper()
	if _, ok := errors.AsType[E](err); !ok || !strings.Contains(err.Error(), text) {
		t.Errorf("got %T %v, want a %T with %q", err, err, *new(E), text)
	}
}
