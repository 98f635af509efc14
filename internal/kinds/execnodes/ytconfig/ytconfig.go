// Package ytconfig builds the config files of an exec node, and defines the paths at which the pod must mount
// the files that they refer to. It validates nothing: package execnodes does that first.
package ytconfig

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

type fields = v1alpha1.RemoteExecNodesFields

// The node's fixed ports.
const (
	RPCPort    = 9029
	SkynetPort = 11029
)

// Where the pod mounts what the configs refer to.
const (
	ConfigDir       = "/config"
	PullSecretDir   = ConfigDir + "/image-pull-secret"
	ServerSecretDir = "/tls/bus_secret"
	ClientSecretDir = "/tls/bus_client_secret"
	CABundleDir     = "/tls/ca_bundle"
	CARootDir       = "/etc/ssl/certs"
)

// The files in those directories.
const (
	NodeFile       = "ytserver-exec-node.yson"
	PullSecretFile = "config.json"
	CABundleFile   = "ca.crt"
	CARootFile     = "ca-certificates.crt"
)

// ServerImage is the image of every built-in container.
func ServerImage(f *fields) string { return cmp.Or(f.Image, f.CoreImage) }

// MonitoringPort serves the node's metrics and its readiness.
func MonitoringPort(f *fields) int32 { return ptr.Deref(f.MonitoringPort, 10029) }

// Privileged is the default for containers that don't set securityContext.privileged.
func Privileged(f *fields) bool { return ptr.Deref(f.Privileged, true) }

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// MountOf returns the innermost mount that contains path.
func MountOf(f *fields, path string) (mount corev1.VolumeMount, found bool) {
	for _, m := range f.VolumeMounts {
		if Within(path, m.MountPath) && len(m.MountPath) > len(mount.MountPath) {
			mount, found = m, true
		}
	}
	return mount, found
}

func locations(f *fields, kind v1alpha1.LocationType) []v1alpha1.Location {
	var found []v1alpha1.Location
	for _, l := range f.Locations {
		if l.LocationType == kind {
			found = append(found, l)
		}
	}
	return found
}

// firstPath is empty if there is no location of that kind.
func firstPath(f *fields, kind v1alpha1.LocationType) string {
	if found := locations(f, kind); len(found) > 0 {
		return found[0].Path
	}
	return ""
}

// quota is nil if neither the location nor its volume has a size.
func quota(f *fields, l v1alpha1.Location) *resource.Quantity {
	if l.Quota != nil {
		return l.Quota
	}
	mount, _ := MountOf(f, l.Path)
	var size *resource.Quantity
	for _, v := range f.Volumes {
		switch {
		case v.Name != mount.Name:
		case v.EmptyDir != nil:
			size = v.EmptyDir.SizeLimit
		case v.Ephemeral != nil:
			size = v.Ephemeral.VolumeClaimTemplate.Spec.Resources.Requests.Storage()
		}
	}
	// As in a StatefulSet, a claim template replaces a volume of the same name.
	for _, claim := range f.VolumeClaimTemplates {
		if claim.Metadata.Name == mount.Name {
			size = claim.Spec.Resources.Requests.Storage()
		}
	}
	if size == nil || size.IsZero() {
		return nil
	}
	return size
}

// The set functions leave out an option that the user didn't give, so that the server's default applies.

func setString(m yson.Map, key, value string) {
	if value != "" {
		m[key] = yson.String(value)
	}
}

func setStrings(m yson.Map, key string, values []string) {
	if len(values) > 0 {
		m[key] = yson.Strings(values...)
	}
}

func setBool(m yson.Map, key string, value *bool) {
	if value != nil {
		m[key] = yson.Bool(*value)
	}
}

func setInt(m yson.Map, key string, value *int64) {
	if value != nil {
		m[key] = yson.Int(*value)
	}
}

func setPositive(m yson.Map, key string, value int64) {
	if value > 0 {
		m[key] = yson.Int(value)
	}
}

func setBytes(m yson.Map, key string, size *resource.Quantity) {
	if size != nil {
		m[key] = yson.Int(size.Value())
	}
}

func stringMap(values map[string]string) yson.Map {
	m := yson.Map{}
	for key, value := range values {
		m[key] = yson.String(value)
	}
	return m
}
