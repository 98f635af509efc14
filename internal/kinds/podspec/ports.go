package podspec

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const firstSequentialPort = 8080

func servicePorts(containers []corev1.Container, numbering v1alpha1.ServicePorts) []corev1.ServicePort {
	var ports []corev1.ServicePort
	offered := sets.New[corev1.ServicePort]()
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
			if key := (corev1.ServicePort{Port: port.Port, Protocol: port.Protocol}); !offered.Has(key) {
				offered.Insert(key)
				ports = append(ports, port)
			}
		}
	}
	assignPortNames(ports)
	return ports
}

// assignPortNames gives each port a unique name. The first port that declares a name keeps it, and the others are
// named after their target port.
func assignPortNames(ports []corev1.ServicePort) {
	taken := sets.New("")
	var nameless []*corev1.ServicePort
	for i, port := range ports {
		if taken.Has(port.Name) {
			nameless = append(nameless, &ports[i])
		}
		taken.Insert(port.Name)
	}
	// Counting the names tried for each target port keeps this linear.
	tried := map[int32]int{}
	for _, port := range nameless {
		for target := port.TargetPort.IntVal; taken.Has(port.Name); {
			tried[target]++
			port.Name = fmt.Sprintf("port-%d", target)
			if n := tried[target]; n > 1 {
				port.Name += fmt.Sprintf("-%d", n)
			}
		}
		taken.Insert(port.Name)
	}
}
