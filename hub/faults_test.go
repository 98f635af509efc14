package hub

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

func (e *testEnv) patchMetadata(obj client.Object, fields string) {
	e.Helper()
	patch, err := yaml.YAMLToJSON([]byte("metadata: {" + fields + "}"))
	must(e.T, err)
	must(e.T, e.admin.Patch(e.ctx, obj, client.RawPatch(types.MergePatchType, patch)))
}

func (e *testEnv) parse(manifest string) *unstructured.Unstructured {
	e.Helper()
	u := &unstructured.Unstructured{}
	must(e.T, yaml.Unmarshal([]byte(manifest), u))
	return u
}

// refuse has the API server refuse some of the hub's calls, until allow is called. probe makes such a call as a dry run.
func (e *testEnv) refuse(operation, resources string, probe func(client.Client) error) (allow func()) {
	e.Helper()
	const header = `apiVersion: admissionregistration.k8s.io/v1, metadata: {name: %[1]s}, `
	must(e.T, e.admin.Create(e.ctx, e.parse(fmt.Sprintf(`{`+header+`kind: ValidatingAdmissionPolicy, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [flotilla.dev], apiVersions: ["*"], operations: [%s], resources: [%s]}]},
		validations: [{expression: "!request.dryRun && !request.userInfo.username.endsWith(':flotilla-hub')", message: not today}]}}`,
		e.namespace, operation, resources))))
	binding := e.parse(fmt.Sprintf(`{`+header+`kind: ValidatingAdmissionPolicyBinding, spec: {policyName: %[1]s, validationActions: [Deny]}}`, e.namespace))
	must(e.T, e.admin.Create(e.ctx, binding))
	allow = func() { must(e.T, client.IgnoreNotFound(e.admin.Delete(e.ctx, binding))) }
	e.Cleanup(allow)
	e.eventually("the policy is in force", func() error {
		return equal(strings.Contains(fmt.Sprint(probe(client.NewDryRunClient(e.admin))), "not today"), true)
	})
	return allow
}

// retryUntil is eventually with a faster clock, so that the hub's slowest retries run.
func (e *testEnv) retryUntil(what string, check func() error) {
	e.Helper()
	e.eventually(what, func() error {
		err := check()
		if err != nil {
			e.clock.Step(100 * time.Millisecond)
		}
		return err
	})
}

func readyCondition(conditions []metav1.Condition, reason, text string) error {
	if c := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); c == nil || c.Reason != reason || !strings.Contains(c.Message, text) {
		return fmt.Errorf("the condition is %v, want %s with %q", c, reason, text)
	}
	return nil
}

// revisions lists the ControllerRevisions in the test's namespace.
func (e *testEnv) revisions() []appsv1.ControllerRevision {
	var list appsv1.ControllerRevisionList
	must(e.T, e.admin.List(e.ctx, &list, client.InNamespace(e.namespace)))
	return list.Items
}

func TestLostLabelsAreRestored(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	e.create(e.parse(`{apiVersion: v1, kind: Secret, stringData: {a: b},
		metadata: {name: key, namespace: ` + e.namespace + `, labels: {flotilla.dev/propagate: "true"}}}`))
	w := e.deploy("image: v1, envFrom: [{secretRef: {name: key}}]", a)
	older := &e.revisions()[0]
	w.edit("image: v2")
	newer := &e.revisions()[0]
	if newer.Name == older.Name {
		newer = &e.revisions()[1]
	}
	bundle := w.bundle(a)
	generation := bundle.Generation
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: bundle.Namespace, Name: bundle.Spec.Secrets[0]}}
	agent := metav1.ObjectMeta{Namespace: bundle.Namespace, Name: names.Agent}

	const all, managedBy = "labels: null", "labels: {app.kubernetes.io/managed-by: null}"
	for _, c := range []struct {
		obj  client.Object
		loss string
	}{
		{newer, managedBy}, {newer, all}, {newer, "ownerReferences: null"}, {older, managedBy}, {older, "labels: {flotilla.dev/revision: other}"},
		{bundle, all},
		{secret, all}, {secret, "labels: {flotilla.dev/propagate: null}"}, {secret, "labels: {flotilla.dev/bundle: null}"},
		{&coordinationv1.Lease{ObjectMeta: agent}, all}, {&rbacv1.RoleBinding{ObjectMeta: agent}, all},
		{&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: bundle.Namespace}}, managedBy},
	} {
		must(t, e.get(c.obj))
		describe := func() string { return fmt.Sprint(c.obj.GetUID(), c.obj.GetLabels(), len(c.obj.GetOwnerReferences())) }
		before := describe()
		e.patchMetadata(c.obj, c.loss)
		e.retryUntil(fmt.Sprintf("a %T recovers from %s", c.obj, c.loss), func() error {
			c.obj.SetLabels(nil)
			return errors.Join(e.get(c.obj), equal(describe(), before))
		})
	}
	must(t, equal(bundle.Generation, generation))
	w.edit("replicas: 3")
	must(t, equal(w.bundle(a).Spec.Replicas, 3))

	// The hub can't tell its namespace from someone else's, so it asks for the label.
	e.patchMetadata(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: bundle.Namespace}}, managedBy)
	e.retryUntil("the cluster says what to do", func() error {
		return readyCondition(a.status().Conditions, v1alpha1.ReasonHeartbeat, "kubectl label --overwrite namespace "+bundle.Namespace)
	})
}

