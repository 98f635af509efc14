// Package controlplane runs one Kubernetes cluster as processes on loopback. It knows nothing of Flotilla,
// so any package's tests can import it.
package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/fleet/loopback"
	"github.com/flotilla-fleet/flotilla/test/fleet/process"
)

// AdminUser is who Cluster.Config authenticates as.
const AdminUser = "admin"

// Options configures a cluster. The zero value works.
type Options struct {
	// Name prefixes the names of nodes and logs. The default is "cluster".
	Name string
	// Dir gets logs/<name>-<program>.log, which stay, and state/<name>, which Stop removes.
	// The default is a temporary folder that Stop removes whole.
	Dir string
	// Audit records writes in Cluster.Audit.
	Audit bool
	// Progress, if set, gets a line for each slow step of the first set-up.
	Progress io.Writer

	// Nodes is how many nodes Start makes. The default is 3.
	Nodes int
	// Bare runs no controllers, as StartAPIServer does.
	Bare bool
	// Lean makes a Deployment as cheap as it can be, for the benchmark: few controllers, kubelet.LeanStages and audit.LeanPolicy.
	Lean bool
	// APIServerArgs are extra flags for kube-apiserver.
	APIServerArgs []string
	// Prepare, if set, runs once the API server is ready and before the controllers, and again in a Rebuild. The
	// garbage collector knows the CRDs installed here from its start; it takes up to 30 seconds to notice later ones.
	Prepare func(context.Context, *rest.Config) error
}

// Cluster is a running control plane.
type Cluster struct {
	Name string
	// Config is an administrator's, with no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is a file that holds Config.
	Kubeconfig string
	// Audit is nil unless Options.Audit was set.
	Audit *audit.Log
	// PodLogs serves the logs of the simulated nodes.
	PodLogs *kubelet.LogServer

	opts      Options
	tools     binaries.Tools
	logs      string
	state     string
	scratch   string // What Stop removes.
	authority *credential
	// nextAuthority takes over in a rotation. Config trusts it from the start.
	nextAuthority *credential
	client        kubernetes.Interface
	// The ports are kept through restarts and rebuilds.
	apiPort, etcdPort, peerPort *loopback.Port

	mu                 sync.Mutex // Held through each fault.
	processes          []*process.Process
	etcd, apiServer    *process.Process // The latest runs.
	manager, scheduler *process.Process // Nil in a bare cluster.
	crashes            error            // Those of processes no longer listed.
}

// StartAPIServer runs only etcd and kube-apiserver, with RBAC on. Nothing acts on what is stored:
// no pods are made and no namespace finishes deleting. ctx bounds the start, not the cluster's life.
func StartAPIServer(ctx context.Context, opts Options) (*Cluster, error) {
	opts.Bare = true
	return Start(ctx, opts)
}

// Start runs a whole cluster, and returns once it has run a pod. Only its kubelets and volume provisioner
// are simulated: see package kubelet. ctx bounds the start, not the cluster's life.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	tools, err := binaries.EnsureTools(ctx, opts.Progress)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Name: cmp.Or(opts.Name, "cluster"), opts: opts, tools: tools, PodLogs: kubelet.ServeLogs()}
	if err = c.prepare(); err == nil {
		err = c.boot(ctx, c.populate)
	}
	if err != nil {
		// Where a process has crashed, that is the cause, and the wait that failed only a symptom.
		return nil, fmt.Errorf("starting cluster %s: %w", c.Name, cmp.Or(c.Stop(), err))
	}
	return c, nil
}

// prepare makes what lasts as long as the Cluster: its folders, addresses and credentials.
func (c *Cluster) prepare() error {
	if err := c.makeFolders(); err != nil {
		return err
	}
	var errs [3]error
	c.apiPort, errs[0] = loopback.Reserve()
	c.etcdPort, errs[1] = loopback.Reserve()
	c.peerPort, errs[2] = loopback.Reserve()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if err := c.writeCredentials(); err != nil {
		return err
	}
	return c.connect()
}

