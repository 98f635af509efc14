package kubelet_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-fleet/flotilla/test/fleet/kubelet"
)

func batchPodSpec(policy corev1.RestartPolicy, images ...string) corev1.PodSpec {
	spec := podSpec(images...)
	spec.RestartPolicy = policy
	return spec
}

func TestPodsThatDoNotRestartFinish(t *testing.T) {
	for images, want := range map[string]string{
		"init app":          "Succeeded False Completed Completed",
		"app crashing":      "Failed False Completed Error",
		"oomkilled":         "Failed False OOMKilled",
		"init-crashing app": "Failed False Error PodInitializing",
		"missing":           "Pending False ImagePullBackOff",
		"held app":          "Running False unready Completed",
	} {
		t.Run(images, func(t *testing.T) {
			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "batch-"},
				Spec:       batchPodSpec(corev1.RestartPolicyNever, strings.Fields(images)...),
			}
			must(t, cluster.Create(t.Context(), pod))
			awaitPod(t, pod, want)
			if pod.Status.Phase == corev1.PodRunning {
				must(t, kubelet.Set(t.Context(), cluster, pod, kubelet.Ready))
				awaitPod(t, pod, "Succeeded False Completed Completed")
			}
		})
	}
}

func TestJobsFinishAndAreCleanedUp(t *testing.T) {
	create := func(image string, ttl *int32) *batchv1.Job {
		job := &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "job-"},
			Spec: batchv1.JobSpec{
				BackoffLimit: new(int32(0)), TTLSecondsAfterFinished: ttl,
				Template: corev1.PodTemplateSpec{Spec: batchPodSpec(corev1.RestartPolicyOnFailure, image)},
			},
		}
		must(t, cluster.Create(t.Context(), job))
		return job
	}
	for job, want := range map[*batchv1.Job]string{create("app", nil): "Complete", create("crashing", nil): "Failed", create("app", new(int32(0))): "gone"} {
		await(t, job, want, func() (last string) {
			for _, condition := range job.Status.Conditions {
				last = string(condition.Type)
			}
			return last
		})
	}
}

func TestDaemonSetRunsOnEveryNodeUnderABudget(t *testing.T) {
	labels := map[string]string{"app": "daemon"}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	meta := metav1.ObjectMeta{Namespace: "default", GenerateName: "daemon-"}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec("app")}
	template.Spec.HostNetwork = true
	set := &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt32(1))}}
	must(t, cluster.Create(t.Context(), set))
	must(t, cluster.Create(t.Context(), budget))
	await(t, set, "3/3", func() string { return fmt.Sprint(set.Status.NumberAvailable, "/", set.Status.DesiredNumberScheduled) })
	await(t, budget, "2", func() string { return strconv.Itoa(int(budget.Status.DisruptionsAllowed)) })
}
