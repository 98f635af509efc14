package engine

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
)

func TestPlacementClusters(t *testing.T) {
	type pages = []clusterv1beta1.PlacementDecision
	selecting := func(count int32) *clusterv1beta1.Placement {
		return &clusterv1beta1.Placement{Status: clusterv1beta1.PlacementStatus{NumberOfSelectedClusters: count}}
	}
	deleting := selecting(1)
	deleting.DeletionTimestamp = new(metav1.Now())
	external := selecting(0)
	external.Annotations = map[string]string{clusterv1beta1.PlacementDisableAnnotation: "true"}
	byHand := func(clusters ...string) (page clusterv1beta1.PlacementDecision) {
		for _, cluster := range clusters {
			page.Status.Decisions = append(page.Status.Decisions, clusterv1beta1.ClusterDecision{ClusterName: cluster})
		}
		return page
	}
	owned := func(clusters ...string) clusterv1beta1.PlacementDecision {
		page := byHand(clusters...)
		page.OwnerReferences = []metav1.OwnerReference{{Kind: "Placement", Name: "gpus"}}
		return page
	}
	for name, c := range map[string]struct {
		placement     *clusterv1beta1.Placement
		pages         pages
		clusters, why string
	}{
		"every page counts":              {selecting(3), pages{owned("a", "b"), owned("c")}, "a b c", ""},
		"a decision with no Placement":   {nil, pages{byHand("a")}, "a", ""},
		"no page":                        {selecting(1), nil, "", "has no PlacementDecision"},
		"an empty page":                  {selecting(0), pages{owned()}, "", "selects no cluster"},
		"a missing page":                 {selecting(3), pages{owned("a", "b")}, "", "list only 2"},
		"new, with its first page":       {selecting(0), pages{owned("a", "b"), owned()}, "", "is still being written"},
		"growing, before its count":      {selecting(1), pages{owned("a"), owned("b")}, "", "is still being written"},
		"a page by hand beside OCM's":    {selecting(1), pages{owned("a"), byHand("b")}, "a b", ""},
		"another scheduler's":            {external, pages{owned("a")}, "a", ""},
		"being deleted":                  {deleting, pages{owned("a")}, "", "has been deleted"},
		"deleted, with a page left":      {nil, pages{owned("a")}, "", "has been deleted"},
		"deleted, beside a page by hand": {nil, pages{byHand("a"), owned("b")}, "", "has been deleted"},
		"deleted, with no page left":     {nil, nil, "", "has no PlacementDecision"},
	} {
		clusters, err := PlacementClusters("team", "gpus", c.placement, c.pages)
		if got := strings.Join(sets.List(clusters), " "); got != c.clusters {
			t.Errorf("%s: clusters %q, want %q", name, got, c.clusters)
		}
		missing, unusable := errors.AsType[*revision.MissingError](err)
		if unusable != (c.why != "") || unusable && !strings.Contains(missing.Why, c.why) {
			t.Errorf("%s: error %v, want %q", name, err, c.why)
		}
	}
}
