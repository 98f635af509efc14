package e2e

import (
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
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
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
	w.env.Helper()
	for _, p := range w.awaitProblem(spoke, reason, append(parts, ": kubectl ")...).Problems {
		if p.Cluster == spoke && p.Reason == reason {
			words := strings.Fields(strings.ReplaceAll(commandInMessage.FindString(p.Message), "'", ""))
			out, err := w.env.fleet.Kubectl(w.env.ctx, "", append(words[1:], "--context", spoke)...)
			w.env.Must(err)
			return out
		}
	}
	return ""
}

// grant does what a Forbidden problem tells the spoke's owner to, and returns the grant.
func (w workload) grant(spoke string, parts ...string) string {
	w.env.Helper()
	grant := w.runAdvice(spoke, v1alpha1.ProblemForbidden, parts...)
	_, err := w.env.fleet.Kubectl(w.env.ctx, grant, "apply", "--context", spoke, "-f", "-")
	w.env.Must(err)
	return grant
}

func TestAClusterRoleWaitsForTheGrantThatItsProblemDescribes(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.applyWrapped(e.wrapUpstreamChart("fluent-bit.yaml"))
	role := client.ObjectKey{Name: "logs-fluent-bit"}
	for _, spoke := range e.fleet.SpokeNames() {
		w.awaitProblem(spoke, v1alpha1.ProblemForbidden, "ClusterRole logs-fluent-bit", "clusterroles/logs-fluent-bit")
		e.Must(check.Equal(e.appliedObjects(spoke), nil))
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
	set := get[appsv1.DaemonSet](e, e.spoke(eu2), "logs-fluent-bit")
	e.Must(check.Equal(set.Status.NumberReady, 3), e.spoke(eu2).Get(e.ctx, role, &rbacv1.ClusterRoleBinding{}), check.Equal(w.appliedBundle(eu2).Status.SuggestedGrant, ""))

	w.delete()
	if err := e.spoke(eu2).Get(e.ctx, role, &rbacv1.ClusterRole{}); client.IgnoreNotFound(err) != nil || err == nil {
		t.Errorf("the ClusterRole is left: %v", err)
	}
}

func TestATenantGainsNothingBeyondAdmin(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	e.excludeThisNamespace("privilegedNamespaces")
	e.Eventually("the hub has seen the selector", func() error { return check.Equal(e.cluster(eu1).Status.ObservedGeneration, e.cluster(eu1).Generation) })
	const hostPID = "hostPID: true"
	web, makesPods := deployment("web", "v1"), roleOf(`{apiGroups: [""], resources: [pods], verbs: [create]}`)

	for object, says := range map[string]string{
		deployment("second", "v1", hostPID): "Deployment second: host namespaces",
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "* * * * *", jobTemplate: {spec: {template: {spec: {
		  restartPolicy: Never, containers: [{name: c, image: v1, securityContext: {privileged: true}}]}}}}}}`: "CronJob nightly: ",
	} {
		e.applyManifests(divideWeb, web, object).awaitRefusal("spec.privilegedNamespaces", says)
	}

	w := e.applyManifests(divideWeb, web, runnerAccount, bindingTo("ClusterRole", "cluster-admin"))
	w.awaitProblem(eu1, v1alpha1.ProblemForbidden, "RoleBinding runner", "no grant is suggested")
	e.applyManifests(divideWeb, web, runnerAccount, roleOf(`{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`), bindingTo("Role", "runner"))
	w.awaitProblem(eu1, v1alpha1.ProblemForbidden, "Role runner", "no grant is suggested")
	e.Must(check.Equal(e.appliedObjects(eu1), nil), check.Equal(w.appliedBundle(eu1).Status.SuggestedGrant, ""))

	// The agent made this namespace, so it enforces baseline on pods that a carried account creates.
	e.applyManifests(divideWeb, web, runnerAccount, makesPods, bindingTo("Role", "runner")).awaitReady(shares{eu1: 1})
	runAs := func(overrides string) error {
		_, err := e.fleet.Kubectl(e.ctx, "", "run", "job", "--context", eu1, "--namespace", e.ns, "--as", "system:serviceaccount:"+e.ns+":runner",
			"--image=v1", "--dry-run=server", "--overrides", overrides)
		return err
	}
	e.Must(runAs("{}"), check.Contains(fmt.Sprint(runAs(`{"spec":{"hostPID":true}}`)), "violates PodSecurity"))
	out, _ := e.fleet.Kubectl(e.ctx, "", "auth", "can-i", "get", "secrets", "--context", eu1, "--namespace", metav1.NamespaceDefault, "--as", names.Applier(e.ns))
	e.Must(check.Equal(strings.TrimSpace(out), "no"))

	// The spoke's owner made this one.
	other := e.newNamespace()
	other.labelTenant("outside")
	other.openNamespace(eu1)
	for _, objects := range [][]string{{makesPods}, {bindingTo("ClusterRole", "edit")}} {
		w = other.applyManifests(onEU1, objects...)
		w.awaitProblem(eu1, v1alpha1.ProblemPodSecurityNotEnforced, "Role")
		other.Must(check.Equal(other.appliedObjects(eu1), nil))
	}
	w.runAdvice(eu1, v1alpha1.ProblemPodSecurityNotEnforced)
	w.awaitReady(shares{eu1: 1})
	other.kubectl("label", "--context", eu1, "namespace", other.ns, "pod-security.kubernetes.io/enforce-")
	w.awaitProblem(eu1, v1alpha1.ProblemPodSecurityNotEnforced)
}

func TestOnlyAnAdminWritesAManifestWorkload(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	for _, role := range []string{"admin", "edit"} {
		e.kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)
	}
	manifest := "{apiVersion: flotilla.dev/v1alpha1, " + e.manifestWorkloadYAML("w", divideWeb, deployment("web", "v1"))[1:]
	as := func(user string, args ...string) error {
		_, err := e.fleet.Kubectl(e.ctx, "---\n"+manifest, append(args, "--namespace", e.ns, "--as", user)...)
		return err
	}
	e.Eventually("admin may create one", func() error { return as("admin", "create", "-f", "-") })
	e.Eventually("edit may scale it", func() error { return as("edit", "scale", "manifestworkload/w", "--replicas=2") })
	for _, args := range [][]string{{"create", "-f", "-"}, {"delete", "-f", "-"}, {"label", "-f", "-", "a=b"}} {
		e.Must(check.Contains(fmt.Sprint(as("edit", args...)), "Forbidden"))
	}
}

func TestACustomResourceFollowsItsCarriedDefinition(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	group := e.ns + ".example.com"
	widget := `{apiVersion: ` + group + `/v1, kind: Widget, metadata: {name: one}, spec: {size: 1}}`
	crd := `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.` + group + `}, spec: {group: ` + group + `,
	  scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
	  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	w := e.applyManifests(onEU1, configMap("settings", "one"), widget)
	w.awaitProblem(eu1, v1alpha1.ProblemKindNotServed, "Widget one", group)
	e.Must(check.Equal(e.appliedObjects(eu1), nil))

	e.applyManifests(onEU1, configMap("settings", "one"), widget, crd)
	w.grant(eu1, "CustomResourceDefinition")
	w.awaitReady(shares{eu1: 1})
	e.kubectl("patch", "--context", eu1, "widgets."+group, "one", "--type=merge", "-p",
		`{"status":{"conditions":[{"type":"Stalled","status":"True","reason":"Jammed","message":"The gears are jammed"}]}}`)
	w.awaitProblem(eu1, v1alpha1.ProblemObjectUnhealthy, "Widget one: The gears are jammed")

	w.delete()
	e.Must(check.Equal(e.kubectl("get", "--context", eu1, "widgets."+group, "-o", "name"), ""))
}

// revokeAgentRights takes away the rights of eu-1's agent to some resources. It restarts the agent, because
// an open watch keeps working.
func (e *testEnv) revokeAgentRights(resources ...string) (restore func()) {
	e.Helper()
	role := &rbacv1.ClusterRole{}
	e.Must(e.spoke(eu1).Get(e.ctx, client.ObjectKey{Name: names.Agent}, role))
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
	e.Must(e.spoke(eu1).Update(e.ctx, role))
	restore = func() {
		role.Rules = shipped
		e.Must(e.spoke(eu1).Update(e.ctx, role))
	}
	e.Cleanup(func() {
		restore()
		e.restart(e.fleet.Spoke(eu1).Agent)
		e.awaitHeartbeats(eu1, 2)
	})
	e.restart(e.fleet.Spoke(eu1).Agent)
	return restore
}

func TestAForbiddenWatchHarmsOnlyWhatNeedsIt(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	e.apply(ytsaurus)
	runner := e.create("Runner", "w", "image: v1, "+onEU1)
	nodes := e.create("RemoteExecNodes", "nodes", execNodes+", coreImage: v1, instanceCount: 1, "+onEU1)
	runner.awaitReady(shares{eu1: 1})
	nodes.awaitReady(shares{eu1: 1})
	repairs := func() {
		e.Must(e.spoke(eu1).Delete(e.ctx, get[corev1.Service](e, e.spoke(eu1), "w")))
		e.Eventually("the Service is back", func() error { return e.spoke(eu1).Get(e.ctx, e.key("w"), &corev1.Service{}) })
	}

	restore := e.revokeAgentRights("statefulsets", "events", "nodes")
	nodes.awaitProblem(eu1, v1alpha1.ProblemForbidden, "statefulsets")
	repairs()
	runner.edit("replicas: 2")
	runner.awaitReady(shares{eu1: 2})
	extra := e.create("Runner", "extra", "image: v1, "+onEU1)
	extra.awaitReady(shares{eu1: 1})
	extra.delete()
	e.awaitHeartbeats(eu1, 2)
	restore()
	nodes.awaitReady(shares{eu1: 1})
}

func TestAnAgentThatCannotListPodsRepairsAndReportsNoneReady(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	pods := w.requirePods()

	e.revokeAgentRights("pods")
	e.Must(check.Equal(w.awaitProblem(eu1, v1alpha1.ProblemForbidden, "pods").ReadyReplicas, 0))
	e.Must(e.spoke(eu1).Delete(e.ctx, get[corev1.Service](e, e.spoke(eu1), "w")))
	e.Eventually("the Service is back", func() error { return e.spoke(eu1).Get(e.ctx, e.key("w"), &corev1.Service{}) })

	// The replica mustn't pass for an unready one, which a move would stop at once.
	e.holdPods(eu2)
	w.edit("placement: {clusterNames: [eu-2]}")
	w.awaitCondition(v1alpha1.ConditionPlaced, metav1.ConditionFalse, v1alpha1.ReasonMoving)
	e.awaitHeartbeats(eu1, 2)
	for uid := range pods {
		e.Must(check.Equal(w.podUIDs()[uid], pods[uid]))
	}
}
