package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

const onEU1 = "placement: {clusterNames: [eu-1]}"

// editDeployment edits Deployment w on eu-1 as kubectl edit would.
func (e *testEnv) editDeployment(patch string) {
	e.Helper()
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: "w"}}
	e.Must(e.spoke(eu1).Patch(e.ctx, d, client.RawPatch(types.StrategicMergePatchType, []byte(patch)), client.FieldOwner("someone")))
}

// awaitRepair waits until Deployment w on eu-1 has that spec again.
func (e *testEnv) awaitRepair(want appsv1.DeploymentSpec) {
	e.Helper()
	e.Eventually("the Deployment is repaired", func() error {
		var d appsv1.Deployment
		return errors.Join(e.spoke(eu1).Get(e.ctx, e.key("w"), &d), check.Equal(d.Spec, want), check.Equal(d.Labels[v1alpha1.LabelBundle] != "", true))
	})
}

const (
	otherImage = `{"spec":{"template":{"spec":{"containers":[{"name":"runtime","image":"other"}]}}}}`
	otherCount = `{"spec":{"replicas":5}}`
)

func TestDriftIsRepaired(t *testing.T) {
	t.Parallel()
	for name, patch := range map[string]string{
		"image":         otherImage,
		"count":         otherCount,
		"removed field": `{"spec":{"template":{"spec":{"containers":[{"name":"runtime","env":[{"name":"B","$patch":"delete"}]}]}}}}`,
		"removed label": `{"metadata":{"labels":{"flotilla.dev/bundle":null}}}`,
		"rival field":   `{"spec":{"template":{"spec":{"containers":[{"name":"runtime","readinessProbe":{"tcpSocket":null,"httpGet":{"port":80}}}]}}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t)
			w := e.create("Runner", "w", "image: v1, env: [{name: A, value: a}, {name: B, value: b}], "+onEU1)
			w.awaitReady(shares{eu1: 1})
			spec := get[appsv1.Deployment](e, e.spoke(eu1), "w").Spec
			e.editDeployment(patch)
			e.awaitRepair(spec)
			w.awaitReady(shares{eu1: 1})
		})
	}
}

func TestDriftIsRepairedWithoutTheHub(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	e.apply(`{apiVersion: v1, kind: Secret, metadata: {name: key, labels: {flotilla.dev/propagate: "true"}}, stringData: {KEY: value}}`)
	w := e.create("Runner", "w", "image: v1, envFrom: [{secretRef: {name: key}}], "+onEU1)
	w.awaitReady(shares{eu1: 1})
	d := get[appsv1.Deployment](e, e.spoke(eu1), "w")
	secret := get[corev1.Secret](e, e.spoke(eu1), d.Spec.Template.Spec.Containers[0].EnvFrom[0].SecretRef.Name)

	e.cut(eu1)
	agent := e.fleet.Spoke(eu1).Agent
	e.stop(agent)
	e.editDeployment(otherImage)
	e.Must(agent.Start(e.ctx))
	e.awaitRepair(d.Spec)

	e.Must(e.spoke(eu1).Delete(e.ctx, d), e.spoke(eu1).Delete(e.ctx, secret))
	e.awaitRepair(d.Spec)
	e.Eventually("the Secret is back", func() error {
		var back corev1.Secret
		return errors.Join(e.spoke(eu1).Get(e.ctx, e.key(secret.Name), &back), check.Equal(string(back.Data["KEY"]), "value"))
	})
}

func TestOthersFieldsAreLeftAlone(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})

	writes := e.recordWrites()
	e.editDeployment(`{"metadata":{"annotations":{"team":"a"}},"spec":{"template":{"spec":{"containers":[{"name":"proxy","image":"proxy"}]}}}}`)
	e.Eventually("the sidecar runs", func() error {
		pods := w.pods(eu1)
		return errors.Join(check.Equal(len(pods), 1), check.Equal(len(pods) > 0 && len(pods[0].Spec.Containers) == 2, true))
	})
	w.awaitReady(shares{eu1: 1})
	e.Must(check.Equal(writes().By(fleet.AgentUser).Where(e.inScope()), audit.Requests{}))

	w.edit("image: v2")
	w.awaitReady(shares{eu1: 1})
	d := get[appsv1.Deployment](e, e.spoke(eu1), "w")
	images := map[string]string{}
	for _, c := range d.Spec.Template.Spec.Containers {
		images[c.Name] = c.Image
	}
	e.Must(check.Equal(images, map[string]string{"runtime": "v2", "proxy": "proxy"}), check.Equal(d.Annotations["team"], "a"))
}

func TestAContestedFieldIsNamedAndBackedOffFrom(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	service := get[corev1.Service](e, e.spoke(eu1), "w")

	writes := e.recordWrites()
	undone := 0
	e.RepeatUntil("the agent lets most edits stand", func() error {
		e.patch(e.spoke(eu1), service, "{spec: {selector: {flotilla.dev/name: other}}}")
		undone++
		if repairs := len(writes().By(fleet.AgentUser).Where(e.inScope())); repairs+20 > undone {
			return fmt.Errorf("%d repairs of %d edits", repairs, undone)
		}
		return nil
	})
	w.awaitProblem(eu1, v1alpha1.ProblemFieldContested, "spec.selector", "Service w")
}

func TestAnObjectThatKeepsBeingDeletedIsAProblem(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	e.RepeatUntil("the hub reports that the Service is missing", func() error {
		e.Must(client.IgnoreNotFound(e.spoke(eu1).Delete(e.ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: e.ns, Name: "w"}})))
		return hasCondition(w.get().FleetStatus().Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonFailing, v1alpha1.ProblemFieldContested)
	})
}

const foreignDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: w}, spec: {selector: {matchLabels: {app: theirs}},
  template: {metadata: {labels: {app: theirs}}, spec: {containers: [{name: theirs, image: theirs}]}}}}`

func TestAnExistingObjectIsAConflictUntilAdopted(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	e.applyOn(eu1, foreignDeployment)
	theirs := get[appsv1.Deployment](e, e.spoke(eu1), "w")

	writes := e.recordWrites()
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitProblem(eu1, v1alpha1.ProblemConflict, "Deployment w", v1alpha1.AnnotationAdopt)
	w.delete()
	e.Must(check.Equal(writes().By(fleet.AgentUser).Where(e.inScope()), audit.Requests{}))

	w = e.create("Runner", "w", "image: v1, "+onEU1)
	w.annotate(v1alpha1.AnnotationAdopt, "true")
	w.awaitReady(shares{eu1: 1})
	adopted := get[appsv1.Deployment](e, e.spoke(eu1), "w")
	e.Must(check.Equal(adopted.UID, theirs.UID), check.Equal(len(adopted.Spec.Template.Spec.Containers), 1), check.Equal(w.imagesOn(eu1), []string{"v1"}),
		check.Equal(get[corev1.Service](e, e.spoke(eu1), "w").Spec.Selector, theirs.Spec.Selector.MatchLabels))

	// No annotation takes an object from another workload.
	rival := e.create("PodSpecWorkload", "w", "podSpec: {containers: [{name: c, image: rival}]}, "+onEU1)
	rival.annotate(v1alpha1.AnnotationAdopt, "true")
	rival.awaitProblem(eu1, v1alpha1.ProblemConflict, "belongs to Runner w")
}

func TestAnExistingNamespaceMustBeOpened(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.ns}}
	e.Must(e.spoke(eu1).Create(e.ctx, ns))
	w := e.create("Runner", "w", "image: v1, "+onEU1)
	status := w.awaitProblem(eu1, v1alpha1.ProblemNamespaceNotAllowed)
	e.Must(check.Equal(w.kindsOn(eu1), nil))

	_, command, _ := strings.Cut(status.Problems[0].Message, "kubectl ")
	e.kubectl(append(strings.Fields(command), "--context", eu1)...)
	w.awaitReady(shares{eu1: 1})
}

func TestAServiceGoesWithItsLastPortEvenAfterACrash(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	const portless = "podSpec: {containers: [{name: c, image: v1}]}"
	w := e.create("PodSpecWorkload", "w", portless+", "+onEU1)
	w.awaitReady(shares{eu1: 1})

	services, err := e.spoke(eu1).Watch(e.ctx, &corev1.ServiceList{}, client.InNamespace(e.ns))
	e.Must(err)
	defer services.Stop()
	w.edit("podSpec: {containers: [{name: c, image: v1, ports: [{containerPort: 80}]}]}")
	e.Eventually("there is a Service", func() error {
		select {
		case <-services.ResultChan():
			return nil
		case <-time.After(time.Second):
			return errors.New("none yet")
		}
	})
	agent := e.fleet.Spoke(eu1).Agent
	agent.Kill()
	e.Cleanup(func() { e.Must(agent.Revive(e.ctx)) })

	w.edit(portless)
	e.Must(agent.DropLease(e.ctx), agent.Start(e.ctx))
	e.awaitHeartbeats(eu1, 1)
	e.Eventually("the Service is gone", func() error { return check.Equal(w.kindsOn(eu1), []string{"Deployment"}) })
	w.awaitReady(shares{eu1: 1})
}