func TestALastingAlreadyExistsIsAHubError(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	w := e.deploy("image: v1", a)
	taken := &e.revisions()[0]
	e.patchMetadata(taken, "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: other, uid: other, controller: true}]")
	e.retryUntil("the error shows", func() error { return readyCondition(w.status().Conditions, v1alpha1.ReasonHubError, "already exists") })

	must(t, e.admin.Delete(e.ctx, taken))
	e.retryUntil("the error clears", func() error { return readyCondition(w.status().Conditions, v1alpha1.ReasonReady, "") })
}

func TestAnUnlabelledSecretWithOtherDataIsLeftAlone(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	e.create(e.parse(`{apiVersion: v1, kind: Secret, stringData: {a: b},
		metadata: {name: key, namespace: ` + e.namespace + `, labels: {flotilla.dev/propagate: "true"}}}`))
	w := e.deploy("image: v1, envFrom: [{secretRef: {name: key}}]", a)
	other := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: names.HubNamespace, Name: w.bundle(a).Spec.Secrets[0]}}
	must(t, e.admin.Update(e.ctx, other))
	e.eventually("the error shows", func() error {
		return readyCondition(w.status().Conditions, v1alpha1.ReasonHubError, "a different Secret")
	})
	must(t, errors.Join(e.get(other), equal(len(other.Data)+len(other.Labels), 0)))
}

func TestARefusedFinalizerShowsInEveryKindsStatus(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	allow := e.refuse("UPDATE", "runners, resourcebundlestates, remoteytsaurus, remoteclusters", func(c client.Client) error {
		return c.Patch(e.ctx, a.object(), client.RawPatch(types.MergePatchType, []byte(`{}`)))
	})
	// Deletions need the hub's patches.
	defer allow()
	for _, fields := range []string{
		`kind: Runner, spec: {image: v1}`,
		`kind: ResourceBundleState, spec: {selector: {matchLabels: {a: b}}}`,
		`kind: RemoteYtsaurus, spec: {primaryMaster: {cellTag: 1, hostAddresses: [master.example.com]}}`,
	} {
		obj := e.parse(fmt.Sprintf(`{apiVersion: flotilla.dev/v1alpha1, metadata: {namespace: %s, name: w}, %s}`, e.namespace, fields))
		must(t, e.admin.Create(e.ctx, obj))
		e.eventually(obj.GetKind()+" shows the error", func() error {
			err, status := e.get(obj), fmt.Sprint(obj.Object["status"])
			return errors.Join(err, equal(strings.Contains(status, "not today") && strings.Contains(status, v1alpha1.ReasonHubError), true))
		})
		must(t, e.admin.Delete(e.ctx, obj))
	}
	var bundles v1alpha1.BundleList
	must(t, errors.Join(e.admin.List(e.ctx, &bundles, client.InNamespace(names.ClusterNamespace(a.name))), equal(len(bundles.Items), 0)))

	e.patchMetadata(a.object(), "labels: null")
	e.eventually("the cluster shows the error", func() error { return readyCondition(a.status().Conditions, v1alpha1.ReasonHeartbeat, "not today") })
	e.clock.Step(4 * neverSilent)
	e.retryUntil("the cluster still turns Silent", a.isSilent)
	allow()
	e.retryUntil("the label is back", func() error {
		rc := a.object()
		return errors.Join(e.get(rc), equal(rc.Labels[v1alpha1.LabelCluster], a.name))
	})
}

// The test plays the garbage collector, which has no dependent to release and so removes its finalizer at once.
func TestOrphaningKeepsThePodsOfAWorkloadWithNoRevisions(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent)
	w := e.deploy("image: v1", a)
	bundle := w.bundle(a)
	allow := e.refuse("DELETE", "bundles", func(c client.Client) error { return c.Delete(e.ctx, bundle.DeepCopy()) })

	must(t, e.admin.Delete(e.ctx, w.object(), client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	w.awaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonHubError)
	must(t, e.admin.Delete(e.ctx, &e.revisions()[0]))
	e.patchMetadata(w.object(), "finalizers: ["+v1alpha1.Finalizer+"]")
	allow()
	// No agent confirms a removal, so only an abandoned Bundle can go.
	e.retryUntil("the Bundle is gone", func() error {
		err := e.get(bundle)
		return errors.Join(client.IgnoreNotFound(err), equal(err != nil, true))
	})
}
