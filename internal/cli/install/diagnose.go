package install

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// maxQuote limits how much of another program's message an error quotes.
const maxQuote = 1024

var errNoImage = errors.New("can't get its image")

// component is one of Flotilla's two Deployments.
type component struct {
	namespace, name string
	// command is the plugin's command that creates the Deployment.
	command string
}

var (
	hubComponent   = component{namespace: names.HubNamespace, name: names.Hub, command: "install"}
	agentComponent = component{namespace: names.AgentNamespace, name: names.Agent, command: "join"}
)

func (c component) logs() string {
	return fmt.Sprintf("kubectl logs -n %s deploy/%s", c.namespace, c.name)
}

func rolledOut(d *appsv1.Deployment) bool {
	s := d.Status
	return s.ObservedGeneration >= d.Generation && s.AvailableReplicas > 0 &&
		s.UpdatedReplicas == s.Replicas && s.AvailableReplicas == s.Replicas
}

// diagnose says why a component hasn't rolled out. It is nil if it has.
func (c cluster) diagnose(ctx context.Context, target component) error {
	deployment, err := c.AppsV1().Deployments(target.namespace).Get(ctx, target.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("there is no Deployment %s/%s: run \"kubectl flotilla %s\"", target.namespace, target.name, target.command)
	case err != nil:
		return fmt.Errorf("reading Deployment %s/%s: %w", target.namespace, target.name, err)
	case deployment.Spec.Replicas != nil && *deployment.Spec.Replicas == 0:
		return fmt.Errorf("%s is scaled to 0: run \"kubectl scale -n %s deploy/%[1]s --replicas=1\"", target.name, target.namespace)
	case rolledOut(deployment):
		return nil
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return fmt.Errorf("the pod of %s can't be created: %s", target.name, text.Line(condition.Message, maxQuote))
		}
	}
	pods, err := c.pods(ctx, target)
	if err != nil {
		return fmt.Errorf("listing the pods of %s: %w", target.name, err)
	}
	for i := range pods {
		pod := &pods[i]
		// Skip pods with an older image, whose errors are out of date. Compare only the suffix, since an admission webhook
		// may redirect images to a mirror.
		if !strings.HasSuffix(mainContainer(&pod.Spec, target.name).Image, path.Base(ImageOf(deployment))) {
			continue
		}
		if err := diagnosePod(pod, target); err != nil {
			return fmt.Errorf("pod %s/%s %w", pod.Namespace, pod.Name, err)
		}
		break
	}
	return fmt.Errorf("%s has no ready pod of its current version: see \"kubectl describe -n %s deploy/%[1]s\"", target.name, target.namespace)
}

// pods lists a component's pods that aren't terminating, newest first.
func (c cluster) pods(ctx context.Context, target component) ([]corev1.Pod, error) {
	list, err := c.CoreV1().Pods(target.namespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + target.name})
	if err != nil {
		return nil, err
	}
	pods := slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods, nil
}

func diagnosePod(pod *corev1.Pod, target component) error {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return errors.New("can't be scheduled: " + text.Line(condition.Message, maxQuote))
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		waiting, ended := container.State.Waiting, container.State.Terminated
		if ended == nil && waiting != nil {
			ended = container.LastTerminationState.Terminated
		}
		switch {
		case container.Ready:
		// ErrImagePull is left out: a single failed pull may be transient.
		case waiting != nil && slices.Contains([]string{"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}, waiting.Reason):
			return fmt.Errorf("%w: %s\nGive --image with one that the cluster can pull", errNoImage, reasonAndMessage(waiting.Reason, waiting.Message))
		case ended != nil:
			return fmt.Errorf("exits with code %d: %s\nSee %q", ended.ExitCode, reasonAndMessage(ended.Reason, ended.Message), target.logs())
		case waiting != nil:
			return errors.New("is waiting: " + reasonAndMessage(waiting.Reason, waiting.Message))
		default:
			return fmt.Errorf("runs but isn't ready: see %q", target.logs())
		}
	}
	return nil
}

func reasonAndMessage(reason, message string) string {
	if message = text.Line(message, maxQuote); message == "" {
		return reason
	}
	return reason + ": " + message
}
