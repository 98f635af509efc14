package install

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Orphan is a workload that runs on a spoke and has no Bundle at the hub.
type Orphan struct {
	Cluster                    string `json:"cluster"`
	v1alpha1.WorkloadReference `json:",inline"`
}

// String returns, for example, "Runner team/ci on eu-1".
func (o Orphan) String() string { return o.WorkloadReference.String() + " on " + o.Cluster }

// RemoveOrphans creates a removal Bundle for each orphan, as the hub would. The hub completes the removal, or
// cancels it if the workload has meanwhile returned to that cluster.
func RemoveOrphans(ctx context.Context, hub *rest.Config, orphans []Orphan) error {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	c, err := connect(hub)
	if err != nil {
		return err
	}
	for _, o := range orphans {
		bundle, err := o.removal()
		if err == nil {
			_, err = c.bundles(o.Cluster).Create(ctx, bundle, metav1.CreateOptions{FieldManager: fieldManager})
		}
		if client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("requesting the removal of %s: %w", o, err)
		}
	}
	return nil
}

func (o Orphan) removal() (*unstructured.Unstructured, error) {
	if _, known := kinds.Named(o.Kind); !known {
		return nil, fmt.Errorf("this plugin knows no kind %s", o.Kind)
	}
	labels := names.WorkloadLabels(o.WorkloadReference)
	labels[v1alpha1.LabelCluster] = o.Cluster
	spec := v1alpha1.BundleSpec{Workload: o.WorkloadReference, Remove: true, IssuedAt: metav1.NowMicro()}
	if !protocol.CarriesManifests(&spec) {
		spec.Observe.Selector = &metav1.LabelSelector{MatchLabels: names.PodLabels(o.WorkloadReference)}
	}
	spec.MinProtocol = protocol.Min(&spec)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.Bundle{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Bundle"},
		ObjectMeta: metav1.ObjectMeta{Name: names.Bundle(o.WorkloadReference), Labels: labels},
		Spec:       spec,
	})
	return &unstructured.Unstructured{Object: content}, err
}

// WaitRemoved waits until each removal has finished, and no cluster lists its orphan.
func WaitRemoved(ctx context.Context, hub *rest.Config, orphans []Orphan) error {
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	c, err := connect(hub)
	if err != nil {
		return err
	}
	return awaitNone(ctx, func(ctx context.Context) (left []string, err error) {
		leftovers := map[string][]v1alpha1.WorkloadReference{}
		for _, o := range orphans {
			if _, read := leftovers[o.Cluster]; !read {
				if leftovers[o.Cluster], err = c.pendingRemovals(ctx, o.Cluster); err != nil {
					return nil, err
				}
			}
			if slices.Contains(leftovers[o.Cluster], o.WorkloadReference) {
				left = append(left, o.String())
			}
		}
		return left, nil
	})
}

// pendingRemovals lists a cluster's orphans, and the workloads that have a removal Bundle there.
func (c cluster) pendingRemovals(ctx context.Context, name string) ([]v1alpha1.WorkloadReference, error) {
	bundles, err := c.bundlesOf(ctx, name)
	if err != nil {
		return nil, err
	}
	rc, err := c.findRemoteCluster(ctx, name)
	if err != nil || rc == nil {
		return nil, err
	}
	list := rc.Status.Orphans
	for i := range bundles {
		if bundles[i].Spec.Remove {
			list = append(list, bundles[i].Spec.Workload)
		}
	}
	return list, nil
}
