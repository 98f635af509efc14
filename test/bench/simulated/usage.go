package simulated

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/metricsapi"
)

func (a *Agent) setAsking(bundle string, asks bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asking[bundle] = asks
}

// reportUsage writes a report in each interval in which a Bundle asks.
func (a *Agent) reportUsage(ctx context.Context) {
	for next := rand.N(v1alpha1.UsageInterval); ; next = v1alpha1.UsageInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(next):
		}
		if entries := a.usage(); len(entries) > 0 {
			a.retry(ctx, func(ctx context.Context) error {
				status, err := json.Marshal(v1alpha1.UsageReportStatus{ReportedAt: metav1.NowMicro(), Reason: v1alpha1.UsageMeasured, Entries: entries})
				if err != nil {
					return err
				}
				report := &v1alpha1.UsageReport{ObjectMeta: metav1.ObjectMeta{Namespace: names.ClusterNamespace(a.Name), Name: v1alpha1.UsageReportName}}
				return a.hub.Status().Patch(ctx, report, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/status","value":%s}]`, status)))
			})
		}
	}
}

// usage is that of package metricsapi, give or take 4%, so that no two reports are the same.
func (a *Agent) usage() (entries []v1alpha1.UsageEntry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for bundle, asks := range a.asking {
		if pods := a.pods[bundle]; asks {
			entries = append(entries, v1alpha1.UsageEntry{
				Bundle: bundle,
				CPU:    v1alpha1.ResourceUsage{Usage: int64(pods), Ready: v1alpha1.PodGroup{Pods: pods, Requests: int64(pods) * podMilliCPUs}},
				Memory: v1alpha1.ResourceUsage{
					Usage: int64(pods) * metricsapi.MemoryBytes * (96 + rand.Int64N(9)) / 100,
					Ready: v1alpha1.PodGroup{Pods: pods, Requests: int64(pods) * podMemoryBytes},
				},
			})
		}
	}
	return entries
}
