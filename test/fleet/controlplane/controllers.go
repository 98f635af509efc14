package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
	"github.com/flotilla-fleet/flotilla/test/fleet/process"
)

const (
	systemKubeconfig = "system.kubeconfig"
	stagesFile       = "stages.yaml"
)

// leanControllers are enough to install Flotilla and to run Deployments.
var leanControllers = []string{
	"clusterrole-aggregation-controller",
	"deployment-controller",
	"garbage-collector-controller",
	"replicaset-controller",
	"root-ca-certificate-publisher-controller",
	"serviceaccount-controller",
}

// otherControllers are the others whose work Flotilla depends on or can observe. Each further one would cost CPU.
var otherControllers = []string{
	"daemonset-controller",
	"disruption-controller",
	"ephemeral-volume-controller",
	"horizontal-pod-autoscaler-controller",
	"job-controller",
	"namespace-controller",
	"node-lifecycle-controller",
	"persistentvolume-binder-controller",
	"persistentvolume-protection-controller",
	"persistentvolumeclaim-protection-controller",
	"pod-garbage-collector-controller",
	"resourcequota-controller",
	"serviceaccount-token-controller",
	"statefulset-controller",
	"ttl-after-finished-controller",
}

func (c *Cluster) startControllers(ctx context.Context) error {
	system, err := c.configFor("controllers", mastersGroup, audit.SystemGroup)
	if err != nil {
		return err
	}
	if err := WriteKubeconfig(c.file(systemKubeconfig), Context{Name: c.Name, Config: system}); err != nil {
		return err
	}
	stages := kubelet.Stages
	if c.opts.Lean {
		stages = kubelet.LeanStages
	}
	if err := c.writeFiles(map[string][]byte{stagesFile: stages}); err != nil {
		return err
	}

	if err := c.startControllerManager(); err != nil {
		return err
	}
	if c.scheduler, err = c.run(c.tools.Scheduler, c.controllerFlags()...); err != nil {
		return err
	}
	// With node Leases, a restarted kwok would run no pod until its predecessor's had expired.
	kwok, err := c.run(c.tools.Kwok, "--kubeconfig="+c.file(systemKubeconfig), "--config="+c.file(stagesFile),
		"--manage-all-nodes", "--node-lease-duration-seconds=0", "--cidr=10.244.0.0/16")
	if err != nil {
		return err
	}
	if err := kwok.WaitUntil(ctx, c.checkNodes); err != nil {
		return err
	}
	return c.runFirstPod(ctx, c.manager, c.scheduler, kwok)
}

func (c *Cluster) controllerFlags() []string {
	return []string{"--kubeconfig=" + c.file(systemKubeconfig), "--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000"}
}

func (c *Cluster) startControllerManager() (err error) {
	controllers := leanControllers
	if !c.opts.Lean {
		controllers = slices.Concat(controllers, otherControllers)
	}
	c.manager, err = c.run(c.tools.ControllerManager, append(c.controllerFlags(),
		"--controllers="+strings.Join(controllers, ","),
		"--service-account-private-key-file="+c.file(tokenKey),
		"--root-ca-file="+c.file(publishedCA),
		"--flex-volume-plugin-dir="+c.file("volume-plugins"),
		// The default of 15 seconds also delays an autoscaler's first look.
		"--horizontal-pod-autoscaler-sync-period=1s",
		// Simulated nodes send no heartbeats.
		"--node-monitor-grace-period=8760h",
	)...)
	return err
}

func (c *Cluster) createInfrastructure(ctx context.Context, nodes int) error {
	for i := range nodes {
		node := c.PodLogs.Advertise(kubelet.Node(fmt.Sprintf("%s-node-%d", c.Name, i+1)))
		if _, err := c.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("creating node %s: %w", node.Name, err)
		}
	}
	if _, err := c.client.StorageV1().StorageClasses().Create(ctx, kubelet.StorageClass(), metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating the storage class: %w", err)
	}
	return nil
}

func (c *Cluster) checkNodes(ctx context.Context) error {
	nodes, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		if !ready || len(node.Spec.Taints) > 0 {
			return fmt.Errorf("node %s can't take pods yet", node.Name)
		}
	}
	return nil
}

// runFirstPod is the readiness check of the three programs, which serve no port of their own.
func (c *Cluster) runFirstPod(ctx context.Context, manager, scheduler, kwok *process.Process) error {
	const name = "first-pod"
	pods := c.client.CoreV1().Pods(metav1.NamespaceSystem)
	podIs := func(what string, met func(*corev1.Pod) bool) func(context.Context) error {
		return func(ctx context.Context) error {
			pod, err := pods.Get(ctx, name, metav1.GetOptions{})
			if err == nil && !met(pod) {
				return errors.New("the first pod is not " + what)
			}
			return err
		}
	}

	err := manager.WaitUntil(ctx, func(ctx context.Context) error {
		_, err := c.client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	if err != nil {
		return err
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.com/first"}}},
	}
	if _, err := pods.Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating the first pod: %w", err)
	}
	if err := scheduler.WaitUntil(ctx, podIs("scheduled", func(p *corev1.Pod) bool { return p.Spec.NodeName != "" })); err != nil {
		return err
	}
	if err := kwok.WaitUntil(ctx, podIs("running", func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })); err != nil {
		return err
	}
	if err := pods.Delete(ctx, name, *metav1.NewDeleteOptions(0)); err != nil {
		return fmt.Errorf("deleting the first pod: %w", err)
	}
	return nil
}
