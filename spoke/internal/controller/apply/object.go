package apply

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// object is one object of a Bundle, during one pass.
type object struct {
	v1alpha1.ObjectReference
	// kind is zero until the spoke is known to serve it.
	kind cache.Kind
	// want is the desired object. It is nil for a stale object: one that the spec no longer has.
	want *unstructured.Unstructured
	hash string
	// isScaleTarget is true if the object's spec.replicas is the share.
	isScaleTarget bool
	// live is nil if there is no such object.
	live client.Object
	// unread is true if only the cache says that there is no such object.
	unread bool
	// pods are the pods that still run for a stale object.
	pods []corev1.Pod
	// adopt is true if live is to be adopted, and replace if it must be deleted and created again.
	adopt, replace bool
	// cleanedUp is true for a Job that has run and is gone.
	cleanedUp bool
	// unreadable is true for a stale object that the applier may no longer read.
	unreadable bool
	// postponed is true while one of the Bundle's own webhooks blocks the write.
	postponed bool
	// err is why this pass can't read or write the object.
	err error
}

const (
	kindSecret             = "Secret"
	kindService            = "Service"
	kindPod                = "Pod"
	kindClaim              = "PersistentVolumeClaim"
	kindCRD                = "CustomResourceDefinition.apiextensions.k8s.io"
	kindDeployment         = "Deployment.apps"
	kindStatefulSet        = "StatefulSet.apps"
	kindDaemonSet          = "DaemonSet.apps"
	kindJob                = "Job.batch"
	kindNetworkPolicy      = "NetworkPolicy.networking.k8s.io"
	kindRole               = "Role.rbac.authorization.k8s.io"
	kindClusterRole        = "ClusterRole.rbac.authorization.k8s.io"
	kindRoleBinding        = "RoleBinding.rbac.authorization.k8s.io"
	kindClusterRoleBinding = "ClusterRoleBinding.rbac.authorization.k8s.io"
)

func (o *object) id() protocol.ObjectID { return protocol.IDOf(o.ObjectReference) }

func (o *object) gvk() schema.GroupVersionKind { return protocol.KindOf(o.ObjectReference) }

// groupKind is the kind with its group, as in the constants above.
func (o *object) groupKind() string { return o.gvk().GroupKind().String() }

func (o *object) key(namespace string) client.ObjectKey {
	if o.kind.ClusterScoped {
		namespace = ""
	}
	return client.ObjectKey{Namespace: namespace, Name: o.Name}
}

// stage sorts objects, so that each is applied after its dependencies.
type stage int

const (
	stageDefinitions stage = iota
	// stageInputs is accounts, roles, config, claims and Services.
	stageInputs
	stageBindings
	stageWorkloads
	stageRest
)

func (o *object) stage() stage {
	switch o.groupKind() {
	case kindCRD, "PriorityClass.scheduling.k8s.io", "RuntimeClass.node.k8s.io", "StorageClass.storage.k8s.io", "IngressClass.networking.k8s.io":
		return stageDefinitions
	case "ServiceAccount", kindRole, kindClusterRole, kindSecret, "ConfigMap", "LimitRange", "PersistentVolume", kindClaim, kindService:
		return stageInputs
	case kindRoleBinding, kindClusterRoleBinding:
		return stageBindings
	}
	if o.isScaleTarget || inspect.MakesPods(o.ObjectReference) {
		return stageWorkloads
	}
	return stageRest
}

// holdsData reports whether deleting the object would lose data for good.
func (o *object) holdsData() bool {
	return protocol.HoldsData(o.gvk().GroupKind())
}

// kept reports whether the agent must never delete the object.
func (o *object) kept() bool {
	return o.unreadable || o.live != nil && protocol.Kept(o.gvk().GroupKind(), o.live.GetAnnotations())
}

func (o *object) configuresAdmission() bool { return o.gvk().Group == admissionv1.GroupName }

func (o *object) terminating() bool { return o.live != nil && o.live.GetDeletionTimestamp() != nil }

// field reads a string field of the desired object.
func (o *object) field(path ...string) string {
	value, _, _ := unstructured.NestedString(o.want.Object, path...)
	return value
}

func containsObject(objects []*object, ref v1alpha1.ObjectReference) bool {
	return slices.ContainsFunc(objects, func(o *object) bool { return protocol.SameObject(o.ObjectReference, ref) })
}
