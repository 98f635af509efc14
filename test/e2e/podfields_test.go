package e2e

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func TestARunnerWithVolumesAndHooks(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.secret("key", travels, "runner-key-value")
	w := s.create("Runner", "w", onEU1+`, image: v1, priorityClassName: `+s.ns+`,
  volumes: [{name: key, secret: {secretName: key}}, {name: state, emptyDir: {}}], volumeMounts: [{name: state, mountPath: /state}],
  initContainers: [{name: register, image: v1, volumeMounts: [{name: key, mountPath: /key}]}],
  securityContext: {runAsUser: 1000}, podSecurityContext: {fsGroup: 1000}, lifecycle: {preStop: {sleep: {seconds: 1}}},
  affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: zone}}]}}`)
	w.awaitProblem(eu1, v1alpha1.ProblemFailedCreate, "no PriorityClass with name "+s.ns)

	w.edit(`priorityClassName: ""`)
	w.awaitReady(shares{eu1: 1})
	pod, check := w.pods(eu1)[0].Spec, s.undisturbed(w)
	s.must(errors.Join(equal(pod.InitContainers[0].Name, "register"), equal(*pod.SecurityContext.FSGroup, 1000),
		equal(w.copiesOf(s.spoke(eu1))["runner-key-value"] > 0, true), contains(pod.Volumes[0].Secret.SecretName, "key-")))

	w.edit("volumeMounts: [{name: stat, mountPath: /state}]")
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec, "spec.volumeMounts[/state].name", "spec.volumes has no volume")
	check()
}

func TestExecNodesUseAServiceAccountOfTheSpoke(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.apply(ytsaurus)
	w := s.create("RemoteExecNodes", "w", execNodes+", "+onEU1+", coreImage: v1, instanceCount: 1, serviceAccountName: nodes")
	w.awaitProblem(eu1, v1alpha1.ProblemFailedCreate, `serviceaccount "nodes" not found`)
	w.edit("serviceAccountName: default")
	w.awaitReady(shares{eu1: 1})
}
