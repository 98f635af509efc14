package workerpool

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/render"
)

const (
	// defaultRunDir is where substrate's node daemon looks for workers of either class.
	defaultRunDir = "/var/lib/ateom-gvisor"
	// classKey is both the label and the taint of nodes that can run virtual machines.
	classKey = "ate.dev/sandboxClass"
)

// chosen is the part of a worker's pod that follows from the pool's fields. The rest differs between
// releases of substrate, so an agent can't wait for it to appear.
func chosen(f *v1alpha1.WorkerPoolFields) corev1.PodSpec {
	t := ptr.Deref(f.Template, v1alpha1.WorkerTemplate{})
	spec := corev1.PodSpec{
		Containers: []corev1.Container{{
			Name:      "ateom",
			Image:     f.AteomImage,
			Resources: corev1.ResourceRequirements{Requests: t.Resources.Requests, Limits: t.Resources.Limits},
		}},
		NodeSelector:      t.NodeSelector,
		Tolerations:       t.Tolerations,
		PriorityClassName: t.PriorityClassName,
	}
	if t.NodeAffinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: t.NodeAffinity}
	}
	if f.SandboxClass == v1alpha1.SandboxMicroVM {
		class := string(f.SandboxClass)
		spec.NodeSelector = render.Merge(spec.NodeSelector, map[string]string{classKey: class})
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
			Key: classKey, Operator: corev1.TolerationOpEqual, Value: class, Effect: corev1.TaintEffectNoSchedule,
		})
	}
	return spec
}

// pod is a worker's whole pod.
func pod(f *v1alpha1.WorkerPoolFields) corev1.PodSpec {
	const root int64 = 0
	spec := chosen(f)
	spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(root), RunAsGroup: new(root)}

	ateom := &spec.Containers[0]
	ateom.Args = []string{"--pod-uid=$(POD_UID)"}
	ateom.Env = []corev1.EnvVar{{
		Name:      "POD_UID",
		ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.uid"}},
	}}
	ateom.SecurityContext = &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(root), RunAsGroup: new(root)}
	ateom.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError

	mount := func(name, path string, kind corev1.HostPathType) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{
			Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}},
		})
		ateom.VolumeMounts = append(ateom.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
	}
	mount("run-ateom", cmp.Or(f.RunDir, defaultRunDir), corev1.HostPathDirectoryOrCreate)
	if f.SandboxClass == v1alpha1.SandboxMicroVM {
		mount("dev-kvm", "/dev/kvm", corev1.HostPathCharDev)
	}
	return spec
}
