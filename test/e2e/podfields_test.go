package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

func TestARunnerWithVolumesAndHooks(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.applySecret("key", propagateLabel, "runner-key-value")
	w := e.create("Runner", "w", onEU1+`, image: v1, priorityClassName: `+e.ns+`,
  volumes: [{name: key, secret: {secretName: key}}, {name: state, emptyDir: {}}], volumeMounts: [{name: state, mountPath: /state}],
  initContainers: [{name: register, image: v1, volumeMounts: [{name: key, mountPath: /key}]}],
  securityContext: {runAsUser: 1000}, podSecurityContext: {fsGroup: 1000}, lifecycle: {preStop: {sleep: {seconds: 1}}},
  affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: zone}}]}}`)
	w.awaitProblem(eu1, v1alpha1.ProblemFailedCreate, "no PriorityClass with name "+e.ns)

	w.edit(`priorityClassName: ""`)
	w.awaitReady(shares{eu1: 1})
	pod, verify := w.pods(eu1)[0].Spec, e.expectSamePods(w)
	e.Must(check.Equal(pod.InitContainers[0].Name, "register"), check.Equal(*pod.SecurityContext.FSGroup, 1000),
		check.Equal(w.copiesOf(e.spoke(eu1))["runner-key-value"] > 0, true), check.Contains(pod.Volumes[0].Secret.SecretName, "key-"))

	w.edit("volumeMounts: [{name: stat, mountPath: /state}]")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec, "spec.volumeMounts[/state].name", "spec.volumes has no volume")
	verify()
}

func TestExecNodesUseAServiceAccountOfTheSpoke(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.apply(ytsaurus)
	w := e.create("RemoteExecNodes", "w", execNodes+", "+onEU1+", coreImage: v1, instanceCount: 1, serviceAccountName: nodes")
	w.awaitProblem(eu1, v1alpha1.ProblemFailedCreate, `serviceaccount "nodes" not found`)
	w.edit("serviceAccountName: default")
	w.awaitReady(shares{eu1: 1})
}
