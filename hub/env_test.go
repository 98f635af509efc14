package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// testEnv is a hub that runs on a fake clock, with only its shipped rights. There are no spokes: the test
// plays the agents. Each hub sees every object on the shared API server, so these tests can't run in parallel.
type testEnv struct {
	*testing.T
	ctx       context.Context
	clock     *clocktesting.FakeClock
	admin     client.Client
	namespace string
	stopHub   func()
	// leaseDelay is how much fake time the hub's reads of a Lease take, in nanoseconds. With failLeaseReads they then fail.
	leaseDelay     atomic.Int64
	failLeaseReads atomic.Bool
	// beforeBundleUpdate, if set, runs just before each of the hub's updates of a Bundle.
	beforeBundleUpdate atomic.Pointer[func()]
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (e *testEnv) disturbRequests(next http.RoundTripper) http.RoundTripper {
	return roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		if req.Method == http.MethodGet && strings.HasSuffix(req.URL.Path, "/leases/"+names.Agent) {
			if e.clock.Step(time.Duration(e.leaseDelay.Load())); e.failLeaseReads.Load() {
				return nil, errors.New("no answer")
			}
		}
		if hook := e.beforeBundleUpdate.Load(); hook != nil && req.Method == http.MethodPut && strings.Contains(req.URL.Path, "/bundles/") {
			(*hook)()
		}
		return next.RoundTrip(req)
	})
}

func newEnv(t *testing.T) *testEnv {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	t.Cleanup(cancel)
	// The fake time is far from the real one, so that code which reads the real clock fails a test.
	e := &testEnv{T: t, ctx: ctx, clock: clocktesting.NewFakeClock(time.Now().AddDate(10, 0, 0).Truncate(time.Second))}
	var err error
	e.admin, err = client.New(apiServer.Config, client.Options{Scheme: process.Scheme})
	must(t, err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	must(t, e.admin.Create(ctx, namespace))
	e.namespace = namespace.Name

	e.startHub()
	t.Cleanup(func() { e.stopHub() })
	return e
}

func (e *testEnv) startHub() {
	config, err := apiServer.ServiceAccountConfig(e.ctx, names.HubNamespace, names.Hub)
	must(e.T, err)
	config.Wrap(e.disturbRequests)
	ctx, cancel := context.WithCancel(e.ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- run(ctx, config, Options{}, e.clock) }()
	e.stopHub = func() {
		cancel()
		must(e.T, <-stopped)
	}
}

// create creates obj, and deletes it before the hub stops. Clusters go first, since a workload's deletion waits for their agents.
func (e *testEnv) create(obj client.Object) {
	e.Helper()
	must(e.T, e.admin.Create(e.ctx, obj))
	e.Cleanup(func() {
		must(e.T, errors.Join(e.admin.DeleteAllOf(e.ctx, &v1alpha1.RemoteCluster{}), client.IgnoreNotFound(e.admin.Delete(e.ctx, obj))))
		e.eventually(obj.GetName()+" is gone", func() error {
			if err := e.get(obj); err != nil {
				return client.IgnoreNotFound(err)
			}
			return errors.New("the object exists")
		})
	})
}

func (e *testEnv) get(obj client.Object) error {
	return e.admin.Get(e.ctx, client.ObjectKeyFromObject(obj), obj)
}

// patchSpec merges fields, which are YAML, into obj's spec.
func (e *testEnv) patchSpec(obj client.Object, fields string) {
	e.Helper()
	patch, err := yaml.YAMLToJSON([]byte("spec: {" + fields + "}"))
	must(e.T, err)
	must(e.T, e.admin.Patch(e.ctx, obj, client.RawPatch(types.MergePatchType, patch)))
}

// pollUntil waits until check passes. Each poll advances the clock by a millisecond, but not past limit.
// The ticks run the hub's retries, and any timer that a reconcile set while the test was moving the clock.
func (e *testEnv) pollUntil(limit time.Time, what string, check func() error) {
	e.Helper()
	var last error
	err := wait.PollUntilContextTimeout(e.ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		if last = check(); last != nil && e.clock.Now().Before(limit) {
			e.clock.Step(time.Millisecond)
		}
		return last == nil, nil
	})
	if err != nil {
		e.Fatalf("waiting until %s: %v", what, last)
	}
}

func (e *testEnv) eventually(what string, check func() error) {
	e.Helper()
	e.pollUntil(e.clock.Now().Add(time.Minute), what, check)
}

// reconcilable is an object whose reconcile a test can force.
type reconcilable interface {
	// reconcileNow makes a harmless edit, and waits for the hub to observe it. The clock stands still.
	reconcileNow()
}

// expectTimer checks that happened passes after delay, and not before. The hub must have started its timer
// between started and now.
func (e *testEnv) expectTimer(obj reconcilable, started time.Time, delay time.Duration, what string, happened func() error) {
	e.Helper()
	const margin = 10 * time.Millisecond
	uncertainty := e.clock.Since(started) + margin

	e.clock.SetTime(started.Add(delay - margin))
	obj.reconcileNow()
	if happened() == nil {
		e.Fatalf("%s before %s had passed", what, delay)
	}
	// From here on no object changes, so only the hub's own timer can trigger the reconcile.
	e.pollUntil(e.clock.Now().Add(2*uncertainty+100*time.Millisecond), what, happened)
}

func hasReason(conditions []metav1.Condition, conditionType, reason string) error {
	if c := meta.FindStatusCondition(conditions, conditionType); c == nil || c.Reason != reason {
		return fmt.Errorf("%s is %v, want reason %s", conditionType, c, reason)
	}
	return nil
}