// boot runs every process. furnish, if set, comes between the API server and the controllers.
func (c *Cluster) boot(ctx context.Context, populate func(context.Context) error) error {
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	if populate != nil {
		if err := populate(ctx); err != nil {
			return err
		}
	}
	if c.opts.Bare {
		return nil
	}
	return c.startControllers(ctx)
}

// populate fills an empty store.
func (c *Cluster) populate(ctx context.Context) error {
	if c.opts.Prepare != nil {
		if err := c.opts.Prepare(ctx, rest.CopyConfig(c.Config)); err != nil {
			return err
		}
	}
	if c.opts.Bare {
		return nil
	}
	return c.createInfrastructure(ctx, cmp.Or(c.opts.Nodes, 3))
}

func (c *Cluster) makeFolders() error {
	dir := c.opts.Dir
	if dir == "" {
		var err error
		if dir, err = os.MkdirTemp("", "flotilla-cluster-"); err != nil {
			return err
		}
		c.scratch = dir
	}
	c.logs, c.state = filepath.Join(dir, "logs"), filepath.Join(dir, "state", c.Name)
	if err := errors.Join(os.MkdirAll(c.logs, 0o700), os.MkdirAll(filepath.Dir(c.state), 0o700)); err != nil {
		return err
	}
	if err := os.Mkdir(c.state, 0o700); err != nil {
		return fmt.Errorf("each cluster needs a state folder of its own: %w", err)
	}
	c.scratch = cmp.Or(c.scratch, c.state)
	if !c.opts.Audit {
		return nil
	}
	c.Audit = &audit.Log{Path: filepath.Join(c.logs, c.Name+"-audit.log")}
	return os.WriteFile(c.Audit.Path, nil, 0o600)
}

// PIDs returns the process IDs of etcd and the API server.
func (c *Cluster) PIDs() (etcd, apiServer int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.etcd.PID(), c.apiServer.PID()
}

// Err describes every process of the cluster that has crashed.
func (c *Cluster) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err()
}

func (c *Cluster) err() error {
	errs := []error{c.crashes}
	for _, p := range c.processes {
		errs = append(errs, p.Err())
	}
	return errors.Join(errs...)
}

// Stop ends the cluster and reports any crash. It is safe to call again.
func (c *Cluster) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.halt()
	c.PodLogs.Close()
	for _, port := range []*loopback.Port{c.apiPort, c.etcdPort, c.peerPort} {
		if port != nil {
			port.Close()
		}
	}
	err := errors.Join(c.crashes, os.RemoveAll(c.scratch))
	c.crashes, c.scratch = nil, ""
	return err
}

// halt kills every process. A graceful shutdown would cost seconds, and etcd recovers from its log.
func (c *Cluster) halt() {
	c.crashes = c.err()
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	c.processes = nil
}

func (c *Cluster) run(path string, args ...string) (*process.Process, error) {
	program := filepath.Base(path)
	// Memory is cheaper here than the CPU that collecting it takes. kwok would read ~/.kwok.
	env := []string{"GOGC=200", "KWOK_WORKDIR=" + c.state}
	if runtime.NumCPU() <= 2 && !c.opts.Lean {
		// Dozens of these share the cores, so a second thread only adds the cost of waking it.
		env = append(env, "GOMAXPROCS=1")
	}
	p, err := process.Start(process.Spec{
		Name: c.Name + "'s " + program,
		Path: path,
		Args: args,
		Env:  env,
		Log:  filepath.Join(c.logs, c.Name+"-"+program+".log"),
	})
	if err != nil {
		return nil, err
	}
	c.processes = append(c.processes, p)
	return p, nil
}

// file returns the path of one of the cluster's state files.
func (c *Cluster) file(name string) string { return filepath.Join(c.state, name) }

func (c *Cluster) writeFiles(files map[string][]byte) error {
	for name, data := range files {
		if err := os.WriteFile(c.file(name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}
