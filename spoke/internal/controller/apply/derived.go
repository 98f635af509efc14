package apply

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// The API server derives some fields from others: imagePullPolicy from the image's tag, for example. A derived
// field has no manager, so an apply leaves it alone when its source changes. This file has the derived fields
// whose old value the API server accepts. findClashes finds those that it rejects. The others need nothing: they are
// derived only on a Pod (requests, hostPort), from a list's key (targetPort), or in an atomic list (a LimitRange's defaults).

// withDerivedFieldsReset returns the object to apply. In an edit, that is o.want plus an empty value for each
// derived field, which makes the API server derive it again. A field that someone else has set stays.
func withDerivedFieldsReset(o *object) *unstructured.Unstructured {
	applied := o.want.DeepCopy()
	// An earlier agent may have left stale values. An upgrade, a scale or a repair mustn't restart pods for them.
	if !isEdit(o) {
		return applied
	}
	agent, others := ownersOf(o.live)
	path, makesPods := podSpecPath(o)
	switch spec := mapAt(applied.Object, "spec"); {
	case o.groupKind() == kindPod:
		// A Pod's derived fields are immutable.
	case makesPods:
		pod, foreign := mapAt(applied.Object, path...), others.at(pathOf(path...))
		resetAccount(pod, foreign)
		resetPullPolicies(pod, foreign)
	case o.groupKind() == kindNetworkPolicy:
		// It has Egress only if the policy had egress rules when it was derived.
		setIfUnset(spec, others["f:spec"], "policyTypes", []any{})
	case o.groupKind() == kindService:
		resetIPFamilyPolicy(spec, agent["f:spec"], others["f:spec"])
		resetNodePorts(spec, others["f:spec"])
	}
	return applied
}

// isEdit reports whether the agent last applied o from another spec. An adoption is no edit, so it restarts no pod.
func isEdit(o *object) bool {
	return o.live != nil && !o.adopt && strings.TrimSuffix(o.live.GetAnnotations()[hashAnnotation], crowdedSuffix) != strings.TrimSuffix(o.hash, crowdedSuffix)
}

// podSpecPath returns the fields that lead to the pod spec of a built-in kind.
func podSpecPath(o *object) ([]string, bool) {
	path, ok := protocol.PodTemplatePath(o.gvk().GroupKind())
	return append(slices.Clone(path), "spec"), ok
}

// mapAt returns the map at path itself, and not a copy. It is nil if there is none.
func mapAt(object map[string]any, path ...string) map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	m, _ := value.(map[string]any)
	return m
}

func setIfUnset(m map[string]any, foreign fieldTree, name string, value any) {
	if m != nil && m[name] == nil && foreign["f:"+name] == nil {
		m[name] = value
	}
}

// resetAccount sets both serviceAccountName and its deprecated alias. The API server fills in either from the other.
func resetAccount(pod map[string]any, foreign fieldTree) {
	if account := accountOf(pod); pod != nil && (account != "" || foreign["f:serviceAccountName"] == nil) {
		pod["serviceAccountName"], pod["serviceAccount"] = account, account
	}
}

func accountOf(pod map[string]any) string {
	name, _ := pod["serviceAccountName"].(string)
	alias, _ := pod["serviceAccount"].(string)
	return cmp.Or(name, alias)
}

// hasStaleAccount reports whether o has kept an account that its spec no longer names. Release 1 left such objects.
func hasStaleAccount(o *object) bool {
	path, _ := podSpecPath(o)
	if inspect.ServiceAccountName(o.live) == "" || accountOf(mapAt(o.want.Object, path...)) != "" {
		return false
	}
	agent, others := ownersOf(o.live)
	name := pathOf(append(path, "serviceAccountName")...)
	return agent.at(name) == nil && others.at(name) == nil
}

