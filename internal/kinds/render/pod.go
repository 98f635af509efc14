package render

import (
	"cmp"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// DefaultProtocols gives each port a protocol, since server-side apply keys a port by its number and protocol.
func DefaultProtocols(containers []corev1.Container) {
	for _, c := range containers {
		for i, port := range c.Ports {
			c.Ports[i].Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		}
	}
}

// CountSet counts the fields that are set in a union, where at most one may be set.
func CountSet[T corev1.VolumeSource | corev1.LifecycleHandler](union T) int {
	count := 0
	for _, member := range reflect.ValueOf(union).Fields() {
		if !member.IsZero() {
			count++
		}
	}
	return count
}

// CheckReference refuses a reference that is not a valid object name. An empty name refers to nothing, and passes.
func CheckReference(at *field.Path, name string) *field.Error {
	if why := validation.IsDNS1123Subdomain(name); name != "" && len(why) > 0 {
		return field.Invalid(at, name, why[0])
	}
	return nil
}
