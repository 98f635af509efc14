// Package revisions keeps a workload's last revisions, as ControllerRevisions beside it.
package revisions

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
)

const (
	historyLimit = 10
	// byPrefix indexes revisions by the part of their name that gives their workload's kind and name.
	byPrefix = "prefix"
)

// Store reads and writes revisions.
type Store struct {
	client   client.Client
	uncached client.Reader
	byPrefix cached.Index[*appsv1.ControllerRevision]
	writes   *expectations.Tracker[types.UID]
}

// NewStore adds the index that a Store needs to mgr's cache.
func NewStore(ctx context.Context, mgr manager.Manager, clk clock.PassiveClock) (*Store, error) {
	index, err := cached.NewIndex(ctx, mgr.GetCache(), &appsv1.ControllerRevision{}, byPrefix, func(r *appsv1.ControllerRevision) string {
		prefix, _ := splitName(r.Name)
		return r.Namespace + "/" + prefix
	})
	return &Store{client: mgr.GetClient(), uncached: mgr.GetAPIReader(), byPrefix: index, writes: expectations.NewTracker[types.UID](clk)}, err
}

// surplus lists the revisions before the last ten that aren't needed.
func surplus(h engine.History, needed map[string]bool) engine.History {
	old := slices.Clone(h[:max(0, len(h)-historyLimit)])
	return slices.DeleteFunc(old, func(r appsv1.ControllerRevision) bool { return needed[engine.IDOf(&r)] })
}

// Read returns a history that is no older than the last write to it, or expectations.ErrCacheStale.
// It first repairs the revisions that have lost a label or their owner reference.
func (s *Store) Read(ctx context.Context, workload client.Object) (engine.History, error) {
	o, err := s.ownerOf(workload)
	if err != nil {
		return nil, err
	}
	all, err := s.listFresh(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := s.repair(ctx, o, all); err != nil {
		return nil, err
	}
	return engine.HistoryOf(workload, all), nil
}

// listFresh lists a workload's revisions, and maybe some of other workloads with the same name.
func (s *Store) listFresh(ctx context.Context, o owner) ([]appsv1.ControllerRevision, error) {
	found, err := s.byPrefix.Get(o.Namespace + "/" + o.prefix())
	if err != nil {
		return nil, err
	}
	all := make([]appsv1.ControllerRevision, len(found))
	for i, r := range found {
		all[i] = *r
	}
	switch s.writes.Check(o.uid, objectsOf(all)...) {
	case expectations.Fresh:
		return all, nil
	case expectations.Stale:
		return nil, expectations.ErrCacheStale
	default:
		if all, err = list(ctx, s.uncached, o, client.MatchingLabels{v1alpha1.LabelName: o.Name}); err == nil {
			s.writes.Retain(o.uid, objectsOf(all)...)
		}
		return all, err
	}
}

func list(ctx context.Context, from client.Reader, o owner, opts ...client.ListOption) ([]appsv1.ControllerRevision, error) {
	var all appsv1.ControllerRevisionList
	if err := from.List(ctx, &all, append(opts, client.InNamespace(o.Namespace))...); err != nil {
		return nil, fmt.Errorf("listing ControllerRevisions: %w", err)
	}
	return all.Items, nil
}

func objectsOf(revisions []appsv1.ControllerRevision) []client.Object {
	objects := make([]client.Object, len(revisions))
	for i := range revisions {
		objects[i] = &revisions[i]
	}
	return objects
}

// Record makes content the newest revision, and stores the planner's state and the revision's rollouts on it.
// Both are in one write, so a crash can't lose or repeat an entry.
func (s *Store) Record(ctx context.Context, workload client.Object, snapshot *engine.Snapshot, result *plan.Result, now time.Time) error {
	h, content := snapshot.History, &snapshot.Current.Content
	newest := h.Latest() == content.ID()
	rollouts, rolloutsChanged := snapshot.Rollouts(result, now)
	if newest && !result.StateChanged && !rolloutsChanged {
		return nil
	}
	var stored *appsv1.ControllerRevision
	o := owner{content.Workload, workload.GetUID()}
	var err error
	if i := slices.Index(h.IDs(), content.ID()); i >= 0 {
		stored = h[i].DeepCopy()
	} else if stored, err = encode(o, content); err != nil {
		return err
	}
	if !newest && len(h) > 0 {
		stored.Revision = h[len(h)-1].Revision + 1
	}
	if err := errors.Join(result.State.StoreOn(&stored.ObjectMeta), rollouts.StoreOn(&stored.ObjectMeta)); err != nil {
		return err
	}
	if stored.ResourceVersion == "" {
		err = s.client.Create(ctx, stored)
	} else {
		err = s.client.Update(ctx, stored)
	}
	if apierrors.IsAlreadyExists(err) {
		// The history was incomplete, so the plan is void. The repair's watch event triggers another.
		if err := s.repairUncached(ctx, o); err != nil {
			return err
		}
	}
	if err != nil {
		return fmt.Errorf("storing revision %s: %w", content.ID(), err)
	}
	s.writes.RecordWrite(workload.GetUID(), stored)
	return nil
}

// Trim drops the revisions before the last ten, unless they are needed.
func (s *Store) Trim(ctx context.Context, h engine.History, needed map[string]bool) error {
	for _, old := range surplus(h, needed) {
		if err := s.delete(ctx, &old); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) delete(ctx context.Context, r metav1.Object) error {
	target := &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Namespace: r.GetNamespace(), Name: r.GetName()}}
	if err := s.client.Delete(ctx, target, client.Preconditions{UID: new(r.GetUID())}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting ControllerRevision %s: %w", r.GetName(), err)
	}
	return nil
}

func encode(o owner, content *revision.Content) (*appsv1.ControllerRevision, error) {
	data, err := content.MarshalSorted()
	r := &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.revisionName(content.ID())},
		Data:       runtime.RawExtension{Raw: data}, Revision: 1,
	}
	o.mark(&r.ObjectMeta)
	return r, err
}
