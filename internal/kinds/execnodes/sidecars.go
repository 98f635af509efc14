package execnodes

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// addUserContainers adds spec.initContainers and spec.sidecars to a pod that has the built-in containers.
func (n nodeGroup) addUserContainers(pod *corev1.PodSpec) error {
	taken := sets.New[string]()
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		taken.Insert(c.Name)
	}
	inits, err := n.userContainers(spec.Child("initContainers"), n.InitContainers, taken)
	if err != nil {
		return err
	}
	sidecars, err := n.userContainers(spec.Child("sidecars"), n.Sidecars, taken)
	if err != nil {
		return err
	}
	for i := range sidecars {
		c := &sidecars[i]
		for _, v := range n.criToolsEnv() {
			if !slices.ContainsFunc(c.Env, func(own corev1.EnvVar) bool { return own.Name == v.Name }) {
				c.Env = append(c.Env, v)
			}
		}
	}
	pod.InitContainers = append(inits, pod.InitContainers...)
	pod.Containers = append(pod.Containers, sidecars...)
	return nil
}

func (n nodeGroup) userContainers(list *field.Path, sources []string, taken sets.Set[string]) ([]corev1.Container, error) {
	var containers []corev1.Container
	volumes := n.volumeNames()
	for i, source := range sources {
		at := list.Index(i)
		c, err := parseContainer(source)
		if err != nil {
			return nil, field.Invalid(at, field.OmitValueType{}, "must be a container, in YAML: "+text.Line(rootCause(err).Error(), 200))
		}
		switch errs := validation.IsDNS1123Label(c.Name); {
		case len(errs) > 0:
			return nil, field.Invalid(at.Child("name"), text.Line(c.Name, 64), errs[0])
		case taken.Has(c.Name):
			return nil, field.Invalid(at.Child("name"), c.Name, "the pod already has a container of this name")
		case strings.TrimSpace(c.Image) == "":
			return nil, field.Required(at.Child("image"), "")
		}
		taken.Insert(c.Name)
		if c.SecurityContext == nil {
			c.SecurityContext = &corev1.SecurityContext{}
		}
		// Kubernetes refuses a privileged container that forbids escalation, so such a container doesn't inherit spec.privileged.
		if s := c.SecurityContext; s.Privileged == nil && (s.AllowPrivilegeEscalation == nil || *s.AllowPrivilegeEscalation) {
			s.Privileged = new(n.privileged())
		}
		for j, m := range c.VolumeMounts {
			if !volumes.Has(m.Name) {
				return nil, unknownVolume(at.Child("volumeMounts").Index(j), m)
			}
		}
		containers = append(containers, c)
	}
	return containers, nil
}
