package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// workQueue is the stand-in queue, which runs on each spoke outside Flotilla.
type workQueue struct{ *testEnv }

// jobCounts are the jobs of one namespace's workers.
type jobCounts struct{ Taken, Finished int }

func (e *testEnv) startWorkQueue() workQueue {
	e.Helper()
	for _, spoke := range e.fleet.SpokeNames() {
		e.openNamespace(spoke)
		e.applyOn(spoke, `{apiVersion: v1, kind: Pod, metadata: {name: queue, labels: {app: queue}}, spec: {containers: [{name: c, image: `+firstImage+`, args: [queue]}]}}`)
		e.applyOn(spoke, serviceOf("queue"))
		e.Cleanup(func() { e.Must(e.spoke(spoke).DeleteAllOf(e.ctx, &corev1.Pod{}, client.InNamespace(e.ns))) })
	}
	return workQueue{e}
}

func (q workQueue) counts(workers *testEnv) (total jobCounts, _ error) {
	for _, spoke := range q.fleet.SpokeNames() {
		out, err := q.fleet.Kubectl(q.ctx, "", "get", "--context", spoke, "--raw", "/api/v1/namespaces/"+q.ns+"/pods/queue:8080/proxy/jobs/"+workers.ns)
		var counts jobCounts
		if err := errors.Join(err, json.Unmarshal([]byte(out), &counts)); err != nil {
			return total, err
		}
		total = jobCounts{total.Taken + counts.Taken, total.Finished + counts.Finished}
	}
	return total, nil
}

func serviceOf(app string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: %[1]s}, ports: [{port: 8080}]}}`, app)
}

// chart has workers, and all that they need to finish a job, except the Secret key-<version>. Each version has other names.
func (q workQueue) chart(version string) []string {
	named := strings.NewReplacer("runner", "runner-"+version).Replace
	worker := deployment("web", firstImage, named("serviceAccountName: runner"), "terminationGracePeriodSeconds: 120")
	args := fmt.Sprintf(`{name: c, args: [work, "http://queue.%s:8080", "http://store-%s:8080", key-%[2]s], `, q.ns, version)
	return []string{
		strings.Replace(worker, "{name: c, ", args, 1), deployment("store-"+version, firstImage), serviceOf("store-" + version),
		named(runnerAccount), named(roleOf(`{apiGroups: [""], resources: [secrets], verbs: [get]}`)), named(bindingTo("Role", "runner")),
	}
}

// A worker always has a job, so each change stops a pod in the middle of one.
func TestOnKindNoChangeLosesAJob(t *testing.T) {
	needsKind(t)
	e := newSerialEnv(t)
	queue := e.startWorkQueue()
	apply := func(e *testEnv, version, clusters string) workload {
		e.applySecret("key-"+version, propagateLabel, "value")
		spec := fmt.Sprintf("divide: deployment.apps/web, secrets: [key-%s], replicas: %d, placement: {clusterNames: [%s]}", version, strings.Count(clusters, ",")+1, clusters)
		return e.applyManifests(spec, queue.chart(version)...)
	}
	cases := map[string]workload{}
	for name, clusters := range map[string]string{"drain": "eu-1, eu-2", "rollout": us1, "scale-down": "eu-2, us-1", "scale to zero": us1, "deletion": eu2} {
		cases[name] = apply(e.newNamespace(), "1", clusters)
	}
	// The same chart outside Flotilla, whose objects are deleted in no order.
	unordered := e.newNamespace()
	unordered.openNamespace(eu1)
	unordered.applyOn(eu1, strings.Join(append(queue.chart("1"), "{apiVersion: v1, kind: Secret, metadata: {name: key-1}}"), "\n---\n"))

	awaitJobs := func(workers *testEnv, running int) {
		e.Eventually("each worker has a job", func() error {
			counts, err := queue.counts(workers)
			return errors.Join(err, check.Equal(counts.Taken-counts.Finished, running))
		})
	}
	awaitJobs(unordered, 1)
	unordered.kubectl("delete", "--context", eu1, "--wait=false", "--all", "services,rolebindings,secrets,deployments")
	for _, w := range cases {
		awaitJobs(w.env, int(w.awaitCondition(v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady).Replicas))
	}
	e.drain(eu1)
	apply(cases["rollout"].env, "2", us1)
	cases["scale-down"].edit("replicas: 1")
	cases["scale to zero"].edit("replicas: 0")
	cases["deletion"].delete()

	cases["drain"].awaitReady(shares{eu2: 2})
	cases["rollout"].awaitReady(shares{us1: 1})
	cases["scale-down"].await("has one cluster", func(status *v1alpha1.FleetStatus) error { return check.Equal(len(status.Clusters), 1) })
	cases["scale to zero"].awaitReady(nil)
	for _, w := range cases {
		e.Must(client.IgnoreNotFound(e.hub.Delete(e.ctx, w.object())))
	}
	lost := func(workers *testEnv) int {
		e.Eventually("the pods have gone", func() error {
			var errs []error
			for _, spoke := range e.fleet.SpokeNames() {
				var pods corev1.PodList
				errs = append(errs, e.spoke(spoke).List(e.ctx, &pods, client.InNamespace(workers.ns)), check.Equal(len(pods.Items), 0))
			}
			return errors.Join(errs...)
		})
		counts, err := queue.counts(workers)
		e.Must(err)
		t.Logf("%s: %+v", workers.ns, counts)
		return counts.Taken - counts.Finished
	}
	for name, w := range cases {
		if n := lost(w.env); n != 0 {
			t.Errorf("the %s lost %d jobs", name, n)
		}
	}
	if lost(unordered) == 0 {
		t.Error("a job was finished without its Service, Secret and Role, so this test shows nothing")
	}
}
