package e2e

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// pipeToKubectl runs kubectl with an input. Unlike e.kubectl, it gives no namespace.
func (e *testEnv) pipeToKubectl(input string, args ...string) string {
	e.Helper()
	out, err := e.fleet.Kubectl(e.ctx, input, append(args, "-f", "-")...)
	e.Must(err)
	return out
}

// wrapChart is "helm template ci testdata/chart -n NAMESPACE | kubectl flotilla wrap ci -f -".
func (e *testEnv) wrapChart(helmArgs ...string) string {
	e.Helper()
	helm, err := binaries.EnsureHelm(e.ctx, e.Output())
	e.Must(err)
	cmd := exec.CommandContext(e.ctx, helm, append([]string{"template", "ci", "testdata/chart", "--namespace", e.ns}, helmArgs...)...)
	// The developer's own clusters and plugins stay out of it.
	cmd.Env, cmd.Stderr = []string{"HOME=" + e.TempDir(), "KUBECONFIG=" + os.DevNull}, e.Output()
	rendered, err := cmd.Output()
	e.Must(err)
	return e.pipeToKubectl(string(rendered), "flotilla", "wrap", "ci", "--hooks=each-cluster")
}

func TestAHelmChartRunsThroughWrap(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	wrapped := e.wrapChart()
	e.Must(check.ContainsWords(e.pipeToKubectl(wrapped, "flotilla", "plan"), "ManifestWorkload "+e.ns+"/ci new, 3 replicas", "us-1 0 1 1 to start"))
	e.pipeToKubectl(wrapped, "apply")
	w := e.workload(v1alpha1.ManifestWorkloadKind, "ci")
	first := w.awaitReady(shares{eu1: 1, eu2: 1, us1: 1}).Revision
	for _, name := range e.fleet.SpokeNames() {
		spoke := e.spoke(name)
		e.Must(
			check.Equal(string(get[corev1.Secret](e, spoke, "ci").Data["token"]), "not-a-real-token"),
			check.Equal(get[batchv1.Job](e, spoke, "ci-pre-install").Status.Succeeded, 1),
			e.absent(spoke, "ci-pre-delete", &batchv1.Job{}), e.absent(spoke, "ci-test", &batchv1.Job{}),
		)
	}
	e.Must(check.Contains(e.kubectl("auth", "can-i", "create", "pods", "--context", eu1, "--as", "system:serviceaccount:"+e.ns+":ci"), "yes"))
	e.Must(check.Contains(e.pipeToKubectl(wrapped, "flotilla", "plan"), "no change"))
	generation := w.get().GetGeneration()
	e.pipeToKubectl(e.wrapChart(), "apply")
	e.Must(check.Equal(w.get().GetGeneration(), generation))

	e.Must(check.ContainsWords(e.pipeToKubectl(e.wrapChart("--set", "concurrency=8,token=rotated"), "flotilla", "plan"),
		"which restarts no pod", "configmap/ci: data.worker.conf, line 2: concurrency = 2 → concurrency = 8", "Secret/ci changed"))
	upgrade := e.wrapChart("--set", "image=example.com/worker:2")
	e.Must(check.ContainsWords(e.pipeToKubectl(upgrade, "flotilla", "plan"),
		"eu-1 1 1 1 to restart", "deployment.apps/ci: spec.template.spec.containers[worker].image: example.com/worker:1 → example.com/worker:2"))
	e.pipeToKubectl(upgrade, "apply")
	e.startPlugin("rollout", "status", "manifestworkload/ci").awaitExit(0)
	image := func() string {
		return get[appsv1.Deployment](e, e.spoke(us1), "ci").Spec.Template.Spec.Containers[0].Image
	}
	e.Must(check.Equal(image(), "example.com/worker:2"))
	e.startPlugin("rollout", "undo", "manifestworkload/ci").awaitExit(0, "goes back to revision "+first)
	e.startPlugin("rollout", "status", "manifestworkload/ci").awaitExit(0)
	e.Must(check.Equal(image(), "example.com/worker:1"))
}

func TestAnExportedNamespaceIsWrappedAndAdopted(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	spoke := e.spoke(eu1)
	const pod = `metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]`
	e.applyOn(eu1, `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}}, template: {`+pod+`}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {key: value}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}}`)
	e.Eventually("they run", func() error {
		return errors.Join(check.Equal(get[appsv1.Deployment](e, spoke, "web").Status.ReadyReplicas, 2), check.Equal(get[batchv1.Job](e, spoke, "once").Status.Succeeded, 1),
			check.Equal(get[corev1.PersistentVolumeClaim](e, spoke, "data").Status.Phase, corev1.ClaimBound))
	})
	podNames := func() (names []string) {
		var pods corev1.PodList
		e.Must(spoke.List(e.ctx, &pods, client.InNamespace(e.ns)))
		for i := range pods.Items {
			names = append(names, pods.Items[i].Name)
		}
		return names
	}
	pods, service := podNames(), get[corev1.Service](e, spoke, "web").Spec

	export := e.kubectl("get", "all,pvc,secrets,serviceaccounts", "--context", eu1, "-o", "yaml")
	e.pipeToKubectl(e.pipeToKubectl(export, "flotilla", "wrap", "web", "--volumes", "Disposable"), "apply")
	w := e.workload(v1alpha1.ManifestWorkloadKind, "web")
	e.Must(check.Equal(slices.Sorted(maps.Keys(get[v1alpha1.ManifestWorkload](e, e.hub, "web").Spec.Objects)),
		[]string{"deployment.apps/web", "job.batch/once", "persistentvolumeclaim/data", "service/web"}))
	// The copy on eu-2 shows that nothing is left which only eu-1 accepts.
	w.edit("replicas: 4, placement: {clusterNames: [eu-1, eu-2]}")
	w.awaitProblem(eu1, v1alpha1.ProblemConflict)
	w.await("eu-1 has its old count as its share", func(status *v1alpha1.FleetStatus) error { return check.Equal(rowOf(status, eu1).Replicas, 2) })
	w.annotate(v1alpha1.AnnotationAdopt, "true")
	w.awaitReady(shares{eu1: 2, eu2: 2})
	e.Must(check.Equal(podNames(), pods), check.Equal(get[corev1.Service](e, spoke, "web").Spec, service))
}
