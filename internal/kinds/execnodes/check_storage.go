package execnodes

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/ytconfig"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// maxSocketPath is Linux's limit.
const maxSocketPath = 107

func (n nodeGroup) checkVolumes() *field.Error {
	var errs []*field.Error
	for i, v := range n.Volumes {
		at := spec.Child("volumes").Index(i)
		errs = append(errs, n.checkVolumeName(at.Child("name"), v.Name))
		if render.CountSet(userSource(v)) > 1 {
			errs = append(errs, field.Forbidden(at, "a volume has only one source"))
		}
		if v.EmptyDir != nil {
			errs = append(errs, checkSize(at.Child("emptyDir", "sizeLimit"), v.EmptyDir.SizeLimit))
		}
		if v.Ephemeral != nil {
			errs = append(errs, checkClaim(at.Child("ephemeral", "volumeClaimTemplate", "spec"), v.Ephemeral.VolumeClaimTemplate.Spec))
		}
	}
	claims := sets.New[string]()
	for i, claim := range n.VolumeClaimTemplates {
		at := spec.Child("volumeClaimTemplates").Index(i)
		name, atName := claim.Metadata.Name, at.Child("metadata", "name")
		errs = append(errs, n.checkVolumeName(atName, name))
		if claims.Has(name) {
			errs = append(errs, field.Duplicate(atName, name))
		}
		claims.Insert(name)
		errs = append(errs, checkClaim(at.Child("spec"), claim.Spec))
	}
	return cmp.Or(errs...)
}

func (n nodeGroup) checkVolumeName(at *field.Path, name string) *field.Error {
	if slices.ContainsFunc(n.builtInVolumes(), func(v builtInVolume) bool { return v.name == name }) {
		return field.Invalid(at, name, "a built-in volume has this name")
	}
	return nil
}

func checkClaim(at *field.Path, claim corev1.PersistentVolumeClaimSpec) *field.Error {
	atStorage, storage := at.Child("resources", "requests").Key("storage"), claim.Resources.Requests.Storage()
	switch {
	case len(claim.AccessModes) == 0:
		return field.Required(at.Child("accessModes"), "such as ReadWriteOnce")
	case storage.IsZero():
		return field.Required(atStorage, "")
	}
	return checkSize(atStorage, storage)
}

func (n nodeGroup) volumeNames() sets.Set[string] {
	all := sets.New[string]()
	for _, v := range n.volumes() {
		all.Insert(v.Name)
	}
	for _, claim := range n.VolumeClaimTemplates {
		all.Insert(claim.Metadata.Name)
	}
	return all
}

func unknownVolume(at *field.Path, m corev1.VolumeMount) *field.Error {
	return field.Invalid(at.Child("name"), m.Name, "is in neither spec.volumes nor spec.volumeClaimTemplates")
}

func checkPath(at *field.Path, p string) *field.Error {
	if !path.IsAbs(p) || path.Clean(p) != p || p == "/" || strings.ContainsRune(p, 0) {
		return field.Invalid(at, p, `must be an absolute path with no slash at its end, and no "//", "." or ".." in it`)
	}
	return nil
}

func (n nodeGroup) checkMounts() *field.Error {
	volumes := n.volumeNames()
	for i, m := range n.VolumeMounts {
		at := spec.Child("volumeMounts").Index(i)
		atPath := at.Child("mountPath")
		if err := checkPath(atPath, m.MountPath); err != nil {
			return err
		}
		hidden := slices.IndexFunc(n.VolumeMounts[:i], func(earlier corev1.VolumeMount) bool { return ytconfig.Within(earlier.MountPath, m.MountPath) })
		switch {
		case hidden >= 0:
			return field.Invalid(atPath, m.MountPath, fmt.Sprintf("hides the earlier mount at %q; list a directory before those inside it", n.VolumeMounts[hidden].MountPath))
		case slices.ContainsFunc(n.builtInVolumes(), func(v builtInVolume) bool { return v.dir == m.MountPath }):
			return field.Invalid(atPath, m.MountPath, "a built-in volume is mounted there")
		case !volumes.Has(m.Name):
			return unknownVolume(at, m)
		case isBidirectional(m) && !n.privileged():
			return field.Forbidden(at.Child("mountPropagation"), "Bidirectional needs spec.privileged")
		}
	}
	return nil
}

func (n nodeGroup) checkLocations() *field.Error {
	list := spec.Child("locations")
	for i, l := range n.Locations {
		at := list.Index(i)
		err := cmp.Or(n.checkLocationPath(at.Child("path"), l.Path), checkSize(at.Child("quota"), l.Quota), checkSize(at.Child("lowWatermark"), l.LowWatermark))
		if err != nil {
			return err
		}
	}
	isImageCache := func(l v1alpha1.Location) bool { return l.LocationType == v1alpha1.LocationImageCache }
	if i := slices.IndexFunc(n.Locations, isImageCache); i >= 0 && n.cri != nil {
		switch at, dir := list.Index(i).Child("path"), n.Locations[i].Path; {
		case len(n.cri.Socket) > maxSocketPath:
			return field.Invalid(at, dir, fmt.Sprintf("holds the CRI socket, whose path may have at most %d bytes", maxSocketPath))
		case slices.ContainsFunc(placeholders, func(p string) bool { return strings.Contains(dir, p) }):
			return field.Invalid(at, dir, "can't have a placeholder, as nothing fills in the CRI service's config")
		}
	}
	return nil
}

func (n nodeGroup) checkLocationPath(at *field.Path, dir string) *field.Error {
	if err := checkPath(at, dir); err != nil {
		return err
	}
	switch mount, found := ytconfig.MountOf(n.RemoteExecNodesFields, dir); {
	case !found:
		return field.Invalid(at, dir, "must lie in one of spec.volumeMounts")
	case mount.ReadOnly:
		return field.Invalid(at, dir, fmt.Sprintf("lies in the read-only mount at %q", mount.MountPath))
	}
	return nil
}
