package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/flotilla-fleet/flotilla/hub"
	"github.com/flotilla-fleet/flotilla/spoke"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// samples holds one scrape, by each series' name and labels as they are served.
type samples map[string]float64

func scrape(ctx context.Context, url string) (samples, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	all := samples{}
	for line := range strings.Lines(string(body)) {
		if gap := strings.LastIndex(line, " "); gap > 0 && line[0] != '#' {
			if all[line[:gap]], err = strconv.ParseFloat(strings.TrimSpace(line[gap:]), 64); err != nil {
				return nil, fmt.Errorf("%s returned %s: %w", url, response.Status, err)
			}
		}
	}
	return all, nil
}

// names gives the metrics, without their labels.
func (all samples) names() map[string]bool {
	names := map[string]bool{}
	for series := range all {
		name, _, _ := strings.Cut(series, "{")
		names[name] = true
	}
	return names
}

// awaitSamples waits for a scrape that has all of want, and returns the whole of it.
func (e *testEnv) awaitSamples(url string, want samples) (all samples) {
	e.Helper()
	e.Eventually("the metrics agree", func() (err error) {
		all, err = scrape(e.ctx, url)
		got := maps.Clone(all)
		maps.DeleteFunc(got, func(series string, _ float64) bool { _, wanted := want[series]; return !wanted })
		return errors.Join(err, check.Equal(got, want))
	})
	return all
}

// The test is exclusive, because the metrics count the whole fleet.
func TestMetricsFollowTheFleet(t *testing.T) {
	e := newExclusiveEnv(t, silenceQueue)
	atHub, atAgent := e.fleet.Hub.Controller.MetricsURL, e.fleet.Spoke(us1).Agent.MetricsURL
	good := e.create("Runner", "good", "image: a, replicas: 3, placement: {failover: {enabled: false}}")
	e.create("Runner", "bad", "image: missing, replicas: 1, placement: {clusterNames: [eu-1]}")
	e.create("Runner", "unplaceable", "image: a, replicas: 2, placement: {clusterNames: [nowhere]}")
	good.awaitReady(shares{eu1: 1, eu2: 1, us1: 1})
	all := e.awaitSamples(atHub, samples{
		`flotilla_leader{program="flotilla-hub"}`:                 1,
		`flotilla_cluster_ready{reason="Heartbeat",spoke="us-1"}`: 1,
		`flotilla_workloads{kind="Runner",reason="Ready"}`:        1,
		`flotilla_workloads{kind="Runner",reason="Failing"}`:      1,
		`flotilla_workloads{kind="Runner",reason="Unplaced"}`:     1,
		`flotilla_workloads{kind="Runner",reason="Other"}`:        0,
		`flotilla_placements{kind="Runner",reason="Placed"}`:      2,
		`flotilla_placements{kind="Runner",reason="Unplaced"}`:    1,
		`flotilla_desired_replicas{kind="Runner"}`:                6,
		`flotilla_ready_replicas{kind="Runner"}`:                  3,
		`flotilla_unplaced_replicas{kind="Runner"}`:               2,
	})
	for series := range all {
		if strings.Contains(series, "unplaceable") || strings.Contains(series, strconv.Quote(e.ns)) {
			t.Errorf("%s names a workload or its namespace", series)
		}
	}

	const repairs, toHub, toSpoke = "flotilla_drift_repairs_total", `flotilla_agent_connected{to="hub"}`, `flotilla_agent_connected{to="spoke"}`
	before := e.awaitSamples(atAgent, samples{toHub: 1, toSpoke: 1})
	if expiry := time.Unix(int64(before["flotilla_agent_token_expiry_timestamp_seconds"]), 0); time.Until(expiry) <= 0 {
		t.Errorf("the token is said to expire at %s", expiry)
	}

	e.cut(us1)
	e.Must(e.spoke(us1).Delete(e.ctx, get[appsv1.Deployment](e, e.spoke(us1), "good")))
	e.awaitSamples(atAgent, samples{toHub: 0, toSpoke: 1, repairs: before[repairs] + 1})
	all = e.awaitSamples(atHub, samples{
		`flotilla_cluster_ready{reason="Silent",spoke="us-1"}`:     0,
		`flotilla_workloads{kind="Runner",reason="ClusterSilent"}`: 1,
		`flotilla_ready_replicas{kind="Runner"}`:                   2,
	})
	for _, series := range []string{`flotilla_cluster_ready{reason="Heartbeat",spoke="us-1"}`, `flotilla_cluster_orphans{spoke="us-1"}`} {
		if _, served := all[series]; served {
			t.Errorf("%s outlives the heartbeat", series)
		}
	}
}

