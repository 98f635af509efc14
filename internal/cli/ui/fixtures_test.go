package ui

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view"
	"github.com/flotilla-fleet/flotilla/internal/view/query"
)

const ci = "kind=Runner&namespace=team&name=ci"

// fixedSource serves models that a test made, including some that no API server would accept.
type fixedSource struct {
	snapshot Snapshot
	history  *view.History
	drain    view.Drain
	pods     func(on string) (*view.Pods, error)
	logs     func(context.Context, query.LogRequest, func(view.LogChunk) error) error
}

func (s *fixedSource) Snapshot() Snapshot { return s.snapshot }

func (s *fixedSource) Details(w *view.Workload) (*Details, error) {
	return &Details{Detail: view.NewDetail(*w, nil), History: s.history}, nil
}

func (s *fixedSource) Drain(string, *view.Overview) (*view.Drain, error) { return &s.drain, nil }

func (s *fixedSource) Pods(_ context.Context, _ *view.Workload, on string) (*view.Pods, error) {
	return s.pods(on)
}

func (s *fixedSource) Logs(ctx context.Context, _ *view.Workload, r query.LogRequest, deliver func(view.LogChunk) error) error {
	return s.logs(ctx, r, deliver)
}

// runner is team/ci, with one ready replica on each of the clusters.
func runner(clusters ...string) view.Workload {
	w := view.Workload{
		WorkloadReference: v1alpha1.WorkloadReference{Kind: "Runner", Namespace: "team", Name: "ci"},
		Health:            view.Health{Ready: true, State: view.StateReady},
	}
	for _, name := range clusters {
		w.Clusters = append(w.Clusters, view.Share{ClusterShare: v1alpha1.ClusterShare{Name: name, Replicas: 1, ReadyReplicas: 1, State: v1alpha1.ShareReady}})
	}
	return w
}

// sourceOf has the workloads, and the first one's clusters with those labels.
func sourceOf(t *testing.T, labels map[string]string, workloads ...view.Workload) *fixedSource {
	t.Helper()
	var in view.FleetInput
	for _, share := range workloads[0].Clusters {
		var rc view.RemoteClusterObject
		rc.Name, rc.Labels = share.Name, labels
		rc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
		in.RemoteClusters = append(in.RemoteClusters, rc)
	}
	dashboard, err := view.NewDashboard(view.NewOverview(view.Scope{All: true}, workloads, nil, nil), in)
	must(t, err)
	return &fixedSource{snapshot: Snapshot{Dashboard: dashboard}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start serves a source until the test ends, and returns the page's URL.
func start(t *testing.T, source Source) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", "127.0.0.1:0")
	must(t, err)
	server, ended := NewServer(source, listener, Hub{Name: "hub"}), make(chan error)
	go func() { ended <- server.Serve(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })
	return server.URL()
}

type answer struct {
	status int
	header http.Header
	body   string
}

// send makes a request. An empty host means the URL's.
func send(t *testing.T, method, url, host string) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return answer{response.StatusCode, response.Header, string(body)}
}

// get expects status 200, and a body with all the parts.
func get(t *testing.T, url string, parts ...string) string {
	t.Helper()
	got := send(t, http.MethodGet, url, "")
	if got.status != http.StatusOK {
		t.Fatalf("%s: status %d: %s", url, got.status, got.body)
	}
	for _, part := range parts {
		if !strings.Contains(got.body, part) {
			t.Errorf("%s has no %q:\n%s", url, part, got.body)
		}
	}
	return got.body
}
