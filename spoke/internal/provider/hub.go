package provider

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
)

// Hub is one spoke's connection to the hub, with the state that the controllers share about it. It
// ends when the connection to the Spoke ends.
type Hub struct {
	*connection.Connection
	clusterStates
	Spoke *Spoke
	// Name is the name of the spoke's RemoteCluster. Namespace holds the spoke's Bundles.
	Name, Namespace string
	// SyncFailures says, for each Bundle that the sync controller couldn't copy to the spoke, why not.
	SyncFailures OutcomeStore
	// Backlog has the Bundles whose status at the hub may be out of date.
	Backlog *Backlog
}

func dialHub(ctx context.Context, disconnect context.CancelCauseFunc, spoke *Spoke, name string, cfg *rest.Config) (*Hub, error) {
	conn, err := connection.Dial(ctx, disconnect, cfg)
	if err != nil {
		return nil, err
	}
	h := &Hub{Connection: conn, Spoke: spoke, Name: name, Namespace: names.ClusterNamespace(name)}
	// One call with a timeout tells a hub that hangs, or rejects the token, from a hub that is only slow to list.
	if err := h.GetJSON(ctx, "/apis/"+v1alpha1.GroupVersion.String()+"/remoteclusters/"+name, &struct{}{}); err != nil {
		return nil, fmt.Errorf("reading RemoteCluster %s: %w", name, err)
	}
	own := map[string]ctrlcache.Config{h.Namespace: {}}
	err = h.StartCache([]cache.Watch{
		{Object: &v1alpha1.RemoteCluster{}, Filter: ctrlcache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", name)}},
		{Object: &v1alpha1.Bundle{}, Filter: ctrlcache.ByObject{Namespaces: own}},
		{Object: &v1alpha1.PodQuery{}, Filter: ctrlcache.ByObject{Namespaces: own}, Optional: true},
		{Object: &corev1.Secret{}, Filter: ctrlcache.ByObject{Namespaces: own}},
		{Object: &coordinationv1.Lease{}, Filter: ctrlcache.ByObject{Namespaces: own, Field: fields.OneTermEqualSelector("metadata.name", names.Agent)}},
	}, process.TrimMetadata)
	if err != nil {
		return nil, err
	}
	if err := h.awaitIdentity(ctx); err != nil {
		return nil, err
	}
	var bundles v1alpha1.BundleList
	if err := h.GetCache().List(ctx, &bundles, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	h.Backlog = newBacklog(bundles.Items)
	return h, nil
}

// RemoteCluster returns the spoke's cached RemoteCluster, which must not be changed.
func (h *Hub) RemoteCluster(ctx context.Context) (*v1alpha1.RemoteCluster, error) {
	rc := &v1alpha1.RemoteCluster{}
	return rc, h.GetCache().Get(ctx, client.ObjectKey{Name: h.Name}, rc, client.UnsafeDisableDeepCopy)
}

// Bundle returns a cached Bundle, which must not be changed, or nil.
func (h *Hub) Bundle(ctx context.Context, name string) (*v1alpha1.Bundle, error) {
	return cached.Get(ctx, h.GetCache(), client.ObjectKey{Namespace: h.Namespace, Name: name}, &v1alpha1.Bundle{})
}

// PodQuery returns a cached PodQuery, which must not be changed, or nil.
func (h *Hub) PodQuery(ctx context.Context, name string) (*v1alpha1.PodQuery, error) {
	return cached.Get(ctx, h.GetCache(), client.ObjectKey{Namespace: h.Namespace, Name: name}, &v1alpha1.PodQuery{})
}

// WorkloadNamespace implements Cluster. It takes the name of a PodQuery too.
func (h *Hub) WorkloadNamespace(name string) string {
	if b, _ := h.Bundle(h.Context(), name); b != nil {
		return b.Spec.Workload.Namespace
	}
	if q, _ := h.PodQuery(h.Context(), name); q != nil {
		return q.Spec.Workload.Namespace
	}
	return ""
}

// explainUnauthorized adds advice to the error for a rejected token.
func explainUnauthorized(name string, err error) error {
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("the hub refuses the agent's token, which has expired or was revoked: run kubectl flotilla join %s again, or apply a new invite: %w", name, err)
	}
	return err
}
