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
)

const onEU1 = "placement: {clusterNames: [eu-1]}"

// tamper edits Deployment w on eu-1 as kubectl edit would.
func (s *story) tamper(patch string) {
	s.Helper()
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "w"}}
	s.must(s.spoke(eu1).Patch(s.ctx, d, client.RawPatch(types.StrategicMergePatchType, []byte(patch)), client.FieldOwner("someone")))
}

// awaitRepair waits until Deployment w on eu-1 has that spec again.
func (s *story) awaitRepair(want appsv1.DeploymentSpec) {
	s.Helper()
	s.eventually("the Deployment is repaired", func() error {
		var d appsv1.Deployment
		return errors.Join(s.spoke(eu1).Get(s.ctx, s.key("w"), &d), equal(d.Spec, want), equal(d.Labels[v1alpha1.LabelBundle] != "", true))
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
			s := begin(t)
			w := s.create("Runner", "w", "image: v1, env: [{name: A, value: a}, {name: B, value: b}], "+onEU1)
			w.awaitReady(shares{eu1: 1})
			spec := get[appsv1.Deployment](s, s.spoke(eu1), "w").Spec
			s.tamper(patch)
			s.awaitRepair(spec)
			w.awaitReady(shares{eu1: 1})
		})
	}
}

func TestDriftIsRepairedWithoutTheHub(t *testing.T) {
	s := begin(t)
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: key, labels: {flotilla.dev/propagate: "true"}}, stringData: {KEY: value}}`)
	w := s.create("Runner", "w", "image: v1, envFrom: [{secretRef: {name: key}}], "+onEU1)
	w.awaitReady(shares{eu1: 1})
	d := get[appsv1.Deployment](s, s.spoke(eu1), "w")
	secret := get[corev1.Secret](s, s.spoke(eu1), d.Spec.Template.Spec.Containers[0].EnvFrom[0].SecretRef.Name)

	s.cut(eu1)
	agent := s.fleet.Spoke(eu1).Agent
	s.stop(agent)
	s.tamper(otherImage)
	s.must(agent.Start(s.ctx))
	s.awaitRepair(d.Spec)

	s.must(errors.Join(s.spoke(eu1).Delete(s.ctx, d), s.spoke(eu1).Delete(s.ctx, secret)))
	s.awaitRepair(d.Spec)
	s.eventually("the Secret is back", func() error {
		var back corev1.Secret
		return errors.Join(s.spoke(eu1).Get(s.ctx, s.key(secret.Name), &back), equal(string(back.Data["KEY"]), "value"))
	})
}

func TestOthersFieldsAreLeftAlone(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})

	writes := s.writes()
	s.tamper(`{"metadata":{"annotations":{"team":"a"}},"spec":{"template":{"spec":{"containers":[{"name":"proxy","image":"proxy"}]}}}}`)
	s.eventually("the sidecar runs", func() error {
		pods := w.pods(eu1)
		return errors.Join(equal(len(pods), 1), equal(len(pods) > 0 && len(pods[0].Spec.Containers) == 2, true))
	})
	w.awaitReady(shares{eu1: 1})
	s.must(equal(writes().By(fleet.AgentUser).Where(s.concerns()), audit.Writes{}))

	w.edit("image: v2")
	w.awaitReady(shares{eu1: 1})
	d := get[appsv1.Deployment](s, s.spoke(eu1), "w")
	images := map[string]string{}
	for _, c := range d.Spec.Template.Spec.Containers {
		images[c.Name] = c.Image
	}
	s.must(errors.Join(equal(images, map[string]string{"runtime": "v2", "proxy": "proxy"}), equal(d.Annotations["team"], "a")))
}

func TestAContestedFieldIsNamedAndBackedOffFrom(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	service := get[corev1.Service](s, s.spoke(eu1), "w")

	writes := s.writes()
	undone := 0
	s.eventually("the agent lets most edits stand", func() error {
		s.patch(s.spoke(eu1), service, "{spec: {selector: {flotilla.dev/name: other}}}")
		undone++
		if repairs := len(writes().By(fleet.AgentUser).Where(s.concerns())); repairs+20 > undone {
			return fmt.Errorf("%d repairs of %d edits", repairs, undone)
		}
		return nil
	})
	w.awaitProblem(eu1, v1alpha1.ProblemFieldContested, "spec.selector", "Service w")
}

func TestAnObjectThatKeepsBeingDeletedIsAProblem(t *testing.T) {
	t.Parallel()
	s := begin(t)
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitReady(shares{eu1: 1})
	s.eventually("the hub hears that the Service is missing", func() error {
		s.must(client.IgnoreNotFound(s.spoke(eu1).Delete(s.ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.ns, Name: "w"}})))
		return is(w.get().FleetStatus().Conditions, v1alpha1.ConditionReady, metav1.ConditionFalse, v1alpha1.ReasonFailing, v1alpha1.ProblemFieldContested)
	})
}

const foreignDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: w}, spec: {selector: {matchLabels: {app: theirs}},
  template: {metadata: {labels: {app: theirs}}, spec: {containers: [{name: theirs, image: theirs}]}}}}`

