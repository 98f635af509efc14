package revision

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Source looks up objects in the workload's namespace at the hub. For an absent object it returns
// nil and no error. Build doesn't change the objects.
type Source interface {
	Ytsaurus(name string) (*v1alpha1.RemoteYtsaurus, error)
	// ConfigMap must also find a ConfigMap without the propagate label, because a kind's rendering may read it.
	ConfigMap(name string) (*corev1.ConfigMap, error)
	// Secret only has to find Secrets that have the propagate label, with any value.
	Secret(name string) (*corev1.Secret, error)
}

// Objects is a Source in memory, by name.
type Objects struct {
	RemoteYtsaurus map[string]*v1alpha1.RemoteYtsaurus
	ConfigMaps     map[string]*corev1.ConfigMap
	Secrets        map[string]*corev1.Secret
}

// Ytsaurus implements Source.
func (o *Objects) Ytsaurus(name string) (*v1alpha1.RemoteYtsaurus, error) {
	return o.RemoteYtsaurus[name], nil
}

// ConfigMap implements Source.
func (o *Objects) ConfigMap(name string) (*corev1.ConfigMap, error) { return o.ConfigMaps[name], nil }

// Secret implements Source.
func (o *Objects) Secret(name string) (*corev1.Secret, error) { return o.Secrets[name], nil }
