package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/problems"
)

// deferForbidden collects the objects, so that one Problem and one grant cover them all.
func (s *manifestSteps) deferForbidden(o *object) bool {
	s.forbidden = append(s.forbidden, o)
	return true
}

// explainForbidden names the rights that the applier lacks, and returns the grant to suggest, if any.
func (s *manifestSteps) explainForbidden(ctx context.Context) (string, error) {
	if len(s.forbidden) == 0 {
		return "", nil
	}
	// Each retry costs the spoke a few forbidden requests for each object.
	s.requeueAfter(max(pollInterval, time.Duration(len(s.forbidden))*time.Second))
	if bound, err := s.bind(ctx, s.applier.Rebind); !bound {
		return "", err
	}
	granted, err := s.applier.CurrentRights(ctx)
	if err != nil {
		return "", err
	}
	first, needed := s.forbidden[0], neededRights(s.desired, s.forbidden)
	var missing applier.Rights
	if !needed.TooLargeToCompare() {
		missing = needed.Without(granted)
	}
	report := func(details, advice string) {
		opening := fmt.Sprintf("The applier of namespace %s lacks rights for %s: ", s.namespace(), text.Line(first.String(), 80))
		message := opening + text.Line(details, v1alpha1.MaxMessageLength-len(opening)-len(advice)-2) + ". " + advice
		s.result.Problems = append(s.result.Problems, v1alpha1.Problem{Reason: v1alpha1.ProblemForbidden, Count: int32(len(s.forbidden)), Message: message})
	}
	switch {
	case missing.Empty():
		report(describeError(first, first.err).Error(), "The spoke's owner can bind a role to "+names.Applier(s.namespace())+".")
		return "", nil
	case missing.AllowsEscalation():
		report(missing.String(), "Whoever held these could take any right, so no grant is suggested. Narrow the role, or have the spoke's owner apply it.")
		return "", nil
	}
	report(missing.String(), fmt.Sprintf("The spoke's owner can review this grant there, and kubectl apply it: "+
		"kubectl get appliedbundle -n %s %s -o jsonpath='{.status.suggestedGrant}'", names.AgentNamespace, s.bundle.Name))
	return missing.Manifests(s.bundle.Spec.Workload)
}

// neededRights lists the rights that the applier needs to apply the desired objects, and to delete the forbidden stale ones.
func neededRights(desired, forbidden []*object) applier.Rights {
	var needed applier.Rights
	for _, o := range slices.Concat(forbidden, desired) {
		resource, clusterScoped := o.kind.Resource, o.kind.ClusterScoped
		if crd := crdFor(o, desired); crd != nil {
			resource, clusterScoped = crd.field("spec", "names", "plural"), crd.field("spec", "scope") == "Cluster"
		}
		if resource == "" {
			continue
		}
		verbs := []string{"get", "list", "watch"}
		if o.want != nil || o.isScaleTarget {
			verbs = append(verbs, "create", "patch")
		}
		if !o.holdsData() {
			verbs = append(verbs, "delete")
		}
		needed.Add(clusterScoped, rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{o.gvk().Group}, Resources: []string{resource}, ResourceNames: []string{o.Name}})
		if o.want != nil {
			addGranted(&needed, o, desired)
		}
	}
	return needed
}

// addGranted adds what a role or binding hands out. Kubernetes lets only the holder of a right grant it.
func addGranted(needed *applier.Rights, o *object, desired []*object) {
	switch kind := o.groupKind(); kind {
	case kindRole, kindClusterRole:
		var role rbacv1.Role
		// The dry run reports a role that doesn't decode.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.want.Object, &role)
		needed.Add(kind == kindClusterRole, role.Rules...)
	case kindRoleBinding, kindClusterRoleBinding:
		if problems.LacksRight(o.err) && boundRole(o, desired) == nil {
			needed.Add(kind == kindClusterRoleBinding, rbacv1.PolicyRule{
				Verbs: []string{"bind"}, APIGroups: []string{rbacv1.GroupName},
				Resources: []string{strings.ToLower(o.field("roleRef", "kind")) + "s"}, ResourceNames: []string{o.field("roleRef", "name")},
			})
		}
	}
}
