package upgrade

import (
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// everyKindManifests takes an image tag and a number of replicas. It uses only what release 1 has.
const everyKindManifests = `
apiVersion: v1
kind: Secret
metadata: {name: token, labels: {flotilla.dev/propagate: "true"}}
stringData: {TOKEN: for-%[1]s}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, labels: {flotilla.dev/propagate: "true"}}
data: {GREETING: hello}
---
kind: Runner
metadata: {name: ci, labels: {team: build}}
spec:
  image: example.com/runner:%[1]s
  replicas: %[2]d
  envFrom: [{secretRef: {name: token}}]
  resources: {requests: {cpu: 100m}}
  rollout: {maxConcurrent: 3}
---
kind: PodSpecWorkload
metadata: {name: web, annotations: {example.com/owner: shop}}
spec:
  replicas: %[2]d
  podSpec:
    containers:
      - name: web
        image: example.com/web:%[1]s
        ports: [{name: http, containerPort: 8080}]
        envFrom: [{configMapRef: {name: settings}}]
  overrides:
    - clusterSelector: {matchLabels: {region: eu}}
      patch: {podSpec: {containers: [{name: web, env: [{name: REGION, value: eu}]}]}}
  rollout: {maxConcurrent: 3}
---
kind: WorkerPool
metadata: {name: sandboxes, labels: {workload: agents}}
spec:
  ateomImage: example.com/ateom:%[1]s
  replicas: %[2]d
  template: {resources: {requests: {cpu: 100m, memory: 256Mi}}}
  rollout: {maxConcurrent: 3}
---
kind: RemoteYtsaurus
metadata: {name: main}
spec:
  primaryMaster: {cellTag: 1, hostAddresses: [ms-0.masters.yt.example.com]}
---
kind: RemoteExecNodes
metadata: {name: compute}
spec:
  remoteClusterSpec: {name: main}
  coreImage: example.com/ytsaurus:%[1]s
  instanceCount: %[2]d
  resources: {requests: {cpu: 250m, memory: 512Mi}}
  locations:
    - {locationType: ChunkCache, path: /yt/data/chunk-cache}
    - {locationType: Slots, path: /yt/data/slots}
  volumes: [{name: data, emptyDir: {sizeLimit: 20Gi}}]
  volumeMounts: [{name: data, mountPath: /yt/data}]
  rollout: {maxConcurrent: 3}
---
kind: ResourceBundleState
metadata: {name: runners}
spec:
  selector: {matchLabels: {flotilla.dev/name: ci}}
`

// everyKind lists the workloads of everyKindManifests.
func everyKind(namespace string) []workload {
	return []workload{
		{"Runner", namespace, "ci"}, {"PodSpecWorkload", namespace, "web"}, {"WorkerPool", namespace, "sandboxes"}, {"RemoteExecNodes", namespace, "compute"},
	}
}

var (
	halted   = workload{"Runner", steadyNamespace, "halted"}
	orphaned = workload{"Runner", steadyNamespace, "orphaned"}
	moving   = workload{"Runner", movingNamespace, "moving"}
)

func (e *testEnv) applyEveryKind(namespace, tag string, replicas int32) {
	e.Helper()
	e.applyAtHub(namespace, fmt.Sprintf(everyKindManifests, tag, replicas))
}

func (e *testEnv) awaitEveryKind(namespace string, replicas int32) {
	e.Helper()
	for _, w := range everyKind(namespace) {
		status := e.awaitReady(w, shares{eu1: replicas / 3, eu2: replicas / 3, edge: replicas / 3})
		if w.kind == "WorkerPool" {
			forms := map[string]v1alpha1.Form{}
			for _, row := range status.Clusters {
				forms[row.Name] = row.Form
			}
			e.Must(check.Equal(forms, map[string]v1alpha1.Form{eu1: v1alpha1.FormDeployment, eu2: v1alpha1.FormNative, edge: v1alpha1.FormNative}))
		}
	}
	e.Eventually("the ResourceBundleState sees the Runner's pods", func() error {
		var state v1alpha1.ResourceBundleState
		e.Must(e.hub.Get(e.ctx, client.ObjectKey{Namespace: namespace, Name: "runners"}, &state))
		return errors.Join(check.Equal(state.Status.ReadyPodCount, replicas), hasCondition(state.Status.Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonReady))
	})
}

func (e *testEnv) createFixtures() {
	for _, spoke := range []string{eu2, edge} {
		e.Eventually("the hub knows of substrate on "+spoke, func() error { return check.Equal(e.remoteCluster(spoke).Status.NativeWorkerPools, true) })
	}
	e.applyEveryKind(steadyNamespace, "v1", 3)
	e.applyEveryKind(editedNamespace, "v1", 3)
	const runner = "kind: Runner\nmetadata: {name: %s}\nspec: {image: example.com/runner:v1, replicas: 3, %s}"
	e.applyAtHub(steadyNamespace, fmt.Sprintf(runner, halted.name, "rollout: {stages: [{name: canary, clusterNames: [eu-1]}]}"))
	e.applyAtHub(steadyNamespace, fmt.Sprintf(runner, orphaned.name, "envFrom: [{secretRef: {name: token}}]"))
	e.applyAtHub(movingNamespace, fmt.Sprintf(runner, moving.name, "placement: {clusterNames: [eu-1]}"))
	e.Must(e.fleet.Spoke(eu2).Gate.Hold(e.ctx, movingNamespace))

	e.awaitReady(halted, shares{eu1: 1, eu2: 1, edge: 1})
	e.editSpec(halted, `{"image": "example.com/runner:missing", "rollout": {"progressDeadlineSeconds": 1}}`)
	e.awaitReady(orphaned, shares{eu1: 1, eu2: 1, edge: 1})
	e.orphan(orphaned)
	e.awaitReady(moving, shares{eu1: 3})
	e.editSpec(moving, `{"placement": {"clusterNames": ["eu-2"]}}`)

	e.awaitEveryKind(editedNamespace, 3)
	e.awaitSteady()
	e.awaitMove(3)
	e.freeze(steadyNamespace, editedNamespace, movingNamespace)
}

// awaitSteady waits until the hub describes steadyNamespace as createFixtures left it.
func (e *testEnv) awaitSteady() {
	e.Helper()
	e.awaitEveryKind(steadyNamespace, 3)
	e.await(halted, "is halted", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(phaseOf(status), v1alpha1.RolloutHalted),
			hasCondition(status.Conditions, v1alpha1.ConditionStalled, v1alpha1.ReasonRolloutHalted, eu1, "ImagePullBackOff"))
	})
	e.awaitOrphans(orphaned)
}

