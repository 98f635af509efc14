package applier

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

func rules(t *testing.T, text string) (parsed []rbacv1.PolicyRule) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("["+text+"]"), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestOnlyTheMissingRightsAreNamed(t *testing.T) {
	const pods = `{apiGroups: [""], resources: [pods], verbs: [get, list]}`
	needed := Rights{
		Namespaced: rules(t, pods+`, {apiGroups: [""], resources: [pods, nodes], verbs: [get, watch]}`),
		Cluster:    rules(t, pods+`, {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [a], verbs: [get, patch]}, {nonResourceURLs: [/metrics], verbs: [get]}`),
	}
	const want = "watch pods; get,watch nodes; get,list pods cluster-wide; get,patch clusterroles/a; get /metrics cluster-wide"
	if got := needed.Without(Rights{Namespaced: rules(t, pods)}).String(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if missing := needed.Without(needed); !missing.Empty() {
		t.Errorf("a holder of all rights still lacks %s", missing)
	}
}

func TestAllowsEscalation(t *testing.T) {
	const rbac = `apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], `
	for rule, want := range map[string]bool{
		rbac + `verbs: [create, patch]`:                                  false,
		rbac + `verbs: [bind], resourceNames: [view]`:                    false,
		`apiGroups: [apps], resources: ["*"], verbs: ["*"]`:              false,
		rbac + `verbs: [bind], resourceNames: ["system:auth-delegator"]`: false,
		rbac + `verbs: [bind], resourceNames: ["system:controller:a"]`:   true,
		rbac + `verbs: [patch], resourceNames: ["system:node"]`:          true,
		`apiGroups: [""], resources: [users], verbs: [impersonate]`:      true,
		rbac + `verbs: [bind]`:                                           true,
		rbac + `verbs: [bind], resourceNames: [cluster-admin]`:           true,
		rbac + `verbs: [escalate], resourceNames: [a]`:                   true,
		rbac + `verbs: ["*"], resourceNames: [a]`:                        true,
		`apiGroups: ["*"], resources: ["*"], verbs: ["*"]`:               true,
	} {
		if got := (Rights{Cluster: rules(t, "{"+rule+"}")}).AllowsEscalation(); got != want {
			t.Errorf("%s: got %t", rule, got)
		}
	}
}

func TestARuleThatMultipliesOutIsTooLargeToCompare(t *testing.T) {
	list := slices.Repeat([]string{"a"}, 1<<16)
	if !(Rights{Cluster: []rbacv1.PolicyRule{{Verbs: list, APIGroups: list, Resources: list, ResourceNames: list}}}).TooLargeToCompare() {
		t.Error("2^64 combinations pass")
	}
	if (Rights{Cluster: []rbacv1.PolicyRule{{Verbs: list[:8], APIGroups: list[:4], Resources: list[:50]}}}).TooLargeToCompare() {
		t.Error("a large operator's role doesn't pass")
	}
}
