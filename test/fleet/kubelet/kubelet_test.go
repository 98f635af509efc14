package kubelet_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
)

var (
	plane   *controlplane.Cluster
	cluster client.WithWatch
	gate    *kubelet.Gate
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	plane, err = controlplane.Start(context.Background(), controlplane.Options{Progress: os.Stderr})
	if err != nil {
		return err
	}
	if cluster, err = client.NewWithWatch(plane.Config, client.Options{}); err == nil {
		gate = kubelet.NewGate(cluster)
		defer gate.Close()
		m.Run()
	}
	return errors.Join(err, plane.Stop())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await reads object until describe returns want. A missing object is described as "gone".
func await(t *testing.T, object client.Object, want string, describe func() string) {
	t.Helper()
	var got string
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := cluster.Get(ctx, client.ObjectKeyFromObject(object), object)
		if got = describe(); apierrors.IsNotFound(err) {
			got = "gone"
		}
		return got == want, client.IgnoreNotFound(err)
	})
	if err != nil {
		t.Fatalf("%s is %q, want %q: %v", object.GetName(), got, want, err)
	}
}

func awaitPod(t *testing.T, pod *corev1.Pod, want string) {
	t.Helper()
	await(t, pod, want, func() string { return describePod(pod) })
}

// describePod gives the phase, the Ready condition and a word for each container.
func describePod(pod *corev1.Pod) string {
	words := []string{string(pod.Status.Phase)}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			words = append(words, string(condition.Status))
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state, last := status.State, status.LastTerminationState.Terminated; {
		case state.Terminated != nil:
			words = append(words, state.Terminated.Reason)
		case state.Waiting != nil && last != nil:
			words = append(words, fmt.Sprintf("%s(%s,%d)", state.Waiting.Reason, last.Reason, last.ExitCode))
		case state.Waiting != nil:
			words = append(words, state.Waiting.Reason)
		case status.Ready:
			words = append(words, "ready")
		default:
			words = append(words, "unready")
		}
	}
	return strings.Join(words, " ")
}

// podSpec takes image names. Those that start with "init" or "sidecar" are init containers.
func podSpec(images ...string) corev1.PodSpec {
	var spec corev1.PodSpec
	for i, image := range images {
		container := corev1.Container{Name: fmt.Sprint("c", i), Image: "example.com/" + image + ":1"}
		switch {
		case strings.HasPrefix(image, "sidecar"):
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			fallthrough
		case strings.HasPrefix(image, "init"):
			spec.InitContainers = append(spec.InitContainers, container)
		default:
			spec.Containers = append(spec.Containers, container)
		}
	}
	return spec
}

func createPod(t *testing.T, images ...string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "pod-"}, Spec: podSpec(images...)}
	must(t, cluster.Create(t.Context(), pod))
	return pod
}

func TestImagesDecideTheStatus(t *testing.T) {
	for images, want := range map[string]string{
		"app":                   "Running True ready",
		"init sidecar app":      "Running True Completed ready ready",
		"app missing":           "Pending False ready ImagePullBackOff",
		"crashing app":          "Running False CrashLoopBackOff(Error,1) ready",
		"oomkilled":             "Running False CrashLoopBackOff(OOMKilled,137)",
		"held":                  "Running False unready",
		"init-missing init app": "Pending False ImagePullBackOff PodInitializing PodInitializing",
		"init-crashing app":     "Pending False CrashLoopBackOff(Error,1) PodInitializing",
		"init-held app":         "Pending False unready PodInitializing",
		"sidecar-held app":      "Running False unready ready",
	} {
		t.Run(images, func(t *testing.T) {
			pod := createPod(t, strings.Fields(images)...)
			awaitPod(t, pod, want)
			if pod.Status.PodIP == "" {
				t.Error("the pod has no address")
			}
		})
	}
}

func TestSetSteersARunningPod(t *testing.T) {
	pod := createPod(t, "init", "held")
	awaitPod(t, pod, "Running False Completed unready")
	for _, step := range []struct {
		state kubelet.State
		want  string
	}{
		{kubelet.Ready, "Running True Completed ready"},
		{kubelet.Missing, "Running False Completed ImagePullBackOff"},
		{kubelet.Crashing, "Running False Completed CrashLoopBackOff(Error,1)"},
		{kubelet.Ready, "Running True Completed ready"},
		{kubelet.Held, "Running False Completed unready"},
	} {
		must(t, kubelet.Set(t.Context(), cluster, pod, step.state))
		awaitPod(t, pod, step.want)
	}
}

// letKwokCatchUp runs a pod through kwok, which takes events in order.
func letKwokCatchUp(t *testing.T) {
	t.Helper()
	awaitPod(t, createPod(t, "app"), "Running True ready")
}

func TestManualPodsAreLeftAlone(t *testing.T) {
	pod := createPod(t, "manual")
	await(t, pod, "true", func() string { return strconv.FormatBool(pod.Spec.NodeName != "") })
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name:  "c0",
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError"}},
	}}
	must(t, cluster.Status().Update(t.Context(), pod))
	letKwokCatchUp(t)
	awaitPod(t, pod, "Pending CreateContainerConfigError")

	must(t, kubelet.Set(t.Context(), cluster, pod, kubelet.Ready))
	awaitPod(t, pod, "Running True ready")
}

func TestDeletionFinishesUnlessThePodLingers(t *testing.T) {
	plain, lingering := createPod(t, "app"), createPod(t, "app")
	awaitPod(t, plain, "Running True ready")
	awaitPod(t, lingering, "Running True ready")
	must(t, kubelet.Linger(t.Context(), cluster, lingering))
	must(t, cluster.Delete(t.Context(), lingering))
	must(t, cluster.Delete(t.Context(), plain))
	awaitPod(t, plain, "gone")
	awaitPod(t, lingering, "Running True ready")

	must(t, kubelet.Finish(t.Context(), cluster, lingering))
	awaitPod(t, lingering, "gone")
}

func TestPodsAreSteeredAfterARestart(t *testing.T) {
	pod := createPod(t, "app")
	awaitPod(t, pod, "Running True ready")
	must(t, plane.Restart(t.Context()))
	must(t, kubelet.Set(t.Context(), cluster, pod, kubelet.Held))
	awaitPod(t, pod, "Running False unready")
}

func TestStatefulSetGetsVolumes(t *testing.T) {
	labels := map[string]string{"app": "store"}
	set := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "store-"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(2)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec("app")},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
				ObjectMeta: metav1.ObjectMeta{Name: "data"},
				Spec: corev1.PersistentVolumeClaimSpec{
					AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
					Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("5Gi")}},
				},
			}},
		},
	}
	must(t, cluster.Create(t.Context(), set))
	await(t, set, "2", func() string { return strconv.Itoa(int(set.Status.ReadyReplicas)) })

	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data-" + set.Name + "-0"}}
	await(t, claim, "Bound", func() string { return string(claim.Status.Phase) })
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	must(t, cluster.Delete(t.Context(), set))
	must(t, cluster.Delete(t.Context(), claim))
	await(t, volume, "gone", func() string { return string(volume.Status.Phase) })
}
