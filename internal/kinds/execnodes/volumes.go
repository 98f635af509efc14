package execnodes

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
)

const (
	templateDir      = "/config_template"
	pullSecretVolume = "image-pull-secret"
)

// role is a bit set of what a built-in container does.
type role uint8

const (
	roleInit role = 1 << iota
	roleServer
	roleJobs
	roleSidecar

	// allRoles are those of the containers that run YTsaurus' image.
	allRoles = roleInit | roleServer | roleJobs
)

// builtInVolume is mounted at dir in the containers with one of the roles.
type builtInVolume struct {
	name, dir string
	roles     role
	source    corev1.VolumeSource
}

func (n nodeGroup) builtInVolumes() []builtInVolume {
	volumes := []builtInVolume{
		{"config-template", templateDir, allRoles, configMapSource(n.names.config)},
		{"config", ytconfig.ConfigDir, allRoles, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
	}
	add := func(name, dir string, roles role, source corev1.VolumeSource) {
		volumes = append(volumes, builtInVolume{name, dir, roles, source})
	}
	if n.CARootBundle != nil {
		add("ca-root-bundle", ytconfig.CARootDir, allRoles, certificateSource(*n.CARootBundle, ytconfig.CARootFile))
	}
	if n.CABundle != nil {
		add("ca-bundle", ytconfig.CABundleDir, roleServer, certificateSource(*n.CABundle, ytconfig.CABundleFile))
	}
	if t := n.NativeTransport; t != nil && t.TLSSecret != nil {
		add("bus-secret", ytconfig.ServerSecretDir, roleServer, secretSource(t.TLSSecret.Name))
	}
	if t := n.NativeTransport; t != nil && t.TLSClientSecret != nil {
		add("bus-client-secret", ytconfig.ClientSecretDir, roleServer, secretSource(t.TLSClientSecret.Name))
	}
	if n.mountsPullSecret() {
		file := corev1.KeyToPath{Key: corev1.DockerConfigJsonKey, Path: ytconfig.PullSecretFile, Mode: new(int32(0o400))}
		add(pullSecretVolume, ytconfig.PullSecretDir, roleJobs, secretSource(n.cri.Spec.ImagePullSecret.Name, file))
	}
	if n.cri.Managed() {
		add("config-"+string(n.cri.Service), n.cri.Dir(), roleJobs, configMapSource(n.names.jobsConfig))
	}
	return append(volumes, n.drainVolumes()...)
}

// mountsPullSecret is true for containerd too, as with the YTsaurus operator, although only CRI-O's config names the file.
func (n nodeGroup) mountsPullSecret() bool {
	return n.cri.Managed() && n.cri.Spec.ImagePullSecret != nil
}

func configMapSource(name string, items ...corev1.KeyToPath) corev1.VolumeSource {
	return corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Items: items}}
}

func secretSource(name string, items ...corev1.KeyToPath) corev1.VolumeSource {
	return corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name, Items: items}}
}

func certificateSource(s v1alpha1.CertificateSource, mainFile string) corev1.VolumeSource {
	if len(s.Items) == 0 && s.Key != "" {
		s.Items = []corev1.KeyToPath{{Key: s.Key, Path: mainFile}}
	}
	if s.Kind == "Secret" {
		return secretSource(s.Name, s.Items...)
	}
	return configMapSource(s.Name, s.Items...)
}

func (n nodeGroup) volumes() []corev1.Volume {
	var volumes []corev1.Volume
	for _, v := range n.Volumes {
		volumes = append(volumes, corev1.Volume{Name: v.Name, VolumeSource: userSource(v)})
	}
	for _, v := range n.builtInVolumes() {
		volumes = append(volumes, corev1.Volume{Name: v.name, VolumeSource: v.source})
	}
	return volumes
}

func userSource(v v1alpha1.ExecNodeVolume) corev1.VolumeSource {
	source := corev1.VolumeSource{
		HostPath: v.HostPath, EmptyDir: v.EmptyDir, Secret: v.Secret, ConfigMap: v.ConfigMap,
		PersistentVolumeClaim: v.PersistentVolumeClaim, CSI: v.CSI, NFS: v.NFS, ISCSI: v.ISCSI, FC: v.FC,
		DownwardAPI: v.DownwardAPI, Image: v.Image,
	}
	if v.Ephemeral != nil {
		claim := v.Ephemeral.VolumeClaimTemplate
		source.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{
			ObjectMeta: metav1.ObjectMeta{Labels: claim.Metadata.Labels, Annotations: claim.Metadata.Annotations},
			Spec:       claim.Spec,
		}}
	}
	return source
}

func (n nodeGroup) mounts(roles role) []corev1.VolumeMount {
	var mounts []corev1.VolumeMount
	for _, m := range n.VolumeMounts {
		// The CRI service must see the server's mounts, but its own mounts must not propagate to the host.
		if roles == roleJobs && isBidirectional(m) {
			m.MountPropagation = new(corev1.MountPropagationHostToContainer)
		}
		mounts = append(mounts, m)
	}
	// The YTsaurus operator's order: the config, then the CRI service's files, then certificates.
	for _, underConfig := range []bool{true, false} {
		for _, v := range n.builtInVolumes() {
			if v.roles&roles != 0 && underConfig == (v.dir == templateDir || ytconfig.Within(v.dir, ytconfig.ConfigDir)) {
				mounts = append(mounts, corev1.VolumeMount{Name: v.name, MountPath: v.dir, ReadOnly: v.source.EmptyDir == nil})
			}
		}
	}
	return mounts
}

func isBidirectional(m corev1.VolumeMount) bool {
	return m.MountPropagation != nil && *m.MountPropagation == corev1.MountPropagationBidirectional
}