// testCluster is a RemoteCluster whose agent the test plays, with the agent's shipped rights.
type testCluster struct {
	*testEnv
	name  string
	agent client.Client
}

// neverSilent is a heartbeat interval with which one heartbeat outlasts any test.
const neverSilent = 600 * time.Second

// join registers a cluster, sends one heartbeat and waits until the hub has seen it.
func (e *testEnv) join(name string, heartbeat time.Duration) *testCluster {
	e.Helper()
	// A name that was used before would have to wait for its revoked tokens to expire.
	c := &testCluster{testEnv: e, name: e.namespace + "-" + name}
	rc := c.object()
	rc.Spec = v1alpha1.RemoteClusterSpec{ClusterID: c.name, HeartbeatSeconds: int32(heartbeat.Seconds())}
	e.create(rc)
	e.eventually(name+" has credentials", func() error {
		config, err := apiServer.ServiceAccountConfig(e.ctx, names.ClusterNamespace(c.name), names.Agent)
		if err == nil {
			c.agent, err = client.New(config, client.Options{Scheme: process.Scheme, Mapper: e.admin.RESTMapper()})
		}
		return err
	})
	c.sendHeartbeat()
	e.eventually(name+" is live", c.isLive)
	return c
}

func (c *testCluster) object() *v1alpha1.RemoteCluster {
	return &v1alpha1.RemoteCluster{ObjectMeta: metav1.ObjectMeta{Name: c.name}}
}

func (c *testCluster) status() v1alpha1.RemoteClusterStatus {
	rc := c.object()
	must(c.T, c.get(rc))
	return rc.Status
}

func (c *testCluster) isLive() error {
	return hasReason(c.status().Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonHeartbeat)
}

func (c *testCluster) isSilent() error {
	return hasReason(c.status().Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonSilent)
}

func (c *testCluster) reconcileNow() {
	c.Helper()
	rc := c.object()
	c.patchSpec(rc, fmt.Sprintf("clusterDomain: edit-%d", c.status().ObservedGeneration))
	c.pollUntil(c.clock.Now(), "the hub observes the edit", func() error { return equal(c.status().ObservedGeneration, rc.Generation) })
}

func (c *testCluster) sendHeartbeat() {
	c.Helper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: names.ClusterNamespace(c.name), Name: names.Agent}}
	patch := fmt.Appendf(nil, `{"spec":{"holderIdentity":%q,"renewTime":%q}}`, c.name, c.clock.Now().UTC().Format(metav1.RFC3339Micro))
	// A new role binding takes a moment to reach the authorizer.
	c.eventually("the agent may renew its Lease", func() error { return c.agent.Patch(c.ctx, lease, client.RawPatch(types.MergePatchType, patch)) })
}

// testWorkload is a Runner.
type testWorkload struct{ *testEnv }

func (w testWorkload) object() *v1alpha1.Runner {
	return &v1alpha1.Runner{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "w"}}
}

// deploy creates a workload from the YAML fields of its spec, and has those clusters report it ready.
func (e *testEnv) deploy(fields string, clusters ...*testCluster) testWorkload {
	e.Helper()
	w := testWorkload{e}
	runner := w.object()
	must(e.T, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &runner.Spec))
	e.create(runner)
	// The hub may see the workload before it sees the last cluster's heartbeat, and then divides again.
	e.eventually("the workload is Ready", func() error {
		for _, c := range clusters {
			if !protocol.AgentAcknowledged(w.bundle(c)) {
				w.report(c, ready)
			}
		}
		return hasReason(w.status().Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonReady)
	})
	return w
}

func (w testWorkload) status() *v1alpha1.FleetStatus {
	runner := w.object()
	must(w.T, w.get(runner))
	return runner.FleetStatus()
}

func (w testWorkload) awaitReason(conditionType, reason string) {
	w.Helper()
	w.eventually("the workload is "+reason, func() error { return hasReason(w.status().Conditions, conditionType, reason) })
}

// edit changes the spec, and waits for the hub to act on that. The clock stands still.
func (w testWorkload) edit(fields string) {
	w.Helper()
	runner := w.object()
	w.patchSpec(runner, fields)
	w.pollUntil(w.clock.Now(), "the hub observes the edit", func() error { return equal(w.status().ObservedGeneration, runner.Generation) })
}

func (w testWorkload) reconcileNow() {
	w.Helper()
	w.edit(fmt.Sprintf("placement: {tolerations: [{key: edit-%d, operator: Exists}]}", w.status().ObservedGeneration))
}

func (w testWorkload) bundle(c *testCluster) *v1alpha1.Bundle {
	w.Helper()
	b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{
		Namespace: names.ClusterNamespace(c.name), Name: names.Bundle(v1alpha1.WorkloadReference{Kind: "Runner", Namespace: w.namespace, Name: "w"}),
	}}
	w.eventually(c.name+" has a Bundle", func() error { return w.get(b) })
	return b
}

// report has a cluster's agent acknowledge its Bundle, with the pods in the state that describe sets.
func (w testWorkload) report(c *testCluster, describe func(*v1alpha1.BundleStatus)) {
	w.Helper()
	b := w.bundle(c)
	status := v1alpha1.BundleStatus{ObservedGeneration: b.Generation, Revision: b.Spec.Revision, Replicas: b.Spec.Replicas, UpdatedReplicas: b.Spec.Replicas}
	describe(&status)
	must(w.T, statuswriter.Replace(w.ctx, c.agent, b, status))
}

func ready(s *v1alpha1.BundleStatus) {
	s.Ready, s.ProvenRevision, s.ReadyReplicas, s.ScheduledReplicas = true, s.Revision, s.Replicas, s.Replicas
}

func equal[V comparable](got, want V) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}
