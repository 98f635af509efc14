package hub

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/autoscale"
)

const noWindow = "behavior: {scaleDown: {stabilizationWindowSeconds: 0}}"

func (e *testEnv) awaitEvent(reason, message string) {
	e.Helper()
	e.eventually("there is an event "+reason, func() error {
		var events corev1.EventList
		must(e.T, e.admin.List(e.ctx, &events, client.InNamespace(e.namespace)))
		return equal(slices.ContainsFunc(events.Items, func(ev corev1.Event) bool { return ev.Reason == reason && ev.Message == message }), true)
	})
}

func TestAnAutoscalerHoldsWhileAShareIsSilentAndRisesOnlyAsFarAsTheLoadNeeds(t *testing.T) {
	e := newEnv(t)
	a, b := e.join("a", heartbeat).reportsUsage(), e.join("b", neverSilent).reportsUsage()
	w := e.deploy("image: v1, replicas: 10, placement: {failover: {afterSeconds: 60}}", a, b)
	s := e.autoscale("s", noWindow)
	for _, c := range []*testCluster{a, b} {
		e.eventually("the Bundle asks for usage", func() error { return equal(w.bundle(c).Spec.ReportUsage != nil, true) })
		w.report(c, ready)
	}
	w.use(50, a, b)
	s.await("it is at its target", measures(50), desires(10), says(v1alpha1.ConditionReady, v1alpha1.ReasonReady))

	e.clock.Step(silentAfter)
	w.awaitReason(v1alpha1.ConditionReady, v1alpha1.ReasonClusterSilent)
	w.use(25, b)
	s.await("half the target keeps the count", measures(25), desires(10), says(v1alpha1.ConditionScalingLimited, v1alpha1.ReasonClusterSilent, a.name))
	// Five pods at twice the target are the load of ten.
	w.use(100, b)
	s.await("twice the target needs ten beside the silent five", measures(100), desires(15), says(v1alpha1.ConditionScalingActive, v1alpha1.ReasonValidMetricFound, a.name))
	e.awaitEvent(v1alpha1.ReasonSuccessfulRescale, "Scaled from 10 to 15: cpu is at 100% of requests, and the target is 50%.")
	e.eventually("b gets the new ones", func() error { return equal(w.bundle(b).Spec.Replicas, 10) })

	e.clock.Step(time.Minute + time.Second)
	e.eventually("b takes a's share", func() error { return equal(w.bundle(b).Spec.Replicas, 15) })
	must(t, w.hasCount(15))
	w.use(25, b)
	s.await("replacements that aren't ready don't count", measures(25), desires(15), says(v1alpha1.ConditionScalingLimited, v1alpha1.ReasonClusterSilent))

	w.report(b, ready)
	s.await("it scales down once the silent share is replaced", desires(8))
	must(t, w.hasCount(8))
	e.awaitEvent(v1alpha1.ReasonSuccessfulRescale, "Scaled from 15 to 8: cpu is at 25% of requests, and the target is 50%.")
}

func TestAStaleReportAndARestartEachCostAWholeWindow(t *testing.T) {
	e := newEnv(t)
	a, b := e.join("a", neverSilent).reportsUsage(), e.join("b", neverSilent).reportsUsage()
	w := e.deploy("image: v1, replicas: 10", a, b)
	s := e.autoscale("s", "behavior: {scaleDown: {stabilizationWindowSeconds: 120}}")
	stabilized := says(v1alpha1.ConditionAbleToScale, v1alpha1.ReasonScaleDownStabilized)
	w.use(11, a, b)
	s.await("a new autoscaler waits", measures(11), desires(10), stabilized)

	e.clock.Step(time.Minute)
	w.use(13, b)
	s.await("both reports count", measures(12), desires(10), stabilized)
	e.clock.Step(time.Minute + time.Second)
	w.use(14, b)
	s.await("a's report is stale", measures(14), desires(10), says(v1alpha1.ConditionScalingLimited, v1alpha1.ReasonUsageUnknown, a.name))
	w.use(14, a)
	s.await("the window starts again", desires(10), stabilized)

	e.clock.Step(80 * time.Second)
	e.stopHub()
	e.startHub()
	s.await("the new hub trusts no report that it found", desires(10), says(v1alpha1.ConditionScalingActive, v1alpha1.ReasonFailedGetResourceMetric, a.name, b.name))
	for _, percent := range []int32{15, 16} {
		w.use(int64(percent), a, b)
		s.await("the new hub has no window", measures(percent), desires(10), stabilized)
		e.clock.Step(55 * time.Second)
	}
	w.use(20, a, b)
	s.await("the window is nearly full", measures(20), desires(10), stabilized)
	// From here on no object changes, so only the hub's own timer can act.
	stillFresh := e.clock.Now().Add(autoscale.StaleAfter - 10*time.Second)
	e.pollUntil(stillFresh, "it scales down", func() error {
		if e.clock.Now().Before(stillFresh) {
			e.clock.Step(200 * time.Millisecond)
		}
		return w.hasCount(4)
	})
}

