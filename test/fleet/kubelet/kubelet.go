// Package kubelet is the simulated part of a cluster: the kwok stages that stand in for kubelets and a
// volume provisioner, and the ways a test steers a pod.
package kubelet

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Stages is kwok's configuration.
//
//go:embed stages.yaml
var Stages []byte

// LeanStages is Stages for the benchmark.
//
//go:embed lean.yaml
var LeanStages []byte

// State is how a container behaves. A container whose image contains a state's name starts in that
// state; any other is Ready.
type State string

const (
	// Ready runs and passes its probes.
	Ready State = "ready"
	// Held runs but is not ready.
	Held State = "held"
	// Missing waits with ImagePullBackOff.
	Missing State = "missing"
	// Crashing waits with CrashLoopBackOff, having exited with code 1.
	Crashing State = "crashing"
	// OOMKilled waits with CrashLoopBackOff, having been killed for its memory use.
	OOMKilled State = "oomkilled"
	// Manual leaves the whole pod's status for the test to write.
	Manual State = "manual"
)

const (
	// StateAnnotation on a pod gives all its containers a State, whatever their images. Init containers
	// then succeed.
	StateAnnotation = "fleet.flotilla.dev/state"
	// LingerAnnotation set to "true" keeps a deleted pod terminating.
	LingerAnnotation = "fleet.flotilla.dev/linger"
	// HeldLabel makes those of a pod's containers Held that would have been Ready. A Gate sets it.
	HeldLabel = "fleet.flotilla.dev/held"

	// lostAnnotation set to "true" keeps a node from turning ready.
	lostAnnotation = "fleet.flotilla.dev/lost"

	provisioner  = "volumes.fleet.flotilla.dev"
	patchTimeout = 30 * time.Second
)

// Set puts a pod in a state: Crashing to fail it, Held to make it unready, Ready to release it.
// The status follows a moment later.
func Set(ctx context.Context, c client.Writer, pod *corev1.Pod, state State) error {
	return annotate(ctx, c, pod, StateAnnotation, string(state))
}

// Linger keeps a pod terminating once it is deleted, until Finish.
func Linger(ctx context.Context, c client.Writer, pod *corev1.Pod) error {
	return annotate(ctx, c, pod, LingerAnnotation, "true")
}

// Finish lets a lingering pod go.
func Finish(ctx context.Context, c client.Writer, pod *corev1.Pod) error {
	return annotate(ctx, c, pod, LingerAnnotation, "false")
}

// Release ends the Gate's hold on one pod, which then behaves as its images say.
func Release(ctx context.Context, c client.Writer, pod *corev1.Pod) error {
	return patchMetadata(ctx, c, pod, fmt.Sprintf(`{"labels":{%q:null}}`, HeldLabel))
}

// LoseNode gives a node the Ready condition of a dead machine, until ReviveNode. Its pods keep their states.
func LoseNode(ctx context.Context, c client.Client, name string) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := annotate(ctx, c, node, lostAnnotation, "true"); err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":"Unknown","reason":"NodeStatusUnknown",`+
		`"message":"Kubelet stopped posting node status.","lastTransitionTime":%q}]}}`, time.Now().Format(time.RFC3339))
	return c.Status().Patch(ctx, node, client.RawPatch(types.StrategicMergePatchType, patch))
}

// ReviveNode lets a lost node turn ready, a moment later.
func ReviveNode(ctx context.Context, c client.Writer, name string) error {
	return annotate(ctx, c, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, lostAnnotation, "false")
}

func annotate(ctx context.Context, c client.Writer, obj client.Object, key, value string) error {
	return patchMetadata(ctx, c, obj, fmt.Sprintf(`{"annotations":{%q:%q}}`, key, value))
}

func patchMetadata(ctx context.Context, c client.Writer, obj client.Object, metadata string) error {
	ctx, cancel := context.WithTimeout(ctx, patchTimeout)
	defer cancel()
	if err := c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"metadata":`+metadata+`}`))); err != nil {
		return fmt.Errorf("patching %s with %s: %w", client.ObjectKeyFromObject(obj), metadata, err)
	}
	return nil
}

// Node returns a node of 32 CPUs and 128 GiB, which turns ready once it is created.
func Node(name string) *corev1.Node {
	size := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("32"),
		corev1.ResourceMemory:           resource.MustParse("128Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		// Far above a real node's, so that tests which share a fleet don't crowd each other out.
		corev1.ResourcePods: resource.MustParse("1000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname:   name,
			corev1.LabelOSStable:   "linux",
			corev1.LabelArchStable: "amd64",
		}},
		Status: corev1.NodeStatus{
			Capacity:    size,
			Allocatable: size.DeepCopy(),
			NodeInfo:    corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "amd64", KubeletVersion: "simulated"},
		},
	}
}

// StorageClass returns the default class, whose claims bind at once. Claims of a class that doesn't exist
// stay pending.
func StorageClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "standard",
			Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		},
		Provisioner: provisioner,
	}
}
