package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/kind"
)

const (
	// StandInImage runs test/fleet/standin. Every node of a fleet on kind has it.
	StandInImage = "flotilla.test/standin:dev"
	// kindImage is Flotilla's own, under a name that no registry serves.
	kindImage = "flotilla.test/flotilla:dev"

	// kindTimeout allows for pulling the node image.
	kindTimeout       = 15 * time.Minute
	dockerCallTimeout = time.Minute
)

// KindOptions configures a fleet on kind. There Flotilla runs in pods, so the fleet has no Program, Audit or
// Gate, and of the faults only Cut, Freeze and those of Cluster.Node.
type KindOptions struct {
	// Aliases are more names for StandInImage, fully qualified.
	Aliases []string
}

func (f *Fleet) startOnKind(ctx context.Context) error {
	tools, err := binaries.EnsureKindTools(ctx, f.report)
	if err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(f.Logs, 0o700), f.linkPrograms(ctx, tools.Kubectl, binaries.PluginPackage)); err != nil {
		return err
	}
	if err := binaries.BuildImage(ctx, f.report, kindImage); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kindTimeout)
	defer cancel()
	if err := f.createNodes(ctx, tools.Kind); err != nil {
		return err
	}
	if err := errors.Join(f.writeKubeconfig(), f.loadImages(ctx)); err != nil {
		return err
	}

	f.report.Printf("Installing the hub")
	if _, err := f.Kubectl(ctx, "", "flotilla", "install", "--image", kindImage); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, spoke := range f.Spokes {
		spoke.HubURL = f.Hub.Node.URL
		if !spoke.spec.Unjoined {
			group.Go(func() error { return spoke.joinOnKind(ctx) })
		}
	}
	return group.Wait()
}

func (f *Fleet) createNodes(ctx context.Context, program string) (err error) {
	defer f.report.Step("Creating kind clusters for the hub and spokes " + strings.Join(f.SpokeNames(), ", "))()
	// A demo and a test may share one Docker.
	prefix := "flotilla-" + strings.ToLower(rand.Text()[:4]) + "-"
	var containers []string
	for _, c := range f.Clusters() {
		containers = append(containers, kind.Container(prefix+c.Name))
	}
	// For whoever clears up after a reboot, which the reaper doesn't survive.
	if err := os.WriteFile(filepath.Join(f.state, "containers"), []byte(strings.Join(containers, "\n")), 0o600); err != nil {
		return err
	}
	if f.reaper, err = kind.NewReaper(containers[0], containers[1:]...); err != nil {
		return err
	}
	return f.onEachCluster(func(c *Cluster) (err error) {
		if c.Node, err = kind.Create(ctx, program, prefix+c.Name, f.state); err != nil {
			return err
		}
		c.Config = c.Node.Config
		return c.makeClient()
	})
}

func (f *Fleet) loadImages(ctx context.Context) error {
	defer f.report.Step("Loading the images")()
	if err := binaries.BuildStandIn(ctx, StandInImage, f.Hub.Node.Image, filepath.Join(f.state, "standin")); err != nil {
		return err
	}
	archive := filepath.Join(f.state, "images.tar")
	if err := kind.SaveImages(ctx, archive, kindImage, StandInImage); err != nil {
		return err
	}
	return f.onEachCluster(func(c *Cluster) error {
		if err := c.Node.Load(ctx, archive); err != nil {
			return err
		}
		return c.Node.Alias(ctx, StandInImage, f.opts.Kind.Aliases...)
	})
}

// onEachCluster lets the others finish when one fails, since Docker would carry on with their work anyway.
func (f *Fleet) onEachCluster(do func(*Cluster) error) error {
	var group errgroup.Group
	for _, c := range f.Clusters() {
		group.Go(func() error { return do(c) })
	}
	return group.Wait()
}

func (s *Spoke) joinOnKind(ctx context.Context) error {
	args := []string{"flotilla", "join", s.Name, "--spoke-context", s.Name, "--hub-url", s.HubURL, "--privileged-namespaces=*", "--manifests", "--logs", "--heartbeat-seconds", strconv.Itoa(HeartbeatSeconds)}
	if len(s.spec.Labels) > 0 {
		args = append(args, "--labels", labels.Set(s.spec.Labels).String())
	}
	if _, err := s.fleet.Kubectl(ctx, "", args...); err != nil {
		return err
	}
	s.fleet.report.Printf("%s has joined", s.Name)
	return nil
}

func (s *Spoke) setConnectionOnKind(link kind.Link) error {
	ctx, cancel := context.WithTimeout(context.Background(), dockerCallTimeout)
	defer cancel()
	return s.Node.SetLink(ctx, s.fleet.Hub.Node, link)
}

// podCrashes finds a hub or agent that panicked or was killed. Code 1 is no crash: a leader that loses its
// lease exits with it, and the kubelet restarts it.
func (c *Cluster) podCrashes() error {
	if c.Client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var pods corev1.PodList
	if err := c.Client.List(ctx, &pods, client.MatchingLabels{"app.kubernetes.io/part-of": "flotilla"}); err != nil {
		return fmt.Errorf("listing the pods of %s: %w", c.Name, err)
	}
	var crashes []error
	for _, pod := range pods.Items {
		for _, container := range pod.Status.ContainerStatuses {
			if end := container.LastTerminationState.Terminated; end != nil && end.ExitCode > 1 {
				crashes = append(crashes, fmt.Errorf("%s on %s exited with code %d (%s): %s", pod.Name, c.Name, end.ExitCode, end.Reason, end.Message))
			}
		}
	}
	return errors.Join(crashes...)
}

// stopOnKind keeps the logs of Flotilla's pods, and removes the clusters.
func (f *Fleet) stopOnKind() error {
	if f.reaper == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), dockerCallTimeout)
	defer cancel()
	var errs []error
	for _, c := range f.Clusters() {
		if c.Node != nil {
			errs = append(errs, c.podCrashes(), c.Node.SaveLogs(ctx, "flotilla-*", filepath.Join(f.Logs, c.Name+".log")))
		}
	}
	errs = append(errs, f.reaper.Reap())
	f.reaper = nil
	return errors.Join(errs...)
}
