package usage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/podusage"
)

const (
	// maxNamespaceLists is the most namespaces that are listed one by one. Beyond it, one list has the whole cluster.
	maxNamespaceLists = 8
	// readTimeout bounds all the calls for one report. The next report then still comes before the last is stale.
	readTimeout = 20 * time.Second
	// maxReadBytes bounds the work of all lists together. It is eight times what 150,000 usual pods take, the
	// most that Kubernetes supports, because an item repeats its pod's labels. The API has no paging.
	maxReadBytes = 1 << 30
)

// podNames has the names of pods, by namespace.
type podNames map[string]sets.Set[string]

func (p podNames) insert(namespace, name string) {
	if p[namespace] == nil {
		p[namespace] = sets.New[string]()
	}
	p[namespace].Insert(name)
}

// samples has samples by namespace, and then by pod name.
type samples map[string]map[string]podusage.Sample

// failure is what a report says of an error. Every tenant may see the message, so only the log gets the cause.
type failure struct {
	reason, message string
	cause           error
}

// readSamples returns the samples of the wanted pods. If only some lists fail, the failure's reason is Measured.
func readSamples(ctx context.Context, conn *connection.Connection, wanted podNames) (samples, *failure) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	version, err := discovery.MetricsVersion(ctx, conn)
	if err != nil {
		return nil, explain(err)
	}
	if version == "" {
		return nil, &failure{reason: v1alpha1.UsageNoMetricsAPI, message: "The cluster serves neither v1 nor v1beta1 of metrics.k8s.io. Install metrics-server there."}
	}
	namespaces := slices.Sorted(maps.Keys(wanted))
	if len(namespaces) > maxNamespaceLists {
		namespaces = []string{metav1.NamespaceAll}
	}
	lists, errs := make([]samples, len(namespaces)), make([]error, len(namespaces))
	var running sync.WaitGroup
	for i, namespace := range namespaces {
		running.Go(func() { lists[i], errs[i] = list(ctx, conn, version, namespace, wanted) })
	}
	running.Wait()

	all := samples{}
	for _, found := range lists {
		maps.Copy(all, found)
	}
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) == 0 {
		return all, nil
	}
	failed := explain(errs[0])
	if len(errs) < len(namespaces) {
		failed.reason, failed.message = v1alpha1.UsageMeasured, "Some pods have no sample. "+failed.message
	}
	return all, failed
}

func list(ctx context.Context, conn *connection.Connection, version, namespace string, wanted podNames) (samples, error) {
	path := []string{"apis", discovery.MetricsGroup, version}
	limit := int64(maxReadBytes)
	if namespace != metav1.NamespaceAll {
		limit /= maxNamespaceLists
		path, wanted = append(path, "namespaces", namespace), podNames{namespace: wanted[namespace]}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, conn.URL(append(path, "pods")...).String(), http.NoBody)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := conn.GetHTTPClient().Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, v1alpha1.MaxMessageLength))
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{Code: int32(resp.StatusCode), Message: fmt.Sprintf("%s: %q", resp.Status, body)}}
	}
	return decodeList(http.MaxBytesReader(nil, resp.Body, limit), wanted)
}

func explain(err error) *failure {
	failed := &failure{v1alpha1.UsageFailing, "The agent can't read the answer of metrics.k8s.io. See the agent's log.", err}
	switch status, isStatus := errors.AsType[*apierrors.StatusError](err); {
	case apierrors.IsForbidden(err):
		failed.reason, failed.message = v1alpha1.UsageForbidden, "The agent may not list pods.metrics.k8s.io. Joining the cluster again grants that."
	case errors.Is(err, context.DeadlineExceeded):
		failed.message = "metrics.k8s.io doesn't answer in time. Check the cluster's metrics-server."
	case isStatus:
		code := int(status.Status().Code)
		failed.message = fmt.Sprintf("metrics.k8s.io answers %d %s. Check the cluster's metrics-server.", code, http.StatusText(code))
	}
	return failed
}
