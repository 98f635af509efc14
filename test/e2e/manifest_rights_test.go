package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/names"
)

const runnerAccount = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}`

func roleOf(rule string) string {
	return `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: runner}, rules: [` + rule + `]}`
}

func bindingTo(kind, role string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: runner},
	  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %s}, subjects: [{kind: ServiceAccount, name: runner}]}`, kind, role)
}

var commandInMessage = regexp.MustCompile(`kubectl (get appliedbundle|label) .*$`)

// runAdvice runs on a spoke the command with which a problem's message ends.
func (w workload) runAdvice(spoke, reason string, parts ...string) string {
	w.s.Helper()
	for _, p := range w.awaitProblem(spoke, reason, append(parts, ": kubectl ")...).Problems {
		if p.Cluster == spoke && p.Reason == reason {
			words := strings.Fields(strings.ReplaceAll(commandInMessage.FindString(p.Message), "'", ""))
			out, err := w.s.fleet.Kubectl(w.s.ctx, "", append(words[1:], "--context", spoke)...)
			w.s.must(err)
			return out
		}
	}
	return ""
}

// grant does what a Forbidden problem tells the spoke's owner to, and returns the grant.
func (w workload) grant(spoke string, parts ...string) string {
	w.s.Helper()
	grant := w.runAdvice(spoke, v1alpha1.ProblemForbidden, parts...)
	_, err := w.s.fleet.Kubectl(w.s.ctx, grant, "apply", "--context", spoke, "-f", "-")
	w.s.must(err)
	return grant
}

func TestAClusterRoleWaitsForTheGrantThatItsProblemDescribes(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.install(s.chart("fluent-bit.yaml"))
	role := client.ObjectKey{Name: "logs-fluent-bit"}
	for _, spoke := range shared.SpokeNames() {
		w.awaitProblem(spoke, v1alpha1.ProblemForbidden, "ClusterRole logs-fluent-bit", "clusterroles/logs-fluent-bit")
		s.must(equal(s.carriedOn(spoke), nil))
	}
	var grant string
	for _, spoke := range []string{eu1, eu2} {
		grant = w.grant(spoke)
	}
	if regexp.MustCompile(`escalate|- bind|'\*'`).MatchString(grant) || strings.Count(grant, "resourceNames") != 2 {
		t.Errorf("the grant is wider than it needs to be:\n%s", grant)
	}
	// A share that was never applied goes without a grant.
	w.edit("placement: {clusterNames: [eu-1, eu-2]}")
	w.awaitReady(shares{eu1: 1, eu2: 1})
	set := get[appsv1.DaemonSet](s, s.spoke(eu2), "logs-fluent-bit")
	s.must(errors.Join(equal(set.Status.NumberReady, 3), s.spoke(eu2).Get(s.ctx, role, &rbacv1.ClusterRoleBinding{}), equal(w.applied(eu2).Status.SuggestedGrant, "")))

	w.delete()
	if err := s.spoke(eu2).Get(s.ctx, role, &rbacv1.ClusterRole{}); client.IgnoreNotFound(err) != nil || err == nil {
		t.Errorf("the ClusterRole is left: %v", err)
	}
}

