// Package kind runs one-node Kubernetes clusters in Docker, with real kubelets, and breaks them.
package kind

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// NodeImageEnv names a node image to use in place of kind's default.
const NodeImageEnv = "KIND_NODE_IMAGE"

// With one node there is nobody to hand over to, and a leader that is paused or starved exits.
const clusterConfig = `kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    controllerManager: {extraArgs: {leader-elect: "false"}}
    scheduler: {extraArgs: {leader-elect: "false"}}
`

// Node is a cluster's only node, and so the cluster.
type Node struct {
	// Config is an administrator's, on loopback, with no client-side rate limit.
	Config *rest.Config
	// URL is the API server as the pods of other clusters reach it.
	URL string
	// Image is the node image.
	Image string

	kind, cluster, ip string
}

// Container is the name of a cluster's node.
func Container(cluster string) string { return cluster + "-control-plane" }

// Create starts a cluster with the kind program, and leaves the user's kubeconfig alone. It writes only to dir.
// The container outlives this process unless a Reaper knows of it.
func Create(ctx context.Context, kind, cluster, dir string) (*Node, error) {
	kubeconfig := filepath.Join(dir, cluster+".kubeconfig")
	// An empty --image means the default.
	create := exec.CommandContext(ctx, kind, "create", "cluster", "--name", cluster, "--kubeconfig", kubeconfig,
		"--config", "-", "--image", os.Getenv(NodeImageEnv))
	create.Stdin = strings.NewReader(clusterConfig)
	// Once booted, a node leaves the CPU to the one that boots next.
	turn := lockBoot(func() { setCPUShares(ctx, cluster, lowShares) })
	defer setCPUShares(ctx, cluster, normalShares)
	defer turn.end()
	create.Stderr = turn
	if _, err := output(create); err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig of %s: %w", cluster, err)
	}
	config.QPS = -1
	n := &Node{Config: config, kind: kind, cluster: cluster}
	facts, err := docker(ctx, "inspect", "--format", "{{.Config.Image}} {{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", Container(cluster))
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Sscan(facts, &n.Image, &n.ip); err != nil {
		return nil, fmt.Errorf("finding the address of %s in %q: %w", cluster, facts, err)
	}
	// Not every network resolves a container's name in pods.
	n.URL = "https://" + n.ip + ":6443"
	return n, nil
}

// SaveImages writes Docker's images to an archive, once for any number of nodes.
func SaveImages(ctx context.Context, archive string, images ...string) error {
	_, err := docker(ctx, append([]string{"save", "--output", archive}, images...)...)
	return err
}

// Load gives the node the images of an archive.
func (n *Node) Load(ctx context.Context, archive string) error {
	_, err := output(exec.CommandContext(ctx, n.kind, "load", "image-archive", "--name", n.cluster, archive))
	return err
}

// Alias gives one of the node's images more names. All must be fully qualified.
func (n *Node) Alias(ctx context.Context, image string, aliases ...string) error {
	if len(aliases) == 0 {
		return nil
	}
	_, err := n.exec(ctx, append([]string{"ctr", "--namespace=k8s.io", "images", "tag", image}, aliases...)...)
	return err
}

// SaveLogs writes the logs of every container in the namespaces that match a shell pattern.
func (n *Node) SaveLogs(ctx context.Context, namespaces, file string) error {
	logs, err := n.exec(ctx, "find", "/var/log/pods", "-type", "f", "-path", "/var/log/pods/"+namespaces+"_*",
		"-exec", "tail", "--verbose", "--lines=+1", "{}", "+")
	if err != nil {
		return err
	}
	return os.WriteFile(file, []byte(logs), 0o600)
}

func (n *Node) exec(ctx context.Context, command ...string) (string, error) {
	return docker(ctx, append([]string{"exec", Container(n.cluster)}, command...)...)
}

func docker(ctx context.Context, args ...string) (string, error) {
	return output(exec.CommandContext(ctx, "docker", args...))
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = io.MultiWriter(&stderr, cmp.Or(cmd.Stderr, io.Discard)), 5*time.Second
	// kind would otherwise choose Podman where it finds no Docker.
	cmd.Env = append(os.Environ(), "KIND_EXPERIMENTAL_PROVIDER=docker")
	out, err := cmd.Output()
	if err != nil {
		command := filepath.Base(cmd.Path) + " " + strings.Join(cmd.Args[1:], " ")
		return "", errors.Join(fmt.Errorf("%s: %w", command, err), errors.New(strings.TrimSpace(stderr.String())))
	}
	return string(out), nil
}
