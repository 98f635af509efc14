package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/secrets"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/applier"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
)

// failObject notes why an object can't be read or written, as the problem that names the cause.
func (p *pass) failObject(o *object, err error) {
	o.err, p.result.Done = err, false
	switch {
	case errors.Is(err, cache.ErrNotSynced):
		p.waitFor("the watch of each " + o.Kind)
		return
	case statuswriter.IsStaleWrite(err):
		p.waitFor("a current view of " + o.String())
		return
	case errors.Is(err, discovery.ErrNotServed):
		p.addProblem(v1alpha1.ProblemKindNotServed, fmt.Sprintf("%s can't be applied: the spoke serves no %s of %s. Install its CRD there, or use a version that it serves.",
			o, o.Kind, o.APIVersion))
	case applier.LacksRight(err) && p.applier != nil:
		// One message covers them all, at the end of the pass.
		p.forbidden = append(p.forbidden, o)
		return
	case applier.LacksRight(err):
		p.addProblem(v1alpha1.ProblemForbidden, "The agent lacks a right, which kubectl flotilla join restores: "+describeError(o, err).Error())
	case cache.IsWatchError(err):
		p.addProblem(v1alpha1.ProblemWatchFailed, fmt.Sprintf("%s can't be kept as ordered: %v", o, err))
	default:
		p.addProblem(v1alpha1.ProblemApplyFailed, describeError(o, err).Error())
	}
	p.requeueAfter(pollInterval)
}

func describeError(o *object, err error) error {
	if o.groupKind() == kindSecret && !cache.IsWatchError(err) {
		err = secrets.Redact(err)
	}
	if o.want == nil {
		return fmt.Errorf("deleting %s: %w", o, err)
	}
	return fmt.Errorf("applying %s: %w", o, err)
}

func anyFailed(objects []*object) bool {
	return slices.ContainsFunc(objects, func(o *object) bool { return o.err != nil })
}

// explainForbidden names the rights that the applier lacks, and returns the grant to suggest, if any.
func (p *pass) explainForbidden(ctx context.Context) (string, error) {
	if len(p.forbidden) == 0 {
		return "", nil
	}
	// Each look costs the spoke a few refused requests for each object.
	p.requeueAfter(max(pollInterval, time.Duration(len(p.forbidden))*time.Second))
	if bound, err := p.bind(ctx, p.applier.Rebind); !bound {
		return "", err
	}
	granted, err := p.applier.CurrentRights(ctx)
	if err != nil {
		return "", err
	}
	first, needed := p.forbidden[0], neededRights(p.desired, p.forbidden)
	var missing applier.Rights
	if !needed.TooLargeToCompare() {
		missing = needed.Without(granted)
	}
	report := func(details, advice string) {
		opening := fmt.Sprintf("The applier of namespace %s lacks rights for %s: ", p.namespace(), text.Line(first.String(), 80))
		message := opening + text.Line(details, v1alpha1.MaxMessageLength-len(opening)-len(advice)-2) + ". " + advice
		p.result.Problems = append(p.result.Problems, v1alpha1.Problem{Reason: v1alpha1.ProblemForbidden, Count: int32(len(p.forbidden)), Message: message})
	}
	switch {
	case missing.Empty():
		report(describeError(first, first.err).Error(), "The spoke's owner can bind a role to "+names.Applier(p.namespace())+".")
		return "", nil
	case missing.AllowsEscalation():
		report(missing.String(), "Whoever held these could take any right, so no grant is suggested. Narrow the role, or have the spoke's owner apply it.")
		return "", nil
	}
	report(missing.String(), fmt.Sprintf("The spoke's owner can review this grant there, and kubectl apply it: "+
		"kubectl get appliedbundle -n %s %s -o jsonpath='{.status.suggestedGrant}'", names.AgentNamespace, p.bundle.Name))
	return missing.Manifests(p.bundle.Spec.Workload)
}

// neededRights lists what the applier needs for the ordered objects, and to delete the forbidden ones that aren't ordered.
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
		// The dry run reports one that doesn't decode.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(o.want.Object, &role)
		needed.Add(kind == kindClusterRole, role.Rules...)
	case kindRoleBinding, kindClusterRoleBinding:
		if applier.LacksRight(o.err) && boundRole(o, desired) == nil {
			needed.Add(kind == kindClusterRoleBinding, rbacv1.PolicyRule{
				Verbs: []string{"bind"}, APIGroups: []string{rbacv1.GroupName},
				Resources: []string{strings.ToLower(o.field("roleRef", "kind")) + "s"}, ResourceNames: []string{o.field("roleRef", "name")},
			})
		}
	}
}
