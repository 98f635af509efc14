package cache

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestAPodFindsEveryBundleThatSelectsIt(t *testing.T) {
	exists := []metav1.LabelSelectorRequirement{{Key: "tier", Operator: metav1.LabelSelectorOpExists}}
	store := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, appliedBundleIndexes)
	for name, selector := range map[string]*metav1.LabelSelector{
		"all": {}, "none": nil, "tiered": {MatchExpressions: exists},
		"web": {MatchLabels: map[string]string{"app": "web"}}, "web-front": {MatchLabels: map[string]string{"app": "web", "tier": "front"}},
		"empty-value": {MatchLabels: map[string]string{"app": ""}},
	} {
		applied := &v1alpha1.AppliedBundle{ObjectMeta: metav1.ObjectMeta{Name: name}}
		applied.Spec.Workload, applied.Spec.Observe.Selector = v1alpha1.WorkloadReference{Kind: "ResourceBundleState", Namespace: "team", Name: name}, selector
		if err := store.Add(applied); err != nil {
			t.Fatal(err)
		}
	}
	for _, tc := range []struct {
		namespace string
		labels    map[string]string
		want      []string
	}{
		{"team", nil, []string{"all"}},
		{"team", map[string]string{"app": ""}, []string{"all", "empty-value"}},
		{"team", map[string]string{"app": "web", "tier": "back"}, []string{"all", "tiered", "web"}},
		{"team", map[string]string{"app": "web", "tier": "front"}, []string{"all", "tiered", "web", "web-front"}},
		{"other", map[string]string{"app": "web"}, nil},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: tc.namespace, Name: "p", Labels: tc.labels}}
		got := NewFinder(&Cache{appliedBundles: store}).BundlesObserving(t.Context(), pod)
		if slices.Sort(got); !slices.Equal(got, tc.want) {
			t.Errorf("%s in %s: got %v, want %v", tc.labels, tc.namespace, got, tc.want)
		}
	}
}