var (
	// In a query, every word with an underscore is a metric.
	metricInQuery = regexp.MustCompile(`\b[a-z]+(_[a-z]+)+\b`)
	queryInFile   = regexp.MustCompile(`\bexpr"?: (.*)`)
	metricInPage  = regexp.MustCompile("(?m)^\\| `(flotilla_[a-z_]+)` \\|")
	reasonInQuery = regexp.MustCompile(`(flotilla_workloads|flotilla_placements)\{reason[=!~]+\\?"([A-Za-z|]+)`)
)

func TestMetricsThatAreNamedAreServed(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	read := func(path string) string {
		data, err := os.ReadFile("../../" + path)
		e.Must(err)
		return string(data)
	}
	// A queue has no series until it has had work.
	e.create("Runner", "any", "image: a, replicas: 3").awaitReady(shares{eu1: 1, eu2: 1, us1: 1})
	atHub := e.awaitSamples(e.fleet.Hub.Controller.MetricsURL, samples{`flotilla_leader{program="flotilla-hub"}`: 1})
	atAgent := e.awaitSamples(e.fleet.Spoke(eu1).Agent.MetricsURL, samples{`flotilla_leader{program="flotilla-agent"}`: 1})
	both := maps.Clone(atHub)
	maps.Copy(both, atAgent)

	reasons := 0
	for file, served := range map[string]samples{"hub-rules.yaml": atHub, "agent-rules.yaml": atAgent, "dashboard.json": both} {
		text, names := read("deploy/monitoring/"+file), served.names()
		queries := queryInFile.FindAllStringSubmatch(text, -1)
		if len(queries) == 0 {
			t.Errorf("found no query in %s", file)
		}
		for _, query := range queries {
			named := metricInQuery.FindAllString(query[1], -1)
			if len(named) == 0 {
				t.Errorf("%s: found no metric on the line %s", file, query[0])
			}
			for _, name := range named {
				if !names[name] {
					t.Errorf("%s names %s, which isn't served", file, name)
				}
			}
		}
		for _, match := range reasonInQuery.FindAllStringSubmatch(text, -1) {
			for reason := range strings.SplitSeq(match[2], "|") {
				reasons++
				if _, ok := served[fmt.Sprintf(`%s{kind="Runner",reason=%q}`, match[1], reason)]; !ok {
					t.Errorf("%s asks %s for reason %s, which isn't served", file, match[1], reason)
				}
			}
		}
	}

	if reasons == 0 {
		t.Error("found no query that names a reason")
	}
	documented := map[string]bool{}
	for _, row := range metricInPage.FindAllStringSubmatch(read("docs/metrics.md"), -1) {
		documented[row[1]] = true
	}
	e.Must(check.Equal(documented, both.ownNames()))
}

func (all samples) ownNames() map[string]bool {
	names := all.names()
	maps.DeleteFunc(names, func(name string, _ bool) bool { return !strings.HasPrefix(name, "flotilla_") })
	return names
}

// The fleet's own hub and agent lead, so the ones in this process are standbys. Each runs twice, as it
// might in a program that embeds it.
func TestMetricsOfAStandbySayNothingOfTheFleet(t *testing.T) {
	e := newExclusiveEnv(t, pushQueue)
	hubConfig, err := e.fleet.Hub.Controller.Config(e.ctx)
	e.Must(err)
	agentConfig, err := e.fleet.Spoke(eu1).Agent.Config(e.ctx)
	e.Must(err)
	port, err := loopback.Reserve()
	e.Must(err)
	defer port.Close()
	profiles, err := loopback.Reserve()
	e.Must(err)
	defer profiles.Close()

	for program, run := range map[string]func(context.Context) error{
		"flotilla-hub": func(ctx context.Context) error {
			return hub.Run(ctx, hubConfig, hub.Options{LeaderElection: true, MetricsAddress: port.Address(), ProfileAddress: profiles.Address()})
		},
		"flotilla-agent": func(ctx context.Context) error {
			return spoke.Run(ctx, agentConfig, spoke.Options{LeaderElection: true, MetricsAddress: port.Address(), ProfileAddress: profiles.Address()})
		},
	} {
		for range 2 {
			ctx, stop := context.WithCancel(t.Context())
			ended := make(chan error, 1)
			go func() { ended <- run(ctx) }()
			all := e.awaitSamples("http://"+port.Address()+"/metrics", samples{fmt.Sprintf("flotilla_leader{program=%q}", program): 0})
			e.Eventually("it serves profiles", func() error { return respondsOK(ctx, "http://"+profiles.Address()+"/debug/pprof/heap") })
			stop()
			e.Must(<-ended)
			e.Must(check.Equal(all.ownNames(), map[string]bool{"flotilla_leader": true, "flotilla_build_info": true, "flotilla_drift_repairs_total": true}))
		}
	}
}

func respondsOK(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return check.Equal(response.StatusCode, http.StatusOK)
}
