// Package load fetches API objects from the hub, and passes them to the constructors of package view.
// A loader shows as much as the user may see, and turns the rest into warnings.
//
// Loaders read only through package read, so each can be called again after every change.
package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

var errWorkloadsForbidden = errors.New("you may not list workloads")

// Overview is Workloads, with a warning if the hub isn't running.
func Overview(ctx context.Context, hub *read.Hub, scope view.Scope) (*view.Overview, error) {
	o, err := Workloads(ctx, hub, scope)
	if err != nil {
		return nil, err
	}
	o.Warnings = append(o.Warnings, hubWarnings(ctx, hub)...)
	return o, nil
}

// Workloads lists as much of a scope as the user may see, and warns of the rest.
func Workloads(ctx context.Context, hub *read.Hub, scope view.Scope) (*view.Overview, error) {
	kinds := scope.Kinds
	if len(kinds) == 0 {
		kinds = view.Kinds()
	}
	found, errs := make([][]view.Workload, len(kinds)), make([]error, len(kinds))
	var wg sync.WaitGroup
	for i, kind := range kinds {
		wg.Go(func() { found[i], errs[i] = listKind(ctx, hub, kind, scope) })
	}
	wg.Wait()

	var forbidden, unserved []string
	for i, err := range errs {
		switch {
		case apierrors.IsForbidden(err):
			forbidden = append(forbidden, kinds[i].Plural)
		case apierrors.IsNotFound(err):
			unserved = append(unserved, kinds[i].Plural)
		case err != nil:
			return nil, err
		}
	}
	switch {
	case len(unserved) == len(kinds):
		return nil, read.ErrNotInstalled
	case len(forbidden)+len(unserved) < len(kinds):
		return view.NewOverview(scope, slices.Concat(found...), forbidden, unserved), nil
	case scope.All:
		return ownNamespace(ctx, hub, scope)
	default:
		return nil, fmt.Errorf("%w %s: choose your namespace with -n, or ask for the view role in this one", errWorkloadsForbidden, scope.Namespaces())
	}
}

// ownNamespace is the fallback for a user who may not list all namespaces.
func ownNamespace(ctx context.Context, hub *read.Hub, scope view.Scope) (*view.Overview, error) {
	scope.All = false
	o, err := Workloads(ctx, hub, scope)
	if err != nil {
		return nil, err
	}
	o.Warnings = append(o.Warnings, "You may not list all namespaces, so this covers only "+scope.Namespace+".")
	return o, nil
}

func listKind(ctx context.Context, hub *read.Hub, kind view.Kind, scope view.Scope) ([]view.Workload, error) {
	q := read.Query{Resource: kind.Resource(), Name: scope.Name, Labels: scope.Labels}
	if !scope.All {
		q.Namespace = scope.Namespace
	}
	if kind == view.BundleStateKind {
		objects, err := read.List[view.Object[v1alpha1.ResourceBundleStateStatus]](ctx, hub, q)
		return lists.Map(objects, view.NewBundleState), err
	}
	objects, err := read.List[view.WorkloadObject](ctx, hub, q)
	return lists.Map(objects, func(object view.WorkloadObject) view.Workload { return view.NewWorkload(kind, object) }), err
}

// WorkloadQuery selects one workload. Its kind must be one of view.Kinds.
func WorkloadQuery(ref v1alpha1.WorkloadReference) read.Query {
	kind, _ := view.ParseKind(ref.Kind)
	return read.Query{Resource: kind.Resource(), Namespace: ref.Namespace, Name: ref.Name}
}

// Detail loads the one workload that a scope names, with its Bundles.
func Detail(ctx context.Context, hub *read.Hub, scope view.Scope) (*view.Detail, error) {
	found, err := Workloads(ctx, hub, scope)
	if err != nil {
		return nil, err
	}
	w, err := found.One()
	if err != nil {
		if len(found.Workloads) == 0 && len(scope.Kinds) == 0 && isCluster(ctx, hub, scope.Name) {
			return nil, fmt.Errorf(`%s is a cluster, not a workload: run "kubectl flotilla clusters %[1]s"`, scope.Name)
		}
		return nil, err
	}
	bundles, err := read.List[view.Object[v1alpha1.BundleStatus]](ctx, hub, read.Query{
		Resource: read.Bundles.Resource,
		Name:     names.Bundle(w.WorkloadReference),
		Labels:   labels.FormatLabels(names.WorkloadLabels(w.WorkloadReference)),
	})
	forbidden := apierrors.IsForbidden(err)
	if err != nil && !forbidden {
		return nil, err
	}
	d := view.NewDetail(w, bundles)
	// A ResourceBundleState needs no Bundles: its own status lists its pods and services.
	d.Limited = forbidden && w.RunsPods()
	d.Warnings = append(hubWarnings(ctx, hub), d.Warnings...)
	d.Autoscalers, err = autoscalers(ctx, hub, w.WorkloadReference)
	return d, err
}

func isCluster(ctx context.Context, hub *read.Hub, name string) bool {
	found, _ := read.Objects(ctx, hub, read.Query{Resource: read.RemoteClusters.Resource, Name: name})
	return len(found) > 0
}

// Rollout loads the progress of a workload's current revision.
func Rollout(ctx context.Context, hub *read.Hub, ref v1alpha1.WorkloadReference) (*view.Rollout, error) {
	kind, _ := view.ParseKind(ref.Kind)
	found, err := Overview(ctx, hub, view.Scope{Namespace: ref.Namespace, Kinds: []view.Kind{kind}, Name: ref.Name})
	if err != nil {
		return nil, err
	}
	w, err := found.One()
	return &view.Rollout{Workload: w, Warnings: found.Warnings}, err
}

// Rebalance loads the workloads again, and compares them with their state before the request.
func Rebalance(ctx context.Context, hub *read.Hub, before *view.Overview) (*view.Rebalance, error) {
	current, err := Workloads(ctx, hub, before.Scope)
	if err != nil {
		return nil, err
	}
	r, err := view.NewRebalance(before, current)
	if err != nil {
		return nil, err
	}
	r.Warnings = append(r.Warnings, hubWarnings(ctx, hub)...)
	return r, nil
}