func TestANamesakeIsAConflictUntilAdopted(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.openNamespace(eu1)
	s.applyOn(eu1, foreignDeployment)
	theirs := get[appsv1.Deployment](s, s.spoke(eu1), "w")

	writes := s.writes()
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	w.awaitProblem(eu1, v1alpha1.ProblemConflict, "Deployment w", v1alpha1.AnnotationAdopt)
	w.delete()
	s.must(equal(writes().By(fleet.AgentUser).Where(s.concerns()), audit.Writes{}))

	w = s.create("Runner", "w", "image: v1, "+onEU1)
	w.annotate(v1alpha1.AnnotationAdopt, "true")
	w.awaitReady(shares{eu1: 1})
	adopted := get[appsv1.Deployment](s, s.spoke(eu1), "w")
	s.must(errors.Join(equal(adopted.UID, theirs.UID), equal(len(adopted.Spec.Template.Spec.Containers), 1), equal(w.imagesOn(eu1), []string{"v1"}),
		equal(get[corev1.Service](s, s.spoke(eu1), "w").Spec.Selector, theirs.Spec.Selector.MatchLabels)))

	// No annotation takes an object from another workload.
	rival := s.create("PodSpecWorkload", "w", "podSpec: {containers: [{name: c, image: rival}]}, "+onEU1)
	rival.annotate(v1alpha1.AnnotationAdopt, "true")
	rival.awaitProblem(eu1, v1alpha1.ProblemConflict, "belongs to Runner w")
}

func TestAnExistingNamespaceMustBeOpened(t *testing.T) {
	t.Parallel()
	s := begin(t)
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.ns}}
	s.must(s.spoke(eu1).Create(s.ctx, ns))
	w := s.create("Runner", "w", "image: v1, "+onEU1)
	status := w.awaitProblem(eu1, v1alpha1.ProblemNamespaceNotAllowed)
	s.must(equal(w.kindsOn(eu1), nil))

	_, command, _ := strings.Cut(status.Problems[0].Message, "kubectl ")
	s.kubectl(append(strings.Fields(command), "--context", eu1)...)
	w.awaitReady(shares{eu1: 1})
}

func TestAServiceGoesWithItsLastPortEvenAfterACrash(t *testing.T) {
	s := begin(t)
	const portless = "podSpec: {containers: [{name: c, image: v1}]}"
	w := s.create("PodSpecWorkload", "w", portless+", "+onEU1)
	w.awaitReady(shares{eu1: 1})

	services, err := s.spoke(eu1).Watch(s.ctx, &corev1.ServiceList{}, client.InNamespace(s.ns))
	s.must(err)
	defer services.Stop()
	w.edit("podSpec: {containers: [{name: c, image: v1, ports: [{containerPort: 80}]}]}")
	s.eventually("there is a Service", func() error {
		select {
		case <-services.ResultChan():
			return nil
		case <-time.After(time.Second):
			return errors.New("none yet")
		}
	})
	agent := s.fleet.Spoke(eu1).Agent
	agent.Kill()
	s.Cleanup(func() { s.must(agent.Revive(s.ctx)) })

	w.edit(portless)
	s.must(errors.Join(agent.DropLease(s.ctx), agent.Start(s.ctx)))
	s.awaitBeats(eu1, 1)
	s.eventually("the Service is gone", func() error { return equal(w.kindsOn(eu1), []string{"Deployment"}) })
	w.awaitReady(shares{eu1: 1})
}