func TestATenantGainsNothingBeyondAdmin(t *testing.T) {
	s := begin(t)
	s.admitOnlyOthers("privilegedNamespaces")
	s.eventually("the hub has seen the selector", func() error { return equal(s.cluster(eu1).Status.ObservedGeneration, s.cluster(eu1).Generation) })
	const hostPID = "hostPID: true"
	web, makesPods := deployment("web", "v1"), roleOf(`{apiGroups: [""], resources: [pods], verbs: [create]}`)

	for object, says := range map[string]string{
		deployment("second", "v1", hostPID): "Deployment second: host namespaces",
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "* * * * *", jobTemplate: {spec: {template: {spec: {
		  restartPolicy: Never, containers: [{name: c, image: v1, securityContext: {privileged: true}}]}}}}}}`: "CronJob nightly: ",
	} {
		s.carry(divideWeb, web, object).awaitRefusal("spec.privilegedNamespaces", says)
	}

	w := s.carry(divideWeb, web, runnerAccount, bindingTo("ClusterRole", "cluster-admin"))
	w.awaitProblem(eu1, v1alpha1.ProblemForbidden, "RoleBinding runner", "no grant is suggested")
	s.carry(divideWeb, web, runnerAccount, roleOf(`{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`), bindingTo("Role", "runner"))
	w.awaitProblem(eu1, v1alpha1.ProblemForbidden, "Role runner", "no grant is suggested")
	s.must(errors.Join(equal(s.carriedOn(eu1), nil), equal(w.applied(eu1).Status.SuggestedGrant, "")))

	// The agent made this namespace, so it holds the pods of a carried account to baseline.
	s.carry(divideWeb, web, runnerAccount, makesPods, bindingTo("Role", "runner")).awaitReady(shares{eu1: 1})
	runAs := func(overrides string) error {
		_, err := s.fleet.Kubectl(s.ctx, "", "run", "job", "--context", eu1, "--namespace", s.ns, "--as", "system:serviceaccount:"+s.ns+":runner",
			"--image=v1", "--dry-run=server", "--overrides", overrides)
		return err
	}
	s.must(errors.Join(runAs("{}"), contains(fmt.Sprint(runAs(`{"spec":{"hostPID":true}}`)), "violates PodSecurity")))
	out, _ := s.fleet.Kubectl(s.ctx, "", "auth", "can-i", "get", "secrets", "--context", eu1, "--namespace", metav1.NamespaceDefault, "--as", names.Applier(s.ns))
	s.must(equal(strings.Contains(out, "yes"), false))

	// The spoke's owner made this one.
	other := begin(t)
	other.labelTenant("outside")
	other.openNamespace(eu1)
	for _, objects := range [][]string{{makesPods}, {bindingTo("ClusterRole", "edit")}} {
		w = other.carry(onEU1, objects...)
		w.awaitProblem(eu1, v1alpha1.ProblemPodSecurityNotEnforced, "Role")
		other.must(equal(other.carriedOn(eu1), nil))
	}
	w.runAdvice(eu1, v1alpha1.ProblemPodSecurityNotEnforced)
	w.awaitReady(shares{eu1: 1})
	other.kubectl("label", "--context", eu1, "namespace", other.ns, "pod-security.kubernetes.io/enforce-")
	w.awaitProblem(eu1, v1alpha1.ProblemPodSecurityNotEnforced)
}

func TestOnlyAnAdminWritesAManifestWorkload(t *testing.T) {
	t.Parallel()
	s := begin(t)
	for _, role := range []string{"admin", "edit"} {
		s.kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)
	}
	manifest := "{apiVersion: flotilla.dev/v1alpha1, " + s.carrying("w", divideWeb, deployment("web", "v1"))[1:]
	as := func(user string, args ...string) error {
		_, err := s.fleet.Kubectl(s.ctx, "---\n"+manifest, append(args, "--namespace", s.ns, "--as", user)...)
		return err
	}
	s.eventually("admin may create one", func() error { return as("admin", "create", "-f", "-") })
	s.eventually("edit may scale it", func() error { return as("edit", "scale", "manifestworkload/w", "--replicas=2") })
	for _, args := range [][]string{{"create", "-f", "-"}, {"delete", "-f", "-"}, {"label", "-f", "-", "a=b"}} {
		s.must(contains(fmt.Sprint(as("edit", args...)), "Forbidden"))
	}
}

func TestACustomResourceFollowsItsCarriedDefinition(t *testing.T) {
	t.Parallel()
	s := begin(t)
	group := s.ns + ".example.com"
	widget := `{apiVersion: ` + group + `/v1, kind: Widget, metadata: {name: one}, spec: {size: 1}}`
	crd := `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.` + group + `}, spec: {group: ` + group + `,
	  scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
	  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	w := s.carry(onEU1, configMap("settings", "one"), widget)
	w.awaitProblem(eu1, v1alpha1.ProblemKindNotServed, "Widget one", group)
	s.must(equal(s.carriedOn(eu1), nil))

	s.carry(onEU1, configMap("settings", "one"), widget, crd)
	w.grant(eu1, "CustomResourceDefinition")
	w.awaitReady(shares{eu1: 1})
	s.kubectl("patch", "--context", eu1, "widgets."+group, "one", "--type=merge", "-p",
		`{"status":{"conditions":[{"type":"Stalled","status":"True","reason":"Jammed","message":"The gears are jammed"}]}}`)
	w.awaitProblem(eu1, v1alpha1.ProblemObjectUnhealthy, "Widget one: The gears are jammed")

	w.delete()
	s.must(equal(s.kubectl("get", "--context", eu1, "widgets."+group, "-o", "name"), ""))
}

