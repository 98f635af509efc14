package upgrade

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/compat"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// checkUndisturbed shows that an upgrade has changed nothing, and that the move goes on.
func (e *testEnv) checkUndisturbed() {
	e.awaitHeartbeats()
	e.replan()
	e.checkFrozen()
	e.advanceMove()
}

func (e *testEnv) upgradeHub() {
	e.newPlugin("install", "--image", "example.com/flotilla:next")
	e.Must(e.fleet.Hub.Controller.Upgrade(e.ctx))
	e.awaitNewAgent(edge)
	e.checkUndisturbed()
}

func (e *testEnv) upgradeAgent(spoke string) {
	e.newPlugin("join", spoke, "--spoke-context", spoke, "--manifests")
	e.Must(e.fleet.Spoke(spoke).Agent.Upgrade(e.ctx))
	e.awaitNewAgent(spoke)
	e.checkUndisturbed()
}

func (e *testEnv) awaitAgentVersion(spoke, want string) {
	e.Helper()
	e.Eventually(spoke+" is served by "+want, func() error { return check.Equal(e.remoteCluster(spoke).Status.AgentVersion, want) })
}

func (e *testEnv) awaitNewAgent(spoke string) {
	e.Helper()
	e.Eventually(spoke+" is served by the checkout's build", func() error {
		if reported := e.remoteCluster(spoke).Status.AgentVersion; reported == e.release.Name || reported == "" {
			return fmt.Errorf("it reports version %q", reported)
		}
		return nil
	})
}

// awaitHeartbeats waits for the next heartbeat of every spoke. An agent that has just started sends its
// first only after it has reported on each Bundle afresh.
func (e *testEnv) awaitHeartbeats() {
	e.Helper()
	leaseVersion := func(spoke string) string {
		var lease coordinationv1.Lease
		e.Must(e.hub.Get(e.ctx, client.ObjectKey{Namespace: names.ClusterNamespace(spoke), Name: names.Agent}, &lease))
		return lease.ResourceVersion
	}
	last := map[string]string{}
	for _, spoke := range e.fleet.SpokeNames() {
		last[spoke] = leaseVersion(spoke)
	}
	for spoke := range last {
		e.Eventually(spoke+" has sent a heartbeat", func() error {
			return errors.Join(check.Equal(leaseVersion(spoke) != last[spoke], true),
				hasCondition(e.remoteCluster(spoke).Status.Conditions, v1alpha1.ConditionReady, v1alpha1.ReasonHeartbeat))
		})
	}
}

// replan has the running hub plan every frozen workload. Without it, a status that is unchanged could be
// one that the hub has yet to look at. The hub writes status.revision back last, after the Bundles.
func (e *testEnv) replan() {
	e.Helper()
	var workloads []workload
	for namespace := range e.frozen {
		workloads = append(workloads, e.workloads(namespace)...)
	}
	for _, w := range workloads {
		e.Must(e.hub.Status().Patch(e.ctx, w.object(), mergePatch(`{"status": {"revision": null}}`)))
	}
	for _, w := range workloads {
		e.awaitRevision(w)
	}
}

// scrapes holds the metrics of the hub and of one agent.
type scrapes struct{ hub, agent compat.Metrics }

func (e *testEnv) scrapeMetrics() scrapes {
	e.Helper()
	scrape := func(program *fleet.Program) compat.Metrics {
		request, err := http.NewRequestWithContext(e.ctx, http.MethodGet, program.MetricsURL, http.NoBody)
		e.Must(err)
		response, err := http.DefaultClient.Do(request)
		e.Must(err)
		defer response.Body.Close()
		e.Must(check.Equal(response.StatusCode, http.StatusOK))
		metrics, err := compat.ReadMetrics(response.Body)
		e.Must(err)
		return metrics
	}
	return scrapes{hub: scrape(e.fleet.Hub.Controller), agent: scrape(e.fleet.Spoke(eu1).Agent)}
}

var documentedMetric = regexp.MustCompile("(?m)^\\| `(flotilla_\\w+)`")

// compareMetrics also checks that before has all that the release documents, so that none escapes.
func (e *testEnv) compareMetrics(before, after scrapes) {
	source, err := e.release.Source(e.ctx)
	e.Must(err)
	page, err := os.ReadFile(filepath.Join(source, "docs", "metrics.md"))
	e.Must(err)
	rows := documentedMetric.FindAllStringSubmatch(string(page), -1)
	e.Must(check.Equal(len(rows) > 0, true))
	for _, row := range rows {
		if name := row[1]; before.hub.Families[name].Type == "" && before.agent.Families[name].Type == "" {
			e.Errorf("%s documents %s, and didn't serve it", e.release.Name, name)
		}
	}
	e.Must(compat.Check(e.release.Name, compat.AreaMetrics, slices.Concat(
		compat.CompareMetrics(names.Hub, before.hub, after.hub), compat.CompareMetrics(names.Agent, before.agent, after.agent))))
}
