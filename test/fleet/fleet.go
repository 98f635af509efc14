// Package fleet starts a hub and its spokes, with Flotilla installed the way a user would install it.
// It serves the demo, the end-to-end tests and the benchmark.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/kind"
)

const (
	// HubName is the hub's name, and its context in Fleet.Kubeconfig.
	HubName = "hub"
	// HeartbeatSeconds is the default time between heartbeats of the fleet's agents.
	HeartbeatSeconds = 2

	startTimeout = 5 * time.Minute
)

// Options configures a fleet. The zero value works.
type Options struct {
	// Dir gets kubeconfig, bin and logs, which stay, and state, which Stop removes.
	// The default is a temporary folder that Stop removes whole.
	Dir string
	// Spokes defaults to DefaultSpokes.
	Spokes []SpokeSpec
	// Namespace is the hub context's namespace in Fleet.Kubeconfig.
	Namespace string
	// Audit records each cluster's writes in Cluster.Audit.
	Audit bool
	// Beat is the spokes' heartbeatSeconds. The default is HeartbeatSeconds.
	Beat int32
	// BareHub leaves out all of the hub cluster but etcd and the API server.
	BareHub bool
	// Lean is controlplane.Options.Lean for every cluster.
	Lean bool
	// Profile makes Flotilla's programs serve profiles at Program.ProfileURL.
	Profile bool
	// HubArgs and AgentArgs are extra flags for every start of those programs.
	HubArgs, AgentArgs []string
	// Kind, if set, makes each cluster a kind cluster, with Flotilla installed from its image by the plugin.
	Kind *KindOptions
	// Release, if set, installs, joins and runs that release in place of the checkout. See Program.Upgrade.
	// It doesn't work with Kind.
	Release *binaries.Release
	// Progress, if set, gets a line for each step.
	Progress io.Writer
}

// SpokeSpec describes a spoke to start.
type SpokeSpec struct {
	Name   string
	Labels map[string]string
	// Unjoined starts the cluster but neither registers it nor starts its agent.
	Unjoined bool
}

// DefaultSpokes returns eu-1 and eu-2 in region eu, and us-1 in region us.
func DefaultSpokes() []SpokeSpec {
	return []SpokeSpec{
		{Name: "eu-1", Labels: map[string]string{"region": "eu"}},
		{Name: "eu-2", Labels: map[string]string{"region": "eu"}},
		{Name: "us-1", Labels: map[string]string{"region": "us"}},
	}
}

// Fleet is a running hub and its spokes. Apart from Stop, its methods may be called concurrently.
type Fleet struct {
	Hub    *Hub
	Spokes []*Spoke
	// Kubeconfig is a file with an administrator's context for each cluster. The hub's is current.
	Kubeconfig string
	// Bin is a folder that holds kubectl and Flotilla's programs.
	Bin string
	// Logs is a folder with a file for each process.
	Logs string

	opts    Options
	state   string
	scratch string // What Stop removes.
	report  *binaries.Reporter
	reaper  *kind.Reaper
	// releaseBin holds the programs of Options.Release.
	releaseBin string
}

// Start builds what is missing, starts the clusters and returns once every joined spoke is Ready.
// ctx bounds the start. The fleet runs until Stop, or until this process ends.
func Start(ctx context.Context, opts Options) (*Fleet, error) {
	if opts.Spokes == nil {
		opts.Spokes = DefaultSpokes()
	}
	if err := checkNames(opts.Spokes); err != nil {
		return nil, err
	}
	if opts.Release != nil && opts.Kind != nil {
		return nil, errors.New("a fleet on kind can't start on an earlier release")
	}
	f := &Fleet{opts: opts, report: binaries.NewReporter(opts.Progress)}
	f.Hub = &Hub{Cluster: Cluster{Name: HubName}, fleet: f}
	for _, spec := range opts.Spokes {
		f.Spokes = append(f.Spokes, &Spoke{Cluster: Cluster{Name: spec.Name}, fleet: f, spec: spec})
	}
	if err := f.start(ctx); err != nil {
		// A crash often explains the failure, unless it is the failure.
		if stopErr := f.Stop(); stopErr != nil && !strings.Contains(err.Error(), stopErr.Error()) {
			err = errors.Join(err, stopErr)
		}
		return nil, err
	}
	return f, nil
}

