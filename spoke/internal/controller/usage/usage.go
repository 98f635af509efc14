// Package usage writes a spoke's UsageReport at the hub, while any of its Bundles asks for one. It runs beside
// the heartbeat and shares no worker with the controllers, so a slow metrics API delays only this report.
package usage

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/podusage"
	"github.com/flotilla-fleet/flotilla/spoke/internal/provider"
)

// batchDelay lets Bundles that start to ask together share a first report. It also bounds how
// often an agent that reports nothing looks through its Bundles.
const batchDelay = 2 * time.Second

type reporter struct {
	hub   *provider.Hub
	clock clock.Clock
	// lastMessage is that of the last report. A failure is logged only when it changes.
	lastMessage string
}

// Run reports until ctx ends. No failure of a report ends it.
func Run(ctx context.Context, hub *provider.Hub, clk clock.Clock) error {
	changed, err := hub.Cache.Changes(ctx, &v1alpha1.Bundle{})
	if err != nil {
		return err
	}
	r := &reporter{hub: hub, clock: clk}
	for first := true; ; first = false {
		bundles, err := r.askingBundles(ctx)
		if err != nil {
			return err
		}
		wait := v1alpha1.UsageInterval
		switch {
		case len(bundles) == 0:
			wait = batchDelay
			select {
			case <-ctx.Done():
			case <-changed:
			}
		case first:
			// An earlier connection, or an earlier process, may have written a moment ago.
		default:
			if err := r.write(ctx, r.measure(ctx, bundles)); err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Skipped a usage report")
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-clk.After(wait):
		}
	}
}

func (r *reporter) askingBundles(ctx context.Context) ([]v1alpha1.Bundle, error) {
	var all v1alpha1.BundleList
	err := r.hub.GetCache().List(ctx, &all, client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(all.Items, func(b v1alpha1.Bundle) bool { return b.Spec.ReportUsage == nil }), err
}

func (r *reporter) measure(ctx context.Context, bundles []v1alpha1.Bundle) v1alpha1.UsageReportStatus {
	// 1. Find the pods.
	pods, wanted := make([][]corev1.Pod, len(bundles)), podNames{}
	for i := range bundles {
		var err error
		if pods[i], err = r.podsOf(ctx, &bundles[i]); err != nil {
			return r.describe(ctx, &failure{v1alpha1.UsageFailing, "The agent can't watch pods.", err})
		}
		for j := range pods[i] {
			if pod := &pods[i][j]; podusage.Counts(pod) {
				wanted.insert(pod.Namespace, pod.Name)
			}
		}
	}

	// 2. Read their samples.
	samples, failed := readSamples(ctx, r.hub.Spoke.Connection, wanted)
	status := r.describe(ctx, failed)
	if status.Reason != v1alpha1.UsageMeasured {
		return status
	}

	// 3. Sum them.
	sums, now := make([]podusage.Bundle, len(bundles)), r.clock.Now()
	for i := range bundles {
		b, namespace := &bundles[i], bundles[i].Spec.Workload.Namespace
		sums[i] = podusage.Bundle{Namespace: namespace, Entries: podusage.Entries(b.Name, b.Spec.ReportUsage, pods[i], samples[namespace], now)}
	}
	status.Entries, status.OmittedBundles = podusage.Limit(sums)
	return status
}

// podsOf returns the pods that a Bundle's status counts.
func (r *reporter) podsOf(ctx context.Context, b *v1alpha1.Bundle) ([]corev1.Pod, error) {
	applied, err := r.hub.Spoke.GetAppliedBundle(ctx, b.Name)
	if err != nil || applied == nil {
		return nil, err
	}
	pods, err := r.hub.Spoke.Pods(applied)
	if b.Status.Replicas == 0 {
		// Any pods are hidden from the workload: the namespace isn't allowed, or they are someone else's.
		return nil, err
	}
	return pods, err
}

// describe returns a status with no entries. failed may be nil.
func (r *reporter) describe(ctx context.Context, failed *failure) v1alpha1.UsageReportStatus {
	status := v1alpha1.UsageReportStatus{Reason: v1alpha1.UsageMeasured}
	if failed != nil {
		status.Reason, status.Message = failed.reason, failed.message
		if failed.message != r.lastMessage && ctx.Err() == nil {
			log.FromContext(ctx).Error(failed.cause, "Can't measure usage", "reason", failed.message)
		}
	}
	r.lastMessage = status.Message
	return status
}

func (r *reporter) write(ctx context.Context, status v1alpha1.UsageReportStatus) error {
	ctx, cancel := context.WithTimeout(ctx, process.CallTimeout)
	defer cancel()
	status.ReportedAt = metav1.NewMicroTime(r.clock.Now())
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	// Asking for only the metadata keeps the hub from sending the report back.
	report := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: r.hub.Namespace, Name: v1alpha1.UsageReportName}}
	report.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("UsageReport"))
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/status","value":%s}]`, value)
	return r.hub.GetClient().Status().Patch(ctx, report, client.RawPatch(types.JSONPatchType, patch))
}
