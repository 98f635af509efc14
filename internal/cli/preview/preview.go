// Package preview asks the hub's own decision code what it would do. It reads from the hub, and
// sends it only dry runs.
package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/edit"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// Options is what to suppose.
type Options struct {
	// Documents are applied, in Namespace if they name none.
	Documents []*manifest.Document
	Namespace string
	// ExplicitNamespace is true if the user chose the namespace, so that nothing outside it is meant.
	ExplicitNamespace bool
	// Without are clusters that fall silent for good.
	Without []string
	// Render asks for the objects too.
	Render bool
}

// world is the hub as it would be.
type world struct {
	Options
	reader *read.Hub
	writer *edit.Hub
	now    time.Time
	answer *view.Plan

	engine *engine.Engine
	fleet  map[string]*v1alpha1.RemoteCluster
	// bundles are by cluster. They are nil for a user who may not list them.
	bundles map[string][]v1alpha1.Bundle
	// inputs are the other objects on which a plan depends, from the documents or the hub.
	inputs map[read.Query]*unstructured.Unstructured
	// touched has the namespaces in which the documents change an input, and "" if they change a cluster.
	touched map[string]bool
}

// subject is a workload to plan.
type subject struct {
	kind kinds.Kind
	// before is nil for a new one.
	before, after *unstructured.Unstructured
	// document is nil for one that the documents don't hold.
	document *manifest.Document
}

func (s subject) ref() v1alpha1.WorkloadReference {
	return v1alpha1.WorkloadReference{Kind: s.kind.Name, Namespace: s.after.GetNamespace(), Name: s.after.GetName()}
}

// Run plans the workloads in the documents, and those at the hub that the question affects.
func Run(ctx context.Context, reader *read.Hub, writer *edit.Hub, q Options) (*view.Plan, error) {
	w := &world{
		Options: q, reader: reader, writer: writer, now: time.Now(), engine: engine.New(),
		answer: &view.Plan{Without: q.Without, Workloads: []view.PlannedWorkload{}},
		inputs: map[read.Query]*unstructured.Unstructured{}, touched: map[string]bool{},
	}
	if err := w.readFleet(ctx); err != nil {
		return nil, err
	}
	subjects, err := w.apply(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.lose(); err != nil {
		return nil, err
	}
	others, err := w.bystanders(ctx, subjects)
	if err != nil {
		return nil, err
	}
	for _, s := range slices.Concat(subjects, others) {
		planned, err := w.plan(ctx, s)
		switch {
		case err != nil:
			return nil, err
		case planned.InManifests || planned.Affected():
			w.answer.Workloads = append(w.answer.Workloads, planned)
		default:
			w.answer.Unaffected++
		}
	}
	w.warnOfSilence()
	return w.answer, nil
}

// warnOfSilence names the clusters on which the plan starts or stops pods, and that can't hear of it.
func (w *world) warnOfSilence() {
	silent := sets.New[string]()
	for _, p := range w.answer.Workloads {
		for _, share := range p.Clusters {
			if rc := w.fleet[share.Cluster]; rc != nil && !share.Lost && (share.Before != share.After || share.Restarts || len(share.OtherRestarts) > 0) && !plan.ClusterOf(rc).Live {
				silent.Insert(share.Cluster)
			}
		}
	}
	if len(silent) > 0 {
		w.warnf("No pod changes on a silent cluster until it returns: %s.", text.List(sets.List(silent)))
	}
}

func (w *world) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(w.answer.Warnings, warning) {
		w.answer.Warnings = append(w.answer.Warnings, warning)
	}
}

func (w *world) readFleet(ctx context.Context) error {
	clusters, err := read.List[v1alpha1.RemoteCluster](ctx, w.reader, read.Query{Resource: read.RemoteClusters.Resource, Verbatim: true})
	switch {
	case apierrors.IsNotFound(err):
		return read.ErrNotInstalled
	case apierrors.IsForbidden(err):
		return errors.New("a plan needs the clusters, which you may not list: ask for the ClusterRole flotilla-view-clusters")
	case err != nil:
		return err
	}
	w.fleet = map[string]*v1alpha1.RemoteCluster{}
	for i := range clusters {
		if rc := &clusters[i]; rc.DeletionTimestamp == nil {
			w.fleet[rc.Name] = rc
		}
	}

	bundles, err := read.List[v1alpha1.Bundle](ctx, w.reader, read.Bundles)
	if apierrors.IsForbidden(err) {
		return nil
	}
	w.bundles = map[string][]v1alpha1.Bundle{}
	for i := range bundles {
		if cluster, ok := names.ClusterOf(bundles[i].Namespace); ok {
			w.bundles[cluster] = append(w.bundles[cluster], bundles[i])
		}
	}
	return err
}

// bystanders are the hub's other workloads that the question may affect.
func (w *world) bystanders(ctx context.Context, named []subject) (others []subject, err error) {
	everywhere := len(w.Without) > 0 || w.touched[""]
	if !everywhere && len(w.touched) == 0 {
		return nil, nil
	}
	for _, kind := range kinds.All() {
		q := read.Query{Resource: v1alpha1.GroupVersion.WithResource(kind.Plural)}
		if w.ExplicitNamespace {
			q.Namespace = w.Namespace
		}
		objects, err := read.Objects(ctx, w.reader, q)
		if apierrors.IsForbidden(err) && !w.ExplicitNamespace {
			w.warnf("You may not list all namespaces, so other workloads are covered only in %s.", w.Namespace)
			q.Namespace = w.Namespace
			objects, err = read.Objects(ctx, w.reader, q)
		}
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			s := subject{kind: kind, before: object, after: object}
			if object.GetDeletionTimestamp() == nil && (everywhere || w.touched[object.GetNamespace()]) &&
				!slices.ContainsFunc(named, func(other subject) bool { return other.ref() == s.ref() }) {
				others = append(others, s)
			}
		}
	}
	return others, nil
}
