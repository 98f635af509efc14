package manifests

import (
	"cmp"
	"regexp"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

var kindName = regexp.MustCompile(`^[A-Z][-A-Za-z0-9]{0,62}$`)

// checkObject refuses objects that a ManifestWorkload can't carry. The CRD refuses Secrets, and the
// spoke's API server validates everything else.
func checkObject(key string, o *unstructured.Unstructured, namespace string) error {
	path := pathOf(key)
	if err := checkIdentity(path, o); err != nil {
		return err
	}
	kind := o.GroupVersionKind().GroupKind()
	switch {
	case kind == runtimeschema.GroupKind{Kind: "Namespace"}:
		return field.Forbidden(path, "a Namespace can't be carried: the agent creates the workload's own")
	case kind.Group == v1alpha1.GroupVersion.Group:
		return field.Forbidden(path, "Flotilla's own kinds can't be carried: apply it at the hub")
	case Key(o) != key:
		return field.Invalid(path, text.Line(key, 128), "this object's key must be "+Key(o))
	case o.GetNamespace() != "" && o.GetNamespace() != namespace:
		return field.Invalid(path.Child("metadata", "namespace"), text.Line(o.GetNamespace(), 64), "must be absent, or the workload's own namespace")
	case len(o.GetOwnerReferences()) > 0:
		return field.Forbidden(path.Child("metadata", "ownerReferences"), "an owner's UID differs on each cluster, so the garbage collector would delete the object")
	case kind == runtimeschema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"} && o.GetName() == names.ApplierBinding:
		return field.Forbidden(path, "the agent uses that name; give the RoleBinding another")
	default:
		return nil
	}
}

// checkIdentity checks the object's type and metadata, so that the hub and the agent can't read them differently.
func checkIdentity(path *field.Path, o *unstructured.Unstructured) error {
	if err := schema.Decode(o.Object, &metav1.PartialObjectMetadata{}, path); err != nil {
		return err
	}
	version, err := runtimeschema.ParseGroupVersion(o.GetAPIVersion())
	switch name := o.GetName(); {
	case err != nil, len(validation.IsDNS1035Label(version.Version)) > 0, version.String() != o.GetAPIVersion(),
		version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0:
		return field.Invalid(path.Child("apiVersion"), text.Line(o.GetAPIVersion(), 64), "must be a group and version, such as apps/v1")
	case !kindName.MatchString(o.GetKind()):
		return field.Invalid(path.Child("kind"), text.Line(o.GetKind(), 64), "must be a kind, such as Deployment")
	case strings.HasSuffix(o.GetKind(), "List") && o.IsList():
		return field.Forbidden(path, "a List can't be carried: give each of its items a key of its own")
	case name == "":
		return field.Required(path.Child("metadata", "name"), "every object needs a fixed name")
	case len(name) > validation.DNS1123SubdomainMaxLength, len(content.IsPathSegmentName(name)) > 0, text.Line(name, len(name)) != name:
		return field.Invalid(path.Child("metadata", "name"), text.Line(name, 64), "is not a name that any kind allows")
	default:
		return nil
	}
}

// Autoscales returns the key of the Deployment or StatefulSet whose replicas o sets, or "". It recognizes
// any kind with a spec.scaleTargetRef, such as a HorizontalPodAutoscaler or KEDA's ScaledObject.
func Autoscales(o *unstructured.Unstructured) string {
	target := func(name string) string {
		value, _, _ := unstructured.NestedString(o.Object, "spec", "scaleTargetRef", name)
		return value
	}
	kind := cmp.Or(target("kind"), "Deployment")
	if target("name") == "" || kind != "Deployment" && kind != "StatefulSet" {
		return ""
	}
	return strings.ToLower(kind) + ".apps/" + target("name")
}
