package workerpool

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
)

// defaultRunDir is where substrate's node daemon looks for workers of either class.
const defaultRunDir = "/var/lib/ateom-gvisor"

// specifiedPod returns the part of a worker's pod that the pool's fields determine. The rest differs between
// releases of substrate, so an agent can't wait for it to appear.
func specifiedPod(pool substrate.Pool) corev1.PodSpec {
	spec := pool.PodTemplate().Spec
	if pool.Class == v1alpha1.SandboxMicroVM {
		spec.NodeSelector = render.Merge(spec.NodeSelector, map[string]string{substrate.ClassKey: string(pool.Class)})
		spec.Tolerations = append(slices.Clip(spec.Tolerations), pool.ClassToleration())
	}
	return spec
}

// pod is a worker's whole pod.
func pod(pool substrate.Pool, runDir string) corev1.PodSpec {
	const root int64 = 0
	spec := specifiedPod(pool)
	// The API server copies serviceAccountName into this deprecated field. Unless the agent owns the copy too,
	// the copy restores the account after serviceAccountName is removed.
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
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
	mount("run-ateom", cmp.Or(runDir, defaultRunDir), corev1.HostPathDirectoryOrCreate)
	if pool.Class == v1alpha1.SandboxMicroVM {
		mount("dev-kvm", substrate.KVMDevice, corev1.HostPathCharDev)
	}
	return spec
}
