package connection

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/cached"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// servedProtocol finds the protocol that the spoke's AppliedBundle CRD can store. In push mode that
// CRD may be older than this code, and would drop fields without a word.
func (s *Spoke) servedProtocol(ctx context.Context) (int32, error) {
	body, err := s.get(ctx, "/apis/"+v1alpha1.GroupVersion.String())
	if err != nil {
		return 0, err
	}
	var served metav1.APIResourceList
	if err := json.Unmarshal(body, &served); err != nil {
		return 0, err
	}
	// The agent may not read CRDs. The status subresource came with this protocol.
	if slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == "appliedbundles/status" }) {
		return protocol.Manifests, nil
	}
	return 1, nil
}

// Features lists what the spoke's owner has opted in to.
func (s *Spoke) Features(ctx context.Context) ([]v1alpha1.Feature, error) {
	// Asking only where the namespace exists keeps refused impersonations out of every other spoke's audit log.
	ns, err := cached.Get(ctx, s.Cache, client.ObjectKey{Name: names.ApplierNamespace}, &corev1.Namespace{})
	if ns == nil || s.Protocol < protocol.Manifests {
		return nil, err
	}
	if allowed, err := s.Appliers.MayImpersonate(ctx); !allowed {
		return nil, err
	}
	return []v1alpha1.Feature{v1alpha1.FeatureManifests}, nil
}

// BindsLazily reports whether a storage class gives a claim its volume only once a pod uses it.
func (s *Spoke) BindsLazily(ctx context.Context, class string) (bool, error) {
	body, err := s.get(ctx, "/apis/storage.k8s.io/v1/storageclasses/"+class)
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	var found storagev1.StorageClass
	err = json.Unmarshal(body, &found)
	return ptr.Deref(found.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer, err
}