func TestUsageWithinTheToleranceWritesNothing(t *testing.T) {
	e := newEnv(t)
	a := e.join("a", neverSilent).reportsUsage()
	w := e.deploy("image: v1, replicas: 4", a)
	before := w.bundle(a)
	s := e.autoscale("s", "")
	e.eventually("the Bundle asks for usage", func() error { return equal(w.bundle(a).Spec.ReportUsage != nil, true) })
	asking := w.bundle(a)
	must(t, errors.Join(equal(asking.Spec.Revision, before.Spec.Revision), equal(asking.Spec.MinProtocol, before.Spec.MinProtocol)))
	w.use(50, a)
	s.await("it is at its target", measures(50), says(v1alpha1.ConditionReady, v1alpha1.ReasonReady))

	version := s.current().ResourceVersion
	for _, percent := range []int64{52, 47, 53, 48} {
		w.use(percent, a)
		e.clock.Step(v1alpha1.UsageInterval)
		s.awaitBriefly(func() bool { return s.current().ResourceVersion != version })
	}
	must(t, errors.Join(equal(s.current().ResourceVersion, version), equal(w.bundle(a).Generation, asking.Generation)))

	e.patchSpec(s.object(), "metrics: [{type: ContainerResource, containerResource: {name: memory, container: main, target: {type: AverageValue, averageValue: 1Gi}}}]")
	e.eventually("the Bundle names the container", func() error { return equal(fmt.Sprint(w.bundle(a).Spec.ReportUsage.Containers), "[main]") })
	must(t, e.admin.Delete(e.ctx, s.object()))
	e.eventually("the Bundle stops asking", func() error { return equal(w.bundle(a).Spec.ReportUsage, nil) })
}

func TestAnInactiveAutoscalerSaysWhy(t *testing.T) {
	e := newEnv(t)
	a, old := e.join("a", neverSilent).reportsUsage(), e.join("old", neverSilent)
	s := e.autoscale("s", noWindow)
	inactive := func(reason string, parts ...string) {
		t.Helper()
		s.await("it is inactive: "+reason, says(v1alpha1.ConditionScalingActive, reason, parts...), says(v1alpha1.ConditionReady, reason))
	}
	inactive(v1alpha1.ReasonTargetNotFound, "Runner w")
	e.awaitEvent(v1alpha1.ReasonTargetNotFound, "Runner w doesn't exist in this namespace, or is being deleted.")

	w := e.deploy("image: v1, replicas: 4", a, old)
	w.use(5, a)
	inactive(v1alpha1.ProblemAgentTooOld, old.name)
	must(t, equal(w.bundle(old).Spec.ReportUsage, nil))
	old.reportsUsage()
	e.eventually("the upgraded agent is asked", func() error { return equal(w.bundle(old).Spec.ReportUsage != nil, true) })
	must(t, old.writeUsage(v1alpha1.UsageReportStatus{Reason: v1alpha1.UsageNoMetricsAPI}))
	inactive(v1alpha1.UsageNoMetricsAPI, old.name)

	hpa := &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace, Name: "keda-hpa-w"}}
	hpa.Spec.MaxReplicas, hpa.Spec.ScaleTargetRef = 9, autoscalingv2.CrossVersionObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Runner", Name: "w"}
	must(t, e.admin.Create(e.ctx, hpa))
	inactive(v1alpha1.ReasonAnotherAutoscaler, "HorizontalPodAutoscaler keda-hpa-w")
	must(t, e.admin.Delete(e.ctx, hpa))
	second := e.autoscale("second", "")
	inactive(v1alpha1.ReasonAnotherAutoscaler, "FleetAutoscaler second")
	must(t, e.admin.Delete(e.ctx, second.object()))
	must(t, w.hasCount(4))

	w.edit("placement: {strategy: Duplicated}")
	inactive(v1alpha1.ReasonTargetDuplicated)
	w.edit("placement: null, replicas: 0")
	inactive(v1alpha1.ReasonScalingDisabled)
	must(t, w.hasCount(0))
}

func TestAnAbsurdReportStopsAtMaxReplicas(t *testing.T) {
	e := newEnv(t)
	a, b := e.join("a", neverSilent).reportsUsage(), e.join("b", neverSilent).reportsUsage()
	w := e.deploy("image: v1, replicas: 4", a, b)
	s := e.autoscale("s", "maxReplicas: 12")
	w.use(50, b)
	report := func(usage int64, entries int) error {
		entry := v1alpha1.UsageEntry{Bundle: w.bundle(a).Name, CPU: v1alpha1.ResourceUsage{Usage: usage, Ready: v1alpha1.PodGroup{Pods: 1, Requests: 1}}}
		return a.writeUsage(v1alpha1.UsageReportStatus{Reason: v1alpha1.UsageMeasured, Entries: slices.Repeat([]v1alpha1.UsageEntry{entry}, entries)})
	}
	must(t, report(v1alpha1.MaxUsageAmount, v1alpha1.MaxUsageEntries))
	s.await("the policy limits the first step", desires(8), says(v1alpha1.ConditionScalingLimited, v1alpha1.ReasonScaleUpLimit))
	for range 2 {
		e.clock.Step(autoscale.Interval)
		s.await("the count is at its bound", desires(12), measures(math.MaxInt32), says(v1alpha1.ConditionScalingLimited, v1alpha1.ReasonTooManyReplicas))
	}
	must(t, w.hasCount(12))

	for what, err := range map[string]error{
		"negative usage": report(-1, 1), "too much usage": report(math.MaxInt64, 1), "too many entries": report(1, v1alpha1.MaxUsageEntries+1),
	} {
		if !apierrors.IsInvalid(err) {
			t.Errorf("%s: got %v, want Invalid", what, err)
		}
	}
	second, finalizer := a.usageReport(), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":["a/b"]}}`))
	second.Name = "second"
	for what, err := range map[string]error{
		"a second report":          a.agent.Create(e.ctx, second),
		"its report's metadata":    a.agent.Patch(e.ctx, a.usageReport(), finalizer),
		"another cluster's report": a.agent.Status().Patch(e.ctx, b.usageReport(), finalizer),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("an agent writes %s: got %v, want Forbidden", what, err)
		}
	}
}
