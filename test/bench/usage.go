package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/test/fleet"
)

// cost is what a process has used since it started: CPU in seconds, and the most MiB ever resident.
type cost struct{ cpu, peak float64 }

// costOf adds up the processes' CPU, and takes the highest of their peaks.
func costOf(pids ...int) (cost, error) {
	var total cost
	for _, pid := range pids {
		proc, err := procfs.NewProc(pid)
		if err != nil {
			return total, err
		}
		stat, statErr := proc.Stat()
		status, statusErr := proc.NewStatus()
		if err := errors.Join(statErr, statusErr); err != nil {
			return total, err
		}
		total = cost{total.cpu + stat.CPUTime(), max(total.peak, float64(status.VmHWM)/(1<<20))}
	}
	return total, nil
}

// cpuDuring returns the CPU seconds that each group of processes used while do ran.
func cpuDuring(do func() error, groups ...[]int) ([]float64, error) {
	seconds := make([]float64, len(groups))
	add := func(sign float64) (err error) {
		for i, pids := range groups {
			used, costErr := costOf(pids...)
			seconds[i], err = seconds[i]+sign*used.cpu, errors.Join(err, costErr)
		}
		return err
	}
	return seconds, errors.Join(add(-1), do(), add(1))
}

// serversOf returns the process IDs of a cluster's etcd and API server.
func serversOf(c *fleet.Cluster) []int {
	etcd, apiServer := c.PIDs()
	return []int{etcd, apiServer}
}

func fetch(ctx context.Context, c *http.Client, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := c.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

// work is the state of the hub's controller for WorkerPools.
type work struct{ reconciles, queued, running float64 }

func workOf(ctx context.Context, hub *fleet.Program) (work, error) {
	page, err := fetch(ctx, http.DefaultClient, hub.MetricsURL)
	if err != nil {
		return work{}, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	ours := func(l *dto.LabelPair) bool { return l.GetName() == "controller" && l.GetValue() == "workerpool" }
	sum := func(name string) (total float64) {
		for _, m := range families[name].GetMetric() {
			if slices.ContainsFunc(m.GetLabel(), ours) {
				total += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
		return total
	}
	return work{sum("controller_runtime_reconcile_total"), sum("workqueue_depth"), sum("controller_runtime_active_workers")}, err
}

// awaitIdle returns once the hub has reconciled no workload for two seconds.
func awaitIdle(ctx context.Context, hub *fleet.Program) (work, error) {
	last := work{reconciles: -1}
	err := wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
		now, err := workOf(ctx, hub)
		idle := now == work{reconciles: last.reconciles}
		last = now
		return idle, err
	})
	return last, err
}

// profiler fetches a path below /debug/pprof.
type profiler func(ctx context.Context, path string) ([]byte, error)

func programProfiler(p *fleet.Program) profiler {
	return func(ctx context.Context, path string) ([]byte, error) {
		return fetch(ctx, http.DefaultClient, p.ProfileURL+path)
	}
}

func apiServerProfiler(c *fleet.Cluster) profiler {
	return func(ctx context.Context, path string) ([]byte, error) {
		admin, err := rest.HTTPClientFor(c.Config)
		if err != nil {
			return nil, err
		}
		return fetch(ctx, admin, c.Config.Host+"/debug/pprof"+path)
	}
}

// record starts a CPU profile of that length, followed by one of the heap, if profiles were asked for.
func (b *bench) record(ctx context.Context, name string, from profiler, length time.Duration) {
	if !b.profile {
		return
	}
	save := func(kind, path string) error {
		data, err := from(ctx, path)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(b.dir, name+"."+kind+".pprof"), data, 0o600)
	}
	go func() {
		if err := errors.Join(save("cpu", fmt.Sprintf("/profile?seconds=%.0f", length.Seconds())), save("heap", "/heap")); err != nil {
			b.say("No profile of %s: %v", name, err)
		}
	}()
}
