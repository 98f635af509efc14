package e2e

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
)

// pipe runs kubectl with an input. Unlike s.kubectl it gives no namespace.
func (s *story) pipe(input string, args ...string) string {
	s.Helper()
	out, err := s.fleet.Kubectl(s.ctx, input, append(args, "-f", "-")...)
	s.must(err)
	return out
}

// wrapChart is "helm template ci testdata/chart -n NAMESPACE | kubectl flotilla wrap ci -f -".
func (s *story) wrapChart(helmArgs ...string) string {
	s.Helper()
	helm, err := binaries.EnsureHelm(s.ctx, s.Output())
	s.must(err)
	cmd := exec.CommandContext(s.ctx, helm, append([]string{"template", "ci", "testdata/chart", "--namespace", s.ns}, helmArgs...)...)
	// The developer's own clusters and plugins stay out of it.
	cmd.Env, cmd.Stderr = []string{"HOME=" + s.TempDir(), "KUBECONFIG=" + os.DevNull}, s.Output()
	rendered, err := cmd.Output()
	s.must(err)
	return s.pipe(string(rendered), "flotilla", "wrap", "ci", "--hooks=each-cluster")
}

// unfolded undoes the plugin's alignment and line breaks.
func unfolded(output string) string { return strings.Join(strings.Fields(output), " ") }

func TestAHelmChartRunsThroughWrap(t *testing.T) {
	t.Parallel()
	s := begin(t)
	wrapped := s.wrapChart()
	s.must(contains(unfolded(s.pipe(wrapped, "flotilla", "plan")), "ManifestWorkload "+s.ns+"/ci new, 3 replicas", "us-1 0 1 1 to start"))
	s.pipe(wrapped, "apply")
	w := s.workload(v1alpha1.ManifestWorkloadKind, "ci")
	first := w.awaitReady(shares{eu1: 1, eu2: 1, us1: 1}).Revision
	for _, name := range s.fleet.SpokeNames() {
		spoke := s.spoke(name)
		s.must(errors.Join(
			equal(string(get[corev1.Secret](s, spoke, "ci").Data["token"]), "not-a-real-token"),
			equal(get[batchv1.Job](s, spoke, "ci-pre-install").Status.Succeeded, 1),
			s.absent(spoke, "ci-pre-delete", &batchv1.Job{}), s.absent(spoke, "ci-test", &batchv1.Job{}),
		))
	}
	s.must(contains(s.kubectl("auth", "can-i", "create", "pods", "--context", eu1, "--as", "system:serviceaccount:"+s.ns+":ci"), "yes"))
	s.must(contains(s.pipe(wrapped, "flotilla", "plan"), "no change"))
	generation := w.get().GetGeneration()
	s.pipe(s.wrapChart(), "apply")
	s.must(equal(w.get().GetGeneration(), generation))

	s.must(contains(unfolded(s.pipe(s.wrapChart("--set", "concurrency=8,token=rotated"), "flotilla", "plan")),
		"which restarts no pod", "configmap/ci: data.worker.conf, line 2: concurrency = 2 → concurrency = 8", "Secret/ci changed"))
	upgrade := s.wrapChart("--set", "image=example.com/worker:2")
	s.must(contains(unfolded(s.pipe(upgrade, "flotilla", "plan")),
		"eu-1 1 1 1 to restart", "deployment.apps/ci: spec.template.spec.containers[worker].image: example.com/worker:1 → example.com/worker:2"))
	s.pipe(upgrade, "apply")
	s.launch("rollout", "status", "manifestworkload/ci").ends(0)
	image := func() string {
		return get[appsv1.Deployment](s, s.spoke(us1), "ci").Spec.Template.Spec.Containers[0].Image
	}
	s.must(equal(image(), "example.com/worker:2"))
	s.launch("rollout", "undo", "manifestworkload/ci").ends(0, "goes back to revision "+first)
	s.launch("rollout", "status", "manifestworkload/ci").ends(0)
	s.must(equal(image(), "example.com/worker:1"))
}

func TestAnExportedNamespaceIsWrappedAndAdopted(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.openNamespace(eu1)
	spoke := s.spoke(eu1)
	const pod = `metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]`
	s.applyOn(eu1, `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}}, template: {`+pod+`}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: value}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}}`)
	s.eventually("they run", func() error {
		return errors.Join(equal(get[appsv1.Deployment](s, spoke, "web").Status.ReadyReplicas, 2), equal(get[batchv1.Job](s, spoke, "once").Status.Succeeded, 1),
			equal(get[corev1.PersistentVolumeClaim](s, spoke, "data").Status.Phase, corev1.ClaimBound))
	})
	podNames := func() (names []string) {
		var pods corev1.PodList
		s.must(spoke.List(s.ctx, &pods, client.InNamespace(s.ns)))
		for i := range pods.Items {
			names = append(names, pods.Items[i].Name)
		}
		return names
	}
	pods, service := podNames(), get[corev1.Service](s, spoke, "web").Spec

	export := s.kubectl("get", "all,pvc,secrets,serviceaccounts", "--context", eu1, "-o", "yaml")
	s.pipe(s.pipe(export, "flotilla", "wrap", "web", "--volumes", "Disposable"), "apply")
	w := s.workload(v1alpha1.ManifestWorkloadKind, "web")
	s.must(equal(slices.Sorted(maps.Keys(get[v1alpha1.ManifestWorkload](s, s.hub, "web").Spec.Objects)),
		[]string{"deployment.apps/web", "job.batch/once", "persistentvolumeclaim/data", "service/web"}))
	// The copy on eu-2 shows that nothing is left which only eu-1 accepts.
	w.edit("replicas: 4, placement: {clusterNames: [eu-1, eu-2]}")
	w.awaitProblem(eu1, v1alpha1.ProblemConflict)
	w.await("eu-1 has its old count as its share", func(status *v1alpha1.FleetStatus) error { return equal(rowOf(status, eu1).Replicas, 2) })
	w.annotate(v1alpha1.AnnotationAdopt, "true")
	w.awaitReady(shares{eu1: 2, eu2: 2})
	s.must(errors.Join(equal(podNames(), pods), equal(get[corev1.Service](s, spoke, "web").Spec, service)))
}
