// Package history keeps a workload's last revisions, as ControllerRevisions beside it.
package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub/internal/bundles"
	"github.com/flotilla-fleet/flotilla/internal/lag"
	"github.com/flotilla-fleet/flotilla/internal/names"
	"github.com/flotilla-fleet/flotilla/internal/plan"
	"github.com/flotilla-fleet/flotilla/internal/revision"
)

const (
	kept    = 10
	byOwner = "owner"
)

// Store reads and writes revisions.
type Store struct {
	client   client.Client
	uncached client.Reader
	decoded  *lru.Cache[types.UID, *revision.Content]
	writes   lag.Tracker[types.UID]
}

// NewStore adds the index that a Store needs to mgr's cache.
func NewStore(ctx context.Context, mgr manager.Manager) (*Store, error) {
	decoded, err := lru.New[types.UID, *revision.Content](1024)
	utilruntime.Must(err)
	return &Store{client: mgr.GetClient(), uncached: mgr.GetAPIReader(), decoded: decoded},
		mgr.GetFieldIndexer().IndexField(ctx, &appsv1.ControllerRevision{}, byOwner, func(obj client.Object) []string {
			if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
				return []string{string(owner.UID)}
			}
			return nil
		})
}

// History is one workload's revisions, oldest first. They come from a cache, and must not be changed.
type History []appsv1.ControllerRevision

// Latest identifies the newest revision, if there is one.
func (h History) Latest() string {
	if len(h) == 0 {
		return ""
	}
	return idOf(&h[len(h)-1])
}

// IDs identifies them all.
func (h History) IDs() []string {
	ids := make([]string, len(h))
	for i := range h {
		ids[i] = idOf(&h[i])
	}
	return ids
}

// Memory is the planner's. It is kept on the newest revision, so that it changes with it in one write.
func (h History) Memory() plan.Memory {
	if len(h) == 0 {
		return plan.Memory{}
	}
	return plan.MemoryOf(&h[len(h)-1])
}

// surplus lists the revisions before the last ten that aren't needed.
func (h History) surplus(needed map[string]bool) History {
	old := slices.Clone(h[:max(0, len(h)-kept)])
	return slices.DeleteFunc(old, func(r appsv1.ControllerRevision) bool { return needed[idOf(&r)] })
}

func idOf(r *appsv1.ControllerRevision) string { return r.Labels[v1alpha1.LabelRevision] }

// Read returns a history that is no older than the last write to it, or bundles.ErrBehind.
func (s *Store) Read(ctx context.Context, workload client.Object) (History, error) {
	uid := workload.GetUID()
	h, seen, err := list(ctx, s.client, workload, client.MatchingFields{byOwner: string(uid)}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	switch s.writes.Check(uid, seen...) {
	case lag.Current:
		return h, nil
	case lag.Behind:
		return nil, bundles.ErrBehind
	default:
		if h, seen, err = list(ctx, s.uncached, workload, client.MatchingLabels{v1alpha1.LabelName: workload.GetName()}); err == nil {
			s.writes.Retain(uid, seen...)
		}
		return h, err
	}
}

func list(ctx context.Context, from client.Reader, workload client.Object, opts ...client.ListOption) (History, []client.Object, error) {
	var all appsv1.ControllerRevisionList
	if err := from.List(ctx, &all, append(opts, client.InNamespace(workload.GetNamespace()))...); err != nil {
		return nil, nil, fmt.Errorf("listing ControllerRevisions: %w", err)
	}
	h := slices.DeleteFunc(all.Items, func(r appsv1.ControllerRevision) bool { return !metav1.IsControlledBy(&r, workload) })
	slices.SortFunc(h, func(a, b appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	objects := make([]client.Object, len(h))
	for i := range h {
		objects[i] = &h[i]
	}
	return h, objects, nil
}

// Content returns one revision of h, or nil if h lacks it.
func (s *Store) Content(h History, id string) (*revision.Content, error) {
	i := slices.Index(h.IDs(), id)
	if i < 0 {
		return nil, nil
	}
	stored := &h[i]
	if content, ok := s.decoded.Get(stored.UID); ok {
		return content, nil
	}
	content, err := revision.Unmarshal(stored.Data.Raw)
	if err != nil {
		return nil, fmt.Errorf("ControllerRevision %s: %w", stored.Name, err)
	}
	s.decoded.Add(stored.UID, content)
	return content, nil
}

// Record makes content the newest revision, with the plan's memory on it.
func (s *Store) Record(ctx context.Context, workload client.Object, h History, content *revision.Content, result *plan.Result) error {
	newest := h.Latest() == content.ID()
	if newest && !result.Remember {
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
	if err := result.Memory.StoreOn(&stored.ObjectMeta); err != nil {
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
	s.writes.Wrote(workload.GetUID(), stored)
	return nil
}

// Trim drops the revisions before the last ten, unless they are needed.
func (s *Store) Trim(ctx context.Context, h History, needed map[string]bool) error {
	for _, old := range h.surplus(needed) {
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
			// With the UID in its name, it can't be mistaken for one that a deleted namesake left.
			Name: strings.Join([]string{strings.ToLower(ref.Kind), ref.Name, content.ID(), names.Hash(5, string(workload.GetUID()))}, "-"),
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: ref.Kind, Name: ref.Name, UID: workload.GetUID(), Controller: new(true),
			}},
		},
		Data: runtime.RawExtension{Raw: data}, Revision: 1,
	}, err
}
