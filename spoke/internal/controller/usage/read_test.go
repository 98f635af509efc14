package usage

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
)

// dialMetrics connects to a server of those versions. lists returns the paths that pods were listed at.
func dialMetrics(t *testing.T, versions string, listPods http.HandlerFunc) (conn *connection.Connection, lists func() []string) {
	t.Helper()
	var mu sync.Mutex
	var paths []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case versions == "":
			http.NotFound(w, r)
		case r.URL.Path == "/apis/metrics.k8s.io":
			fmt.Fprintf(w, `{"versions": [{"version": "%s"}]}`, strings.ReplaceAll(versions, " ", `"}, {"version": "`))
		default:
			mu.Lock()
			paths = append(paths, strings.TrimPrefix(r.URL.Path, "/apis/metrics.k8s.io/"))
			mu.Unlock()
			listPods(w, r)
		}
	}))
	t.Cleanup(server.Close)
	ctx, disconnect := context.WithCancelCause(t.Context())
	conn, err := connection.Dial(ctx, disconnect, &rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return conn, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Sorted(slices.Values(paths))
	}
}

func item(namespace, name, cpu string) string {
	return fmt.Sprintf(`{"metadata": {"namespace": %q, "name": %q, "labels": {"a": "b"}}, "timestamp": "2026-01-01T00:00:00Z", "window": "15.5s",
		"containers": [{"name": "app", "usage": {"cpu": %q, "memory": "1Ki"}}]}`, namespace, name, cpu)
}

func answer(items ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"kind": "PodMetricsList", "metadata": {}, "items": [%s]}`, strings.Join(items, ","))
	}
}

// inNamespaces wants the pod "p" of each of that many namespaces.
func inNamespaces(count int) podNames {
	wanted := podNames{}
	for i := range count {
		wanted.insert(fmt.Sprint("team-", i), "p")
	}
	return wanted
}

func TestFewListsReadAnyNumberOfWorkloads(t *testing.T) {
	for name, c := range map[string]struct {
		versions   string
		namespaces int
		want       []string
	}{
		"a beta":          {"v1beta1", 2, []string{"v1beta1/namespaces/team-0/pods", "v1beta1/namespaces/team-1/pods"}},
		"both":            {"v2 v1beta1 v1", 1, []string{"v1/namespaces/team-0/pods"}},
		"many namespaces": {"v1", 1000, []string{"v1/pods"}},
	} {
		conn, lists := dialMetrics(t, c.versions, answer(item("team-0", "p", "5m"), item("team-0", "other", "1"), item("other", "p", "1")))
		found, failed := readSamples(t.Context(), conn, inNamespaces(c.namespaces))
		if diff := cmp.Diff(c.want, lists()); diff != "" || failed != nil {
			t.Fatalf("%s: %v %s", name, failed, diff)
		}
		sample := found["team-0"]["p"]
		if len(found) != 1 || len(found["team-0"]) != 1 || sample.Window != 15500*time.Millisecond || sample.Containers[0].Usage.Cpu().MilliValue() != 5 {
			t.Errorf("%s: got %v, want only the sample of team-0/p", name, found)
		}
	}
}

func TestAFailureIsNamedWithoutANamespace(t *testing.T) {
	refuse := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.Path, code) }
	}
	say := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
	}
	for name, c := range map[string]struct {
		versions        string
		list            http.HandlerFunc
		reason, message string
	}{
		"no API":          {"", nil, v1alpha1.UsageNoMetricsAPI, "Install metrics-server"},
		"unknown version": {"v2", nil, v1alpha1.UsageNoMetricsAPI, "neither v1 nor v1beta1"},
		"forbidden":       {"v1", refuse(http.StatusForbidden), v1alpha1.UsageForbidden, "may not list"},
		"down":            {"v1", refuse(http.StatusServiceUnavailable), v1alpha1.UsageFailing, "503 Service Unavailable"},
		"not JSON":        {"v1", say("<html>"), v1alpha1.UsageFailing, "can't read"},
		"cut short":       {"v1", say(`{"items": [` + item("team-0", "p", "1")), v1alpha1.UsageFailing, "can't read"},
		"one of two": {"v1", func(w http.ResponseWriter, r *http.Request) {
			map[bool]http.HandlerFunc{true: answer(), false: refuse(http.StatusBadGateway)}[strings.Contains(r.URL.Path, "team-0")](w, r)
		}, v1alpha1.UsageMeasured, "Some pods have no sample"},
	} {
		conn, _ := dialMetrics(t, c.versions, c.list)
		_, failed := readSamples(t.Context(), conn, inNamespaces(2))
		if failed == nil || failed.reason != c.reason || !strings.Contains(failed.message, c.message) || strings.Contains(failed.message, "team") {
			t.Errorf("%s: got %+v, want %s and %q", name, failed, c.reason, c.message)
		}
	}
}

func TestAnAPIThatHangsIsNamed(t *testing.T) {
	conn, _ := dialMetrics(t, "v1", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, failed := readSamples(ctx, conn, inNamespaces(1)); failed == nil || !strings.Contains(failed.message, "doesn't answer in time") {
		t.Errorf("got %+v", failed)
	}
}

func TestAnImplausibleAmountIsNoSample(t *testing.T) {
	for cpu, want := range map[string]bool{"12345678n": true, "1.5": true, "1e3": true, "1e999999999": false, "-1": false, "": false, "1..2": false} {
		found, err := decodeList(strings.NewReader(`{"items": [`+item("team-0", "p", cpu)+`]}`), inNamespaces(1))
		if err != nil {
			t.Fatal(err)
		}
		if _, got := found["team-0"]["p"].Containers[0].Usage["cpu"]; got != want {
			t.Errorf("%q is kept: %t, want %t", cpu, got, want)
		}
	}
}

func TestWhatIsKeptOfAListIsBounded(t *testing.T) {
	usual := item("team-0", "p", "1")
	labelled := func(size int) string {
		return strings.Replace(item("other", "p", "1"), `"b"`, `"`+strings.Repeat("b", size)+`"`, 1) + ","
	}
	for name, c := range map[string]struct {
		items      string
		containers int
		fails      bool
	}{
		"a neighbour's large labels": {items: strings.Repeat(labelled(maxItemBytes/2), 5) + usual, containers: 1},
		"an item that no pod makes":  {items: labelled(3*maxItemBytes) + usual, fails: true},
		"too many containers":        {items: strings.Replace(usual, `[{`, "["+strings.Repeat("{},", maxContainers)+"{", 1)},
		"a name that is too long":    {items: strings.Replace(usual, "app", strings.Repeat("a", maxNameLength+1), 1)},
	} {
		found, err := decodeList(strings.NewReader(`{"items": [`+c.items+`]}`), inNamespaces(1))
		if got := len(found["team-0"]["p"].Containers); got != c.containers || (err != nil) != c.fails {
			t.Errorf("%s: got %d containers and %v", name, got, err)
		}
	}
}
