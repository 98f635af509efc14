package view_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func storedRevision(id, image string) appsv1.ControllerRevision {
	return appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(id), Labels: map[string]string{v1alpha1.LabelRevision: id}},
		Data:       runtime.RawExtension{Raw: []byte(`{"format": 1, "workload": {"kind": "Runner"}, "fields": {"image": "` + image + `"}}`)},
	}
}

func TestNewHistory(t *testing.T) {
	w := runner(t, `status:
  revision: bbbb
  rollout: {lastGoodRevision: aaaa}
  clusters: [{name: us-1, replicas: 1, revision: aaaa}, {name: eu-1, replicas: 1, revision: aaaa}, {name: no-replicas, revision: bbbb}]`)
	h, err := view.NewHistory(&w, engine.History{storedRevision("aaaa", "app:1"), storedRevision("bbbb", "app:2")})
	expectError(t, err, "")
	for i := range h.Revisions {
		h.Revisions[i].Content, h.Revisions[i].Rollouts = nil, nil
	}
	expectEqual(t, h.Revisions, []view.Revision{
		{ID: "aaaa", LastGood: true, Clusters: []string{"eu-1", "us-1"}},
		{ID: "bbbb", Current: true, Changes: []string{"image: app:1 → app:2"}},
	})
}

func TestFindRevision(t *testing.T) {
	h := view.History{Revisions: []view.Revision{{ID: "2abcd"}, {ID: "7f9c4"}, {ID: "7f9c5"}}}
	for prefix, want := range map[string]string{"2abcd": "2abcd", "2abc": "2abcd", "2": "", "7f9c": "", "0000": ""} {
		var got string
		if found, err := h.Find(prefix); err == nil {
			got = found.ID
		}
		if got != want {
			t.Errorf("%q finds %q, want %q", prefix, got, want)
		}
	}
}
