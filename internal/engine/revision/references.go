package revision

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// use is how a pod refers to an object.
type use int

const (
	asConfigMap use = iota
	asSecret
	asPullSecret
)

// reference is a pod's use of a ConfigMap or Secret.
type reference struct {
	use  use
	name string
}

func (r reference) kind() string {
	if r.use == asConfigMap {
		return "ConfigMap"
	}
	return "Secret"
}

func (r reference) String() string { return r.kind() + "/" + r.name }

// eachReference calls visit for every reference to an object that isn't itself rendered.
// name points at the field, so visit can change it.
func eachReference(out render.Output, visit func(r reference, name *string)) {
	own := sets.New[string]()
	for _, o := range out.Objects {
		if _, ok := o.(*corev1.ConfigMap); ok {
			own.Insert(o.GetName())
		}
	}
	v := visitor(func(u use, name *string) {
		if *name != "" && (u != asConfigMap || !own.Has(*name)) {
			visit(reference{u, *name}, name)
		}
	})
	for i := range out.Secrets {
		v(asSecret, &out.Secrets[i])
	}
	for _, o := range out.Objects {
		if template := render.PodTemplate(o); template != nil {
			v.pod(&template.Spec, out.PullSecretVolumes)
		}
	}
}

// SecretsUsedBy names the Secrets that a pod refers to.
func SecretsUsedBy(pod *corev1.PodSpec) (names []string) {
	visitor(func(u use, name *string) {
		if u != asConfigMap && *name != "" {
			names = append(names, *name)
		}
	}).pod(pod, nil)
	return names
}

type visitor func(u use, name *string)

// pod skips ephemeral containers, which a template can't have.
func (visit visitor) pod(pod *corev1.PodSpec, pullSecretVolumes []string) {
	for i := range pod.ImagePullSecrets {
		visit(asPullSecret, &pod.ImagePullSecrets[i].Name)
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			visit.container(&containers[i])
		}
	}
	for i := range pod.Volumes {
		visit.volume(&pod.Volumes[i], pullSecretVolumes)
		visit.driver(&pod.Volumes[i].VolumeSource)
	}
}

func (visit visitor) container(c *corev1.Container) {
	for _, from := range c.EnvFrom {
		if from.ConfigMapRef != nil {
			visit(asConfigMap, &from.ConfigMapRef.Name)
		}
		if from.SecretRef != nil {
			visit(asSecret, &from.SecretRef.Name)
		}
	}
	for _, env := range c.Env {
		if from := env.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			visit(asConfigMap, &from.ConfigMapKeyRef.Name)
		}
		if from := env.ValueFrom; from != nil && from.SecretKeyRef != nil {
			visit(asSecret, &from.SecretKeyRef.Name)
		}
	}
}

func (visit visitor) volume(v *corev1.Volume, pullSecretVolumes []string) {
	if v.ConfigMap != nil {
		visit(asConfigMap, &v.ConfigMap.Name)
	}
	if v.Secret != nil && slices.Contains(pullSecretVolumes, v.Name) {
		visit(asPullSecret, &v.Secret.SecretName)
	} else if v.Secret != nil {
		visit(asSecret, &v.Secret.SecretName)
	}
	if v.Projected == nil {
		return
	}
	for _, source := range v.Projected.Sources {
		if source.ConfigMap != nil {
			visit(asConfigMap, &source.ConfigMap.Name)
		}
		if source.Secret != nil {
			visit(asSecret, &source.Secret.Name)
		}
	}
}

// driver visits the Secrets that a volume's driver needs to mount it.
func (visit visitor) driver(v *corev1.VolumeSource) {
	secret := func(ref *corev1.LocalObjectReference) {
		if ref != nil {
			visit(asSecret, &ref.Name)
		}
	}
	if v.AzureFile != nil {
		visit(asSecret, &v.AzureFile.SecretName)
	}
	if v.CSI != nil {
		secret(v.CSI.NodePublishSecretRef)
	}
	if v.CephFS != nil {
		secret(v.CephFS.SecretRef)
	}
	if v.Cinder != nil {
		secret(v.Cinder.SecretRef)
	}
	if v.FlexVolume != nil {
		secret(v.FlexVolume.SecretRef)
	}
	if v.ISCSI != nil {
		secret(v.ISCSI.SecretRef)
	}
	if v.RBD != nil {
		secret(v.RBD.SecretRef)
	}
	if v.ScaleIO != nil {
		secret(v.ScaleIO.SecretRef)
	}
	if v.StorageOS != nil {
		secret(v.StorageOS.SecretRef)
	}
}
