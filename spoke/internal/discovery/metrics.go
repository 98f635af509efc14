package discovery

import (
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
)

// MetricsGroup is the API group that has pods' usage.
const MetricsGroup = "metrics.k8s.io"

// MetricsVersion returns the version in which to read MetricsGroup, or "" if the spoke serves none that the agent knows.
func MetricsVersion(ctx context.Context, conn *connection.Connection) (string, error) {
	served, err := listVersions(ctx, conn, MetricsGroup)
	for _, version := range []string{"v1", "v1beta1"} {
		if slices.Contains(served, version) {
			return version, nil
		}
	}
	return "", client.IgnoreNotFound(err)
}

// SupportsUsage reports whether the spoke has the CRD and the right for usage reports. It asks only the API
// server, never the metrics API. A yes lasts for the connection, and the reports show a right that is lost later.
func (a *APIs) SupportsUsage(ctx context.Context) (bool, error) {
	if a.Protocol < protocol.UsageReports || a.mayListMetrics.Load() {
		return a.mayListMetrics.Load(), nil
	}
	api, err := authorizationclient.NewForConfigAndClient(a.conn.GetConfig(), a.conn.GetHTTPClient())
	if err != nil {
		return false, err
	}
	review, err := api.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Group: MetricsGroup, Resource: "pods"},
	}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsForbidden(err) {
		return false, err
	}
	// Where reviews are forbidden, only a report can tell.
	a.mayListMetrics.Store(err != nil || review.Status.Allowed)
	return a.mayListMetrics.Load(), nil
}
