package podspec

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const firstSequentialPort = 8080

func servicePorts(containers []corev1.Container, numbering v1alpha1.ServicePorts) []corev1.ServicePort {
	var ports []corev1.ServicePort
	next := int32(firstSequentialPort)
	for _, c := range containers {
		for _, declared := range c.Ports {
			port := corev1.ServicePort{
				Name: declared.Name, Protocol: declared.Protocol, Port: next, TargetPort: intstr.FromInt32(declared.ContainerPort),
			}
			next++
			if numbering == v1alpha1.ServicePortsContainer {
				port.Port = declared.ContainerPort
			}
			// Two containers may declare one port, but a Service may offer it only once.
			if !slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.Port == port.Port && p.Protocol == port.Protocol }) {
				ports = append(ports, port)
			}
		}
	}
	nameAll(ports)
	return ports
}

// nameAll leaves each name with the first port that declares it, and names the others by their target.
func nameAll(ports []corev1.ServicePort) {
	taken := sets.New("")
	var nameless []*corev1.ServicePort
	for i, port := range ports {
		if taken.Has(port.Name) {
			nameless = append(nameless, &ports[i])
		}
		taken.Insert(port.Name)
	}
	for _, port := range nameless {
		port.Name = fmt.Sprintf("port-%d", port.TargetPort.IntVal)
		for n := 2; taken.Has(port.Name); n++ {
			port.Name = fmt.Sprintf("port-%d-%d", port.TargetPort.IntVal, n)
		}
		taken.Insert(port.Name)
	}
}