// awaitOrphans waits until every spoke reports exactly those orphans.
func (e *testEnv) awaitOrphans(orphans ...workload) {
	e.Helper()
	want := map[string]bool{}
	for _, w := range orphans {
		want[w.String()] = true
	}
	for _, spoke := range e.fleet.SpokeNames() {
		e.Eventually(spoke+" reports its orphans", func() error {
			got := map[string]bool{}
			for _, ref := range e.remoteCluster(spoke).Status.Orphans {
				got[ref.String()] = true
			}
			return check.Equal(got, want)
		})
	}
}

// awaitMove waits until that many replicas are left on eu-1, and as many of their replacements are held.
func (e *testEnv) awaitMove(left int) {
	e.Helper()
	if left == 0 {
		e.awaitReady(moving, shares{eu2: 3})
		return
	}
	e.await(moving, "is moving", func(status *v1alpha1.FleetStatus) error {
		return errors.Join(check.Equal(sharesOf(status), shares{eu1: int32(left), eu2: 3}), check.Equal(len(e.heldPods()), left),
			check.Equal(len(e.pods(eu1, movingNamespace)), left), hasCondition(status.Conditions, v1alpha1.ConditionPlaced, v1alpha1.ReasonMoving))
	})
}

// advanceMove lets one replacement turn ready, after which one old replica must stop.
func (e *testEnv) advanceMove() {
	e.Helper()
	left := len(e.heldPods())
	e.awaitMove(left)
	_, err := e.fleet.Spoke(eu2).Gate.ReleaseOne(e.ctx, movingNamespace)
	e.Must(err)
	e.awaitMove(left - 1)
	e.freeze(movingNamespace)
}

func (e *testEnv) finishMove() {
	e.awaitMove(0)
	e.Must(check.Equal(e.pods(eu1, movingNamespace), nil), check.Equal(e.appliedObjects(eu1, movingNamespace), nil))
}
