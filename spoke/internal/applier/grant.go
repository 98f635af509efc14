package applier

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Rights are RBAC rules in a workload's namespace, and across the cluster.
type Rights struct {
	Namespaced, Cluster []rbacv1.PolicyRule
}

// Add adds rules in one of the two scopes.
func (r *Rights) Add(clusterWide bool, rules ...rbacv1.PolicyRule) {
	if clusterWide {
		r.Cluster = append(r.Cluster, rules...)
	} else {
		r.Namespaced = append(r.Namespaced, rules...)
	}
}

// CurrentRights asks the spoke which rights the applier has.
func (a *Applier) CurrentRights(ctx context.Context) (Rights, error) {
	var granted Rights
	// No RoleBinding in the appliers' own namespace names an applier, so the rights there are the cluster-wide rights.
	for clusterWide, namespace := range map[bool]string{false: a.namespace, true: names.ApplierNamespace} {
		review, err := a.reviews.SelfSubjectRulesReviews().Create(ctx,
			&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}, metav1.CreateOptions{})
		if err != nil {
			return Rights{}, fmt.Errorf("asking which rights the applier has: %w", err)
		}
		for _, r := range review.Status.ResourceRules {
			granted.Add(clusterWide, rbacv1.PolicyRule{Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames})
		}
		for _, r := range review.Status.NonResourceRules {
			granted.Add(clusterWide, rbacv1.PolicyRule{Verbs: r.Verbs, NonResourceURLs: r.NonResourceURLs})
		}
	}
	return granted, nil
}

// maxCombinations bounds the comparison of rights, which multiplies out the lists of each rule. A tenant writes those lists.
const maxCombinations = 10000

// TooLargeToCompare reports whether r is too large to compare.
func (r Rights) TooLargeToCompare() bool {
	total := 0
	for _, rule := range slices.Concat(r.Namespaced, r.Cluster) {
		product := len(rule.Verbs)
		for _, n := range []int{len(rule.APIGroups), len(rule.Resources) + len(rule.NonResourceURLs), len(rule.ResourceNames)} {
			product = min(product*max(1, n), maxCombinations+1)
		}
		total += product
	}
	return total > maxCombinations
}

// Without returns the rights of r that granted doesn't cover.
func (r Rights) Without(granted Rights) Rights {
	return Rights{Namespaced: uncovered(r.Namespaced, granted.Namespaced), Cluster: uncovered(r.Cluster, granted.Cluster)}
}

// uncovered returns one rule for each resource and name.
func uncovered(needed, granted []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	_, singleVerbRules := validation.Covers(granted, needed)
	var rules []rbacv1.PolicyRule
	position := map[string]int{}
	for _, single := range singleVerbRules {
		i, seen := position[targetOf(single)]
		switch {
		case !seen:
			position[targetOf(single)] = len(rules)
			rules = append(rules, single)
		case !slices.Contains(rules[i].Verbs, single.Verbs[0]):
			rules[i].Verbs = append(rules[i].Verbs, single.Verbs[0])
		}
	}
	return rules
}

// targetOf names what a rule with one resource is about, as kubectl would: clusterroles.rbac.authorization.k8s.io/logs.
func targetOf(rule rbacv1.PolicyRule) string {
	target := strings.Join(slices.Concat(rule.NonResourceURLs, rule.Resources), "")
	if group := strings.Join(rule.APIGroups, ""); group != "" {
		target += "." + group
	}
	return strings.Join(append([]string{target}, rule.ResourceNames...), "/")
}

// Empty reports whether there is no rule.
func (r Rights) Empty() bool { return len(r.Namespaced)+len(r.Cluster) == 0 }

// String lists the result of Without in a few words for each rule.
func (r Rights) String() string {
	var parts []string
	for i, rule := range slices.Concat(r.Namespaced, r.Cluster) {
		part := strings.Join(rule.Verbs, ",") + " " + strings.Replace(targetOf(rule), "."+rbacv1.GroupName, "", 1)
		if i >= len(r.Namespaced) && len(rule.ResourceNames) == 0 {
			part += " cluster-wide"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

// AllowsEscalation reports whether whoever holds r could give itself any other right.
func (r Rights) AllowsEscalation() bool {
	allows := func(values []string, wanted ...string) bool {
		return slices.ContainsFunc(values, func(v string) bool { return v == "*" || slices.Contains(wanted, v) })
	}
	impersonates := slices.ContainsFunc(r.Cluster, func(rule rbacv1.PolicyRule) bool {
		return allows(rule.Verbs, "impersonate") && allows(rule.APIGroups, "") && allows(rule.Resources, "users", "groups", "serviceaccounts")
	})
	return impersonates || slices.ContainsFunc(slices.Concat(r.Namespaced, r.Cluster), func(rule rbacv1.PolicyRule) bool {
		if !allows(rule.APIGroups, rbacv1.GroupName) {
			return false
		}
		builtIn := slices.ContainsFunc(rule.ResourceNames, controlPlaneRole.MatchString)
		return builtIn && allows(rule.Verbs, "bind", "patch", "update", "delete") ||
			allows(rule.Resources, "roles", "clusterroles") && (allows(rule.Verbs, "escalate") || allows(rule.Verbs, "bind") && len(rule.ResourceNames) == 0)
	})
}

// controlPlaneRole matches the roles and bindings that Kubernetes itself runs on.
var controlPlaneRole = regexp.MustCompile(`^(cluster-admin|system:(controller:.*|kube-controller-manager|kube-scheduler|node))$`)

// Manifests returns roles and bindings that give r to a workload's applier. Their names end in a hash
// of the rules, so a later grant adds to an earlier one.
func (r Rights) Manifests(workload v1alpha1.WorkloadReference) (string, error) {
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: names.ApplierNamespace, Name: workload.Namespace}}
	name := fmt.Sprintf("flotilla:%s:%s:%s", workload.Namespace, workload.Name, names.Hash(8, r.String()))
	var documents []string
	for _, scope := range []struct {
		kind, namespace string
		rules           []rbacv1.PolicyRule
	}{{"Role", workload.Namespace, r.Namespaced}, {"ClusterRole", "", r.Cluster}} {
		if len(scope.rules) == 0 {
			continue
		}
		typeOf := func(kind string) metav1.TypeMeta {
			return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
		}
		metadata := metav1.ObjectMeta{Namespace: scope.namespace, Name: name}
		// The cluster-scoped kinds have the same fields.
		role, err := yaml.Marshal(rbacv1.Role{TypeMeta: typeOf(scope.kind), ObjectMeta: metadata, Rules: scope.rules})
		if err != nil {
			return "", err
		}
		binding, err := yaml.Marshal(rbacv1.RoleBinding{
			TypeMeta: typeOf(scope.kind + "Binding"), ObjectMeta: metadata,
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: scope.kind, Name: name}, Subjects: subjects,
		})
		if err != nil {
			return "", err
		}
		documents = append(documents, string(role), string(binding))
	}
	return strings.Join(documents, "---\n"), nil
}