func checkNames(spokes []SpokeSpec) error {
	taken := []string{HubName}
	for _, spoke := range spokes {
		if problems := validation.IsDNS1123Label(spoke.Name); len(problems) > 0 {
			return fmt.Errorf("spoke name %q: %s", spoke.Name, problems[0])
		}
		if slices.Contains(taken, spoke.Name) {
			return fmt.Errorf("spoke name %q is taken", spoke.Name)
		}
		taken = append(taken, spoke.Name)
	}
	return nil
}

func (f *Fleet) start(ctx context.Context) error {
	if err := f.makeFolders(); err != nil {
		return err
	}
	if f.opts.Kind != nil {
		return f.startOnKind(ctx)
	}
	if err := f.fillBin(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	f.report.Printf("Starting the hub and spokes %s", strings.Join(f.SpokeNames(), ", "))
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.Hub.start(groupCtx) })
	for _, spoke := range f.Spokes {
		group.Go(func() error { return spoke.boot(groupCtx, f.clusterOptions(spoke.Name)) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := f.writeKubeconfig(); err != nil {
		return err
	}

	group, groupCtx = errgroup.WithContext(ctx)
	for _, spoke := range f.Spokes {
		group.Go(func() error { return spoke.connect(groupCtx) })
	}
	return group.Wait()
}

func (f *Fleet) makeFolders() (err error) {
	if f.opts.Dir == "" {
		if f.scratch, err = os.MkdirTemp("", "flotilla-fleet-"); err != nil {
			return err
		}
		f.opts.Dir = f.scratch
	}
	if f.opts.Dir, err = filepath.Abs(f.opts.Dir); err != nil {
		return err
	}
	in := func(name string) string { return filepath.Join(f.opts.Dir, name) }
	f.Kubeconfig, f.Bin, f.Logs, f.state = in("kubeconfig"), in("bin"), in("logs"), in("state")
	if err := os.MkdirAll(f.Bin, 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(f.state, 0o700); err != nil {
		return fmt.Errorf("each fleet needs a folder of its own: %w", err)
	}
	if f.scratch == "" {
		f.scratch = f.state
	}
	return nil
}

func (f *Fleet) clusterOptions(name string) controlplane.Options {
	return controlplane.Options{Name: name, Dir: f.opts.Dir, Audit: f.opts.Audit, Lean: f.opts.Lean}
}

func (f *Fleet) writeKubeconfig() error {
	contexts := []controlplane.Context{{Name: HubName, Namespace: f.opts.Namespace, Config: f.Hub.Config}}
	for _, spoke := range f.Spokes {
		contexts = append(contexts, controlplane.Context{Name: spoke.Name, Config: spoke.Config})
	}
	return controlplane.WriteKubeconfig(f.Kubeconfig, contexts...)
}

// Spoke returns the spoke of that name, or nil.
func (f *Fleet) Spoke(name string) *Spoke {
	for _, spoke := range f.Spokes {
		if spoke.Name == name {
			return spoke
		}
	}
	return nil
}

// Clusters lists the hub and then the spokes.
func (f *Fleet) Clusters() []*Cluster {
	clusters := []*Cluster{&f.Hub.Cluster}
	for _, spoke := range f.Spokes {
		clusters = append(clusters, &spoke.Cluster)
	}
	return clusters
}

// SpokeNames lists the spokes in the order they were given.
func (f *Fleet) SpokeNames() []string {
	names := make([]string, len(f.Spokes))
	for i, spoke := range f.Spokes {
		names[i] = spoke.Name
	}
	return names
}

// Err describes every process that has exited without being told to.
func (f *Fleet) Err() error {
	var errs []error
	for _, program := range f.programs() {
		errs = append(errs, program.Err())
	}
	for _, cluster := range f.Clusters() {
		errs = append(errs, cluster.err())
	}
	return errors.Join(errs...)
}

// Stop ends everything and reports any crash or data race. It is safe to call again.
func (f *Fleet) Stop() error {
	errs := []error{f.stopOnKind()}
	for _, program := range f.programs() {
		errs = append(errs, program.close())
	}
	for _, spoke := range f.Spokes {
		if spoke.relay != nil {
			spoke.relay.Close()
		}
	}
	for _, cluster := range f.Clusters() {
		errs = append(errs, cluster.stop())
	}
	errs = append(errs, os.RemoveAll(f.scratch))
	f.scratch = ""
	return errors.Join(errs...)
}

// programs skips what a failed start never reached.
func (f *Fleet) programs() []*Program {
	programs := f.Hub.allReplicas()
	for _, spoke := range f.Spokes {
		if spoke.Agent != nil {
			programs = append(programs, spoke.Agent)
		}
	}
	return programs
}
