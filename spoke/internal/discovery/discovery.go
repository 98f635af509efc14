// Package discovery finds out which APIs a spoke serves. It doesn't use client-go's discovery client,
// which reads every API group: here each call has a timeout, and a broken group affects no other.
package discovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
)

// APIs describes the APIs that decide what the agent watches and stores on a spoke. PoolVersion and
// Protocol are fixed for one connection.
type APIs struct {
	// PoolVersion is the version in which the spoke serves ate.dev WorkerPools, or "" if it serves none.
	PoolVersion string
	// Protocol is the highest protocol that both this code and the spoke's AppliedBundle CRD support.
	Protocol int32

	conn           *connection.Connection
	poolSchema     poolSchema
	mayListMetrics atomic.Bool
}

// Discover reads a spoke's APIs.
func Discover(ctx context.Context, conn *connection.Connection) (*APIs, error) {
	a := &APIs{conn: conn}
	var err error
	if a.PoolVersion, err = a.servedPoolVersion(ctx); err != nil {
		return nil, err
	}
	a.refreshPoolSchema(ctx)
	if a.Protocol, err = a.servedProtocol(ctx); err != nil {
		return nil, fmt.Errorf("looking for the AppliedBundle CRD: %w", err)
	}
	return a, nil
}

// DisconnectIfChanged reads the APIs again. If they have changed it ends the connection, so that the
// next connection starts with the right watches.
func (a *APIs) DisconnectIfChanged(ctx context.Context) error {
	if err := a.probeSubstrate(ctx); err != nil {
		return err
	}
	served, err := a.servedProtocol(ctx)
	if err == nil && served != a.Protocol {
		err = errors.New("the AppliedBundle CRD was upgraded or downgraded")
		a.conn.Disconnect(err)
	}
	return err
}

// servedProtocol returns the protocol that the spoke's AppliedBundle CRD can store. In push mode the
// CRD may be older than this code, and would silently drop fields.
func (a *APIs) servedProtocol(ctx context.Context) (int32, error) {
	resources, err := listResources(ctx, a.conn, v1alpha1.GroupVersion)
	if err != nil {
		return 0, err
	}
	// The agent may not read CRDs, but the status subresource was added with this protocol.
	if hasResource(resources, "appliedbundles/status") {
		return protocol.Manifests, nil
	}
	return 1, nil
}

// listVersions returns the versions of an API group, the preferred one first. A missing group is NotFound.
func listVersions(ctx context.Context, conn *connection.Connection, name string) ([]string, error) {
	var group metav1.APIGroup
	if err := conn.GetJSON(ctx, "/apis/"+name, &group); err != nil {
		return nil, err
	}
	var versions []string
	for _, v := range group.Versions {
		versions = append(versions, v.Version)
	}
	return versions, nil
}

// listResources returns the resources of one version of an API group. A missing version is NotFound.
func listResources(ctx context.Context, conn *connection.Connection, gv schema.GroupVersion) ([]metav1.APIResource, error) {
	var list metav1.APIResourceList
	err := conn.GetJSON(ctx, pathOf(gv), &list)
	return list.APIResources, err
}

func pathOf(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

func hasResource(resources []metav1.APIResource, name string) bool {
	return slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Name == name })
}