// resetPullPolicies resets the pull policy of each container and image volume. It is derived from the image's tag.
func resetPullPolicies(pod map[string]any, foreign fieldTree) {
	for _, list := range []string{"initContainers", "containers", "volumes"} {
		items, _ := pod[list].([]any)
		for _, item := range items {
			fields, _ := item.(map[string]any)
			if foreignFields, _ := foreign["f:"+list].item(item); list == "volumes" {
				setIfUnset(mapAt(fields, "image"), foreignFields["f:image"], "pullPolicy", "")
			} else {
				setIfUnset(fields, foreignFields, "imagePullPolicy", "")
			}
		}
	}
}

// resetIPFamilyPolicy sets the policy that a new Service would get. An empty value wouldn't do: the API server then keeps the old policy.
func resetIPFamilyPolicy(spec map[string]any, agent, foreign fieldTree) {
	switch headless := wantsHeadless(spec); {
	case spec["type"] == string(corev1.ServiceTypeExternalName):
	case headless && len(mapAt(spec, "selector")) == 0:
		setIfUnset(spec, foreign, "ipFamilyPolicy", string(corev1.IPFamilyPolicyRequireDualStack))
	case headless || agent["f:ipFamilyPolicy"] != nil:
		setIfUnset(spec, foreign, "ipFamilyPolicy", string(corev1.IPFamilyPolicySingleStack))
	}
}

// resetNodePorts releases the node ports of a LoadBalancer that no longer asks for any.
func resetNodePorts(spec map[string]any, foreign fieldTree) {
	if allocate, set := spec["allocateLoadBalancerNodePorts"].(bool); allocate || !set {
		return
	}
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		fields, _ := port.(map[string]any)
		foreignFields, _ := foreign["f:ports"].item(port)
		setIfUnset(fields, foreignFields, "nodePort", int64(0))
	}
}

func wantsHeadless(spec map[string]any) bool {
	addresses, _ := spec["clusterIPs"].([]any)
	return spec["clusterIP"] == corev1.ClusterIPNone || len(addresses) > 0 && addresses[0] == corev1.ClusterIPNone
}

// staysHeadless returns the error for an immutable field if o is a headless Service whose manifest no longer is.
// The API server would accept that manifest, and keep the clusterIP None as if it were an allocated address.
func staysHeadless(o *object) error {
	live, ok := o.live.(*unstructured.Unstructured)
	if !ok || o.groupKind() != kindService || mapAt(live.Object, "spec")["clusterIP"] != corev1.ClusterIPNone ||
		wantsHeadless(mapAt(o.want.Object, "spec")) || o.field("spec", "type") == string(corev1.ServiceTypeExternalName) {
		return nil
	}
	return apierrors.NewInvalid(o.gvk().GroupKind(), o.Name, field.ErrorList{
		field.Invalid(field.NewPath("spec", "clusterIP"), o.field("spec", "clusterIP"), "field is immutable"),
	})
}

// claimStaleRollingUpdate has the next apply remove a rollingUpdate that was derived from an earlier strategy. An empty value doesn't clear a struct.
func (p *pass) claimStaleRollingUpdate(ctx context.Context, o *object) error {
	cached, ok := o.live.(*unstructured.Unstructured)
	// A DaemonSet gets a rollingUpdate under any type but OnDelete, and a StatefulSet only if it names no type.
	strategy := o.field("spec", "updateStrategy", "type")
	getsNone := o.groupKind() == kindDaemonSet && strategy == "OnDelete" || o.groupKind() == kindStatefulSet && strategy != ""
	path := []string{"spec", "updateStrategy", "rollingUpdate"}
	if !ok || !getsNone || mapAt(cached.Object, path...) == nil || mapAt(o.want.Object, path...) != nil {
		return nil
	}
	if agent, others := ownersOf(cached); agent.at(pathOf(path...)) != nil || others.at(pathOf(path...)) != nil {
		return nil
	}
	return p.claim(ctx, o, []fieldPath{pathOf(path...)})
}