// revoke takes from the agent on eu-1 its rights to some resources, and restarts it, since an open watch outlasts its right.
func (s *story) revoke(resources ...string) (restore func()) {
	s.Helper()
	role := &rbacv1.ClusterRole{}
	s.must(s.spoke(eu1).Get(s.ctx, client.ObjectKey{Name: names.Agent}, role))
	shipped := role.DeepCopy().Rules
	for i := range role.Rules {
		for j, resource := range role.Rules[i].Resources {
			for _, revoked := range resources {
				if resource == revoked {
					role.Rules[i].Resources[j] = "nothing"
				}
			}
		}
	}
	s.must(s.spoke(eu1).Update(s.ctx, role))
	restore = func() {
		role.Rules = shipped
		s.must(s.spoke(eu1).Update(s.ctx, role))
	}
	s.Cleanup(func() {
		restore()
		s.restart(s.fleet.Spoke(eu1).Agent)
		s.awaitBeats(eu1, 2)
	})
	s.restart(s.fleet.Spoke(eu1).Agent)
	return restore
}

func TestAForbiddenWatchHarmsOnlyWhatNeedsIt(t *testing.T) {
	s := begin(t)
	s.apply(ytsaurus)
	runner := s.create("Runner", "w", "image: v1, "+onEU1)
	nodes := s.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 1, "+onEU1)
	runner.awaitReady(shares{eu1: 1})
	nodes.awaitReady(shares{eu1: 1})
	repairs := func() {
		s.must(s.spoke(eu1).Delete(s.ctx, get[corev1.Service](s, s.spoke(eu1), "w")))
		s.eventually("the Service is back", func() error { return s.spoke(eu1).Get(s.ctx, s.key("w"), &corev1.Service{}) })
	}

	restore := s.revoke("statefulsets", "events", "nodes")
	nodes.awaitProblem(eu1, v1alpha1.ProblemForbidden, "statefulsets")
	repairs()
	runner.edit("replicas: 2")
	runner.awaitReady(shares{eu1: 2})
	extra := s.create("Runner", "extra", "image: v1, "+onEU1)
	extra.awaitReady(shares{eu1: 1})
	extra.delete()
	s.awaitBeats(eu1, 2)
	restore()
	nodes.awaitReady(shares{eu1: 1})
}

func TestWithoutItsPodsTheAgentRepairsAndVouchesForNothing(t *testing.T) {
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	pods := w.podUIDs()

	s.revoke("pods")
	s.must(equal(w.awaitProblem(eu1, v1alpha1.ProblemForbidden, "pods").ReadyReplicas, 0))
	s.must(s.spoke(eu1).Delete(s.ctx, get[corev1.Service](s, s.spoke(eu1), "w")))
	s.eventually("the Service is back", func() error { return s.spoke(eu1).Get(s.ctx, s.key("w"), &corev1.Service{}) })

	// The replica mustn't pass for an unready one, which a move would stop at once.
	s.hold(eu2)
	w.edit("placement: {clusterNames: [eu-2]}")
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonMoving)
	s.awaitBeats(eu1, 2)
	for uid := range pods {
		s.must(equal(w.podUIDs()[uid], pods[uid]))
	}
}
