package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

func truncateReason(s string) string  { return text.Line(s, 64) }
func truncateMessage(s string) string { return text.Line(s, v1alpha1.MaxMessageLength) }

// DescribePod summarizes one pod, with its problem. It reads only the input's Spec, Warnings, UnreadyNodes and Now.
func DescribePod(in Input, pod *corev1.Pod) v1alpha1.PodSummary {
	return (&evaluator{Input: in}).describePod(pod)
}

// describePod also records the pod's problem.
func (o *evaluator) describePod(pod *corev1.Pod) v1alpha1.PodSummary {
	row, terminating := summarizePod(pod), pod.DeletionTimestamp != nil
	if !terminating && !o.Spec.Remove {
		if p := o.problemOf(pod); p.Reason != "" {
			row.Reason, row.Message, o.problems = p.Reason, p.Message, append(o.problems, p)
		}
	}
	if terminating && o.stuck(pod) {
		row.Reason, row.Message = v1alpha1.ProblemStuckTerminating, truncateMessage(whyStuck(pod))
	}
	return row
}

func summarizePod(pod *corev1.Pod) v1alpha1.PodSummary {
	row := v1alpha1.PodSummary{Name: pod.Name, Ready: inspect.PodReady(pod), Phase: text.Line(string(pod.Status.Phase), 16), Node: pod.Spec.NodeName}
	if pod.DeletionTimestamp != nil {
		row.Ready, row.Phase = false, protocol.PhaseTerminating
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		row.Restarts += max(0, c.RestartCount)
	}
	return row
}

func (o *evaluator) countServices() {
	var rows []v1alpha1.ServiceSummary
	for i := range o.Services {
		rows = append(rows, summarizeService(&o.Services[i]))
		o.state.ResourceCount++
	}
	slices.SortFunc(rows, func(a, b v1alpha1.ServiceSummary) int {
		return cmp.Or(cmp.Compare(protocol.ServiceRank(a), protocol.ServiceRank(b)), cmp.Compare(a.Name, b.Name))
	})
	o.state.ServiceStatuses = truncateList(rows)
}

func summarizeService(s *corev1.Service) v1alpha1.ServiceSummary {
	var balancer string
	if ingress := s.Status.LoadBalancer.Ingress; len(ingress) > 0 {
		balancer = cmp.Or(ingress[0].Hostname, ingress[0].IP)
	}
	ports := make([]string, len(s.Spec.Ports))
	for i, port := range s.Spec.Ports {
		ports[i] = fmt.Sprintf("%d/%s", port.Port, port.Protocol)
	}
	return v1alpha1.ServiceSummary{
		Name: s.Name, Type: string(s.Spec.Type), Ready: s.Spec.Type != corev1.ServiceTypeLoadBalancer || balancer != "",
		Address: text.Line(cmp.Or(balancer, s.Spec.ExternalName, s.Spec.ClusterIP), 253), Ports: text.Line(strings.Join(ports, ","), 128),
	}
}
