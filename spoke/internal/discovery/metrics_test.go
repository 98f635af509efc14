package discovery_test

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/spoketest"
)

func TestUsageFollowsTheRightToListMetrics(t *testing.T) {
	e := spoketest.Start(t, clock.RealClock{})
	var role rbacv1.ClusterRole
	e.Must(e.Admin.Get(t.Context(), client.ObjectKey{Name: names.Agent}, &role))
	shipped := slices.Clone(role.Rules)
	role.Rules = slices.DeleteFunc(role.Rules, func(r rbacv1.PolicyRule) bool { return slices.Contains(r.APIGroups, discovery.MetricsGroup) })
	e.Must(e.Admin.Update(t.Context(), &role))
	e.StartManager()
	spoke := e.Connect("eu-1")
	supports := func(apis *discovery.APIs) bool {
		supported, err := apis.SupportsUsage(t.Context())
		e.Must(err)
		return supported
	}
	e.Eventually("a spoke without the right lacks the feature", func() bool {
		apis, err := discovery.Discover(t.Context(), spoke.Connection)
		e.Must(err)
		return !supports(apis)
	})

	role.Rules = shipped
	e.Must(e.Admin.Update(t.Context(), &role))
	e.Eventually("the shipped role gives it", func() bool { return supports(spoke.APIs) })

	old, err := discovery.Discover(t.Context(), spoke.Connection)
	e.Must(err)
	if old.Protocol = 1; supports(old) {
		t.Error("a spoke with release 1's CRD has the feature")
	}
}
