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
	"github.com/flotilla-fleet/flotilla/internal/revision"
)

const (
	kept    = 10
	byOwner = "owner"
)

// Store reads and writes revisions.
type Store struct {
	client  client.Client
	decoded *lru.Cache[types.UID, *revision.Content]
	writes  lag.Tracker[types.UID]
}

// NewStore adds the index that a Store needs to mgr's cache.
func NewStore(ctx context.Context, mgr manager.Manager) (*Store, error) {
	decoded, err := lru.New[types.UID, *revision.Content](1024)
	utilruntime.Must(err)
	return &Store{client: mgr.GetClient(), decoded: decoded},
		mgr.GetFieldIndexer().IndexField(ctx, &appsv1.ControllerRevision{}, byOwner, func(obj client.Object) []string {
			if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
				return []string{string(owner.UID)}
			}
			return nil
		})
}

// History is one workload's revisions, oldest first. They come from a cache, and must not be changed.
type History []appsv1.ControllerRevision

// Read returns a history that is no older than the last write to it, or bundles.ErrBehind.
func (s *Store) Read(ctx context.Context, workload client.Object) (History, error) {
	var list appsv1.ControllerRevisionList
	err := s.client.List(ctx, &list, client.InNamespace(workload.GetNamespace()),
		client.MatchingFields{byOwner: string(workload.GetUID())}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	seen := make([]client.Object, len(list.Items))
	for i := range list.Items {
		seen[i] = &list.Items[i]
	}
	if s.writes.Waits(workload.GetUID(), seen...) {
		return nil, bundles.ErrBehind
	}
	slices.SortFunc(list.Items, func(a, b appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	return list.Items, nil
}

// Latest returns the content of the newest revision, or nil if there is none.
func (s *Store) Latest(h History) (*revision.Content, error) {
	if len(h) == 0 {
		return nil, nil
	}
	stored := &h[len(h)-1]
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

// Record makes content the newest revision, and drops the oldest beyond the last ten.
func (s *Store) Record(ctx context.Context, workload client.Object, h History, content *revision.Content) error {
	i := slices.IndexFunc(h, func(r appsv1.ControllerRevision) bool { return r.Labels[v1alpha1.LabelRevision] == content.ID() })
	if i >= 0 && i == len(h)-1 {
		return s.trim(ctx, h)
	}
	number := int64(1)
	if len(h) > 0 {
		number += h[len(h)-1].Revision
	}
	var stored *appsv1.ControllerRevision
	var err error
	if i >= 0 {
		stored = h[i].DeepCopy()
		stored.Revision = number
		err = s.client.Update(ctx, stored)
	} else if stored, err = encode(workload, content, number); err == nil {
		err = s.client.Create(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("storing revision %s: %w", content.ID(), err)
	}
	s.writes.Wrote(workload.GetUID(), stored)
	return nil
}

func (s *Store) trim(ctx context.Context, h History) error {
	for _, old := range h[:max(0, len(h)-kept)] {
		if err := s.client.Delete(ctx, old.DeepCopy(), client.Preconditions{UID: &old.UID}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting ControllerRevision %s: %w", old.Name, err)
		}
	}
	return nil
}

func encode(workload client.Object, content *revision.Content, number int64) (*appsv1.ControllerRevision, error) {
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
		Data: runtime.RawExtension{Raw: data}, Revision: number,
	}, err
}
