package connection

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/outcome"
)

// Spoke is a connection to a spoke.
type Spoke struct {
	connection
	cache.Finder
	// ID is the spoke's identity: the UID of its kube-system.
	ID string
	// PoolVersion is the version in which it serves ate.dev WorkerPools, or "" if it serves none.
	PoolVersion string
	poolSchema  poolSchema
	// Protocol is the highest that both this code and the spoke's AppliedBundle CRD support.
	Protocol int32
	Appliers *applier.Pool
	// AllowNamespaces lists existing namespaces that workloads may use without a label, or "*".
	AllowNamespaces []string
	Outcomes        outcome.Store
}

func dialSpoke(ctx context.Context, disconnect context.CancelCauseFunc, cfg *rest.Config) (*Spoke, error) {
	conn, err := open(ctx, disconnect, cfg)
	if err != nil {
		return nil, err
	}
	s := &Spoke{connection: conn}
	if s.PoolVersion, err = s.servedPoolVersion(ctx); err != nil {
		return nil, err
	}
	s.refreshPoolSchema(ctx)
	if s.Protocol, err = s.servedProtocol(ctx); err != nil {
		return nil, fmt.Errorf("looking for the AppliedBundle CRD: %w", err)
	}
	s.Appliers = applier.NewPool(ctx, cfg, s.http.Transport, s.get)
	if err := s.watch(ctx, cache.SpokeWatches(s.PoolVersion), cache.Trim); err != nil {
		return nil, err
	}
	s.Finder = cache.Finder{Cache: s.guard}
	var system corev1.Namespace
	if err := s.Cache.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return nil, fmt.Errorf("reading the spoke's identity: %w", err)
	}
	s.ID = string(system.UID)
	return s, nil
}

func (s *Spoke) tenantOf(ctx context.Context, bundle string) string {
	if order, _ := s.GetAppliedBundle(ctx, bundle); order != nil {
		return order.Spec.Workload.Namespace
	}
	return ""
}

// Probe checks that the spoke answers, and returns its Kubernetes version.
func (s *Spoke) Probe(ctx context.Context) (string, error) {
	if err := s.probeSubstrate(ctx); err != nil {
		return "", err
	}
	served, err := s.servedProtocol(ctx)
	if err != nil {
		return "", err
	}
	if served != s.Protocol {
		err := errors.New("the AppliedBundle CRD was upgraded or downgraded")
		s.Disconnect(err)
		return "", err
	}
	body, err := s.get(ctx, "/version")
	if err != nil {
		return "", err
	}
	var info version.Info
	err = json.Unmarshal(body, &info)
	return info.GitVersion, err
}
