package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
	"github.com/flotilla-fleet/flotilla/test/fleet/process"
)

// Program is a flotilla-hub or flotilla-agent that a test can stop and start. It has only the rights
// of the service account that its Deployment names.
type Program struct {
	// Log is the file that every run appends to.
	Log string
	// HealthURL is the base of /healthz and /readyz.
	HealthURL string
	// MetricsURL is that of /metrics.
	MetricsURL string
	// ProfileURL is the base of /debug/pprof, which is served with Options.Profile.
	ProfileURL string

	name       string
	program    string // Such as flotilla-hub.
	bin        string // The folder that the next run starts it from.
	currentBin string // The folder with the checkout's build.
	args       []string
	kubeconfig string
	cluster    *Cluster
	namespace  string

	health, metrics, profile *loopback.Port

	mu      sync.Mutex
	process *process.Process // The latest run, or nil.
	crashes error            // Those of earlier runs.
}

// newProgram relies on each program's service account and Lease being named after it.
func (f *Fleet) newProgram(name, program string, cluster *Cluster, namespace string, args []string) (*Program, error) {
	p := &Program{
		Log:        filepath.Join(f.Logs, name+".log"),
		name:       name,
		program:    program,
		bin:        cmp.Or(f.releaseBin, f.Bin),
		currentBin: f.Bin,
		args:       args,
		kubeconfig: filepath.Join(f.state, name+".kubeconfig"),
		cluster:    cluster,
		namespace:  namespace,
	}
	var errs [3]error
	p.health, errs[0] = loopback.Reserve()
	p.metrics, errs[1] = loopback.Reserve()
	p.profile, errs[2] = loopback.Reserve()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, errors.Join(err, p.close())
	}
	p.HealthURL = "http://" + p.health.Address()
	p.MetricsURL = "http://" + p.metrics.Address() + "/metrics"
	p.ProfileURL = "http://" + p.profile.Address() + "/debug/pprof"
	if f.opts.Profile {
		p.args = append(slices.Clone(args), "--profile-address="+p.profile.Address())
	}
	return p, nil
}

// Config returns the program's own credentials, for a test that runs it in-process instead.
func (p *Program) Config(ctx context.Context) (*rest.Config, error) {
	return p.cluster.plane.ServiceAccountConfig(ctx, p.namespace, p.program)
}

// Start runs the program with extra flags for this run, and returns once it serves /healthz.
// It may not be the leader yet.
func (p *Program) Start(ctx context.Context, args ...string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running() {
		return fmt.Errorf("%s is already running", p.name)
	}
	// A new token each time, since a test may have reinstalled the service account.
	config, err := p.Config(ctx)
	if err != nil {
		return err
	}
	identity := controlplane.Context{Name: p.cluster.Name, Namespace: p.namespace, Config: config}
	if err := controlplane.WriteKubeconfig(p.kubeconfig, identity); err != nil {
		return err
	}
	run, err := process.Start(process.Spec{
		Name: p.name,
		Path: filepath.Join(p.bin, p.program),
		Args: slices.Concat([]string{
			"--kubeconfig=" + p.kubeconfig, "--health-address=" + p.health.Address(), "--metrics-address=" + p.metrics.Address(),
		}, p.args, args),
		// In a build with the race detector, a race becomes a crash, which Err reports.
		Env: []string{"GORACE=halt_on_error=1"},
		Log: p.Log,
	})
	if err != nil {
		return err
	}
	if err := run.WaitUntil(ctx, p.checkHealth); err != nil {
		run.Kill()
		return err
	}
	p.crashes, p.process = p.err(), run
	return nil
}

func (p *Program) checkHealth(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.HealthURL+"/healthz", http.NoBody)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/healthz returned %s", response.Status)
	}
	return nil
}

// Stop sends SIGTERM and waits, so the leader's lease is released. An exit code other than 0 is an error.
// Stopping a stopped program does nothing.
func (p *Program) Stop() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.running() {
		return nil
	}
	return p.process.Stop()
}

// Kill sends SIGKILL and waits. A successor has to wait out the lease, unless DropLease comes first.
func (p *Program) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running() {
		p.process.Kill()
	}
}

// DropLease deletes the leader's Lease, so that a successor takes over at once.
func (p *Program) DropLease(ctx context.Context) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: p.program}}
	if err := client.IgnoreNotFound(p.cluster.Client.Delete(ctx, lease)); err != nil {
		return fmt.Errorf("deleting the Lease of %s: %w", p.name, err)
	}
	return nil
}

// Revive does a kubelet's job after an outage that may have cost the program its lease. It starts the
// program unless it is running, and Err forgets an exit with code 1. A panic has another code.
func (p *Program) Revive(ctx context.Context) error {
	p.mu.Lock()
	running := p.running()
	if p.process != nil && p.process.ExitCode() == 1 {
		p.process = nil
	}
	p.mu.Unlock()
	if running {
		return nil
	}
	if err := p.DropLease(ctx); err != nil {
		return err
	}
	return p.Start(ctx)
}

// PID is the process ID, or 0 if the program is not running.
func (p *Program) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.running() {
		return 0
	}
	return p.process.PID()
}

// Err describes each run that exited without being told to.
func (p *Program) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err()
}

func (p *Program) running() bool { return p.process != nil && p.process.Running() }

func (p *Program) err() error {
	if p.process == nil {
		return p.crashes
	}
	return errors.Join(p.crashes, p.process.Err())
}

func (p *Program) close() error {
	p.Kill()
	for _, port := range []*loopback.Port{p.health, p.metrics, p.profile} {
		if port != nil {
			port.Close()
		}
	}
	return errors.Join(p.Err(), p.raceReport())
}

// raceReport quotes the first report of the race detector in the log. The exit code alone would miss a
// run that was killed while it reported, and the end of the log seldom shows both accesses.
func (p *Program) raceReport() error {
	log, err := os.ReadFile(p.Log)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_, report, found := strings.Cut(string(log), "WARNING: DATA RACE\n")
	if !found {
		return err
	}
	report, _, _ = strings.Cut(report, "==================")
	return fmt.Errorf("%s has a data race, says %s:\n%s", p.name, p.Log, report)
}
