// Package revisions keeps a workload's last revisions, as ControllerRevisions beside it.
package revisions

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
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
	"github.com/flotilla-fleet/flotilla/internal/kube/expectations"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

const (
	historyLimit = 10
	byOwner      = "owner"
)

// Store reads and writes revisions.
type Store struct {
	client   client.Client
	uncached client.Reader
	writes   *expectations.Tracker[types.UID]
}

// NewStore adds the index that a Store needs to mgr's cache.
func NewStore(ctx context.Context, mgr manager.Manager, clk clock.PassiveClock) (*Store, error) {
	return &Store{client: mgr.GetClient(), uncached: mgr.GetAPIReader(), writes: expectations.NewTracker[types.UID](clk)},
		mgr.GetFieldIndexer().IndexField(ctx, &appsv1.ControllerRevision{}, byOwner, func(obj client.Object) []string {
			if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
				return []string{string(owner.UID)}
			}
			return nil
		})
}

// surplus lists the revisions before the last ten that aren't needed.
func surplus(h engine.History, needed map[string]bool) engine.History {
	old := slices.Clone(h[:max(0, len(h)-historyLimit)])
	return slices.DeleteFunc(old, func(r appsv1.ControllerRevision) bool { return needed[engine.IDOf(&r)] })
}

// Read returns a history that is no older than the last write to it, or expectations.ErrCacheStale.
func (s *Store) Read(ctx context.Context, workload client.Object) (engine.History, error) {
	uid := workload.GetUID()
	h, seen, err := list(ctx, s.client, workload, client.MatchingFields{byOwner: string(uid)}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	switch s.writes.Check(uid, seen...) {
	case expectations.Fresh:
		return h, nil
	case expectations.Stale:
		return nil, expectations.ErrCacheStale
	default:
		if h, seen, err = list(ctx, s.uncached, workload, client.MatchingLabels{v1alpha1.LabelName: workload.GetName()}); err == nil {
			s.writes.Retain(uid, seen...)
		}
		return h, err
	}
}

func list(ctx context.Context, from client.Reader, workload client.Object, opts ...client.ListOption) (engine.History, []client.Object, error) {
	var all appsv1.ControllerRevisionList
	if err := from.List(ctx, &all, append(opts, client.InNamespace(workload.GetNamespace()))...); err != nil {
		return nil, nil, fmt.Errorf("listing ControllerRevisions: %w", err)
	}
	h := engine.HistoryOf(workload, all.Items)
	objects := make([]client.Object, len(h))
	for i := range h {
		objects[i] = &h[i]
	}
	return h, objects, nil
}

// Record makes content the newest revision, and stores the planner's state on it.
func (s *Store) Record(ctx context.Context, workload client.Object, h engine.History, content *revision.Content, result *plan.Result) error {
	newest := h.Latest() == content.ID()
	if newest && !result.StateChanged {
		return nil
	}
	var stored *appsv1.ControllerRevision
	var err error
	if i := slices.Index(h.IDs(), content.ID()); i >= 0 {
		stored = h[i].DeepCopy()
	} else if stored, err = encode(workload, content); err != nil {
		return err
	}
	if !newest && len(h) > 0 {
		stored.Revision = h[len(h)-1].Revision + 1
	}
	if err := result.State.StoreOn(&stored.ObjectMeta); err != nil {
		return err
	}
	if stored.ResourceVersion == "" {
		err = s.client.Create(ctx, stored)
	} else {
		err = s.client.Update(ctx, stored)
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
		if err := s.client.Delete(ctx, old.DeepCopy(), client.Preconditions{UID: &old.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting ControllerRevision %s: %w", old.Name, err)
		}
	}
	return nil
}

func encode(workload client.Object, content *revision.Content) (*appsv1.ControllerRevision, error) {
	data, err := content.Marshal()
	ref := content.Workload
	labels := names.PodLabels(ref)
	labels[v1alpha1.LabelManagedBy], labels[v1alpha1.LabelRevision] = v1alpha1.ManagedBy, content.ID()
	return &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: ref.Namespace, Labels: labels,
			// The UID keeps the name distinct from the revisions of a deleted workload with the same name.
			Name: strings.Join([]string{strings.ToLower(ref.Kind), ref.Name, content.ID(), names.Hash(5, string(workload.GetUID()))}, "-"),
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: ref.Kind, Name: ref.Name, UID: workload.GetUID(), Controller: new(true),
			}},
		},
		Data: runtime.RawExtension{Raw: data}, Revision: 1,
	}, err
}
