package runner

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

var spec = field.NewPath("spec")

// check finds errors that every spoke would refuse, and that the CRD has no rule for.
// An error names a list item by its key, because an override may reorder the list.
func check(f *v1alpha1.RunnerFields) *field.Error {
	var errs []*field.Error
	volumes := sets.New[string]()
	for _, v := range f.Volumes {
		at := spec.Child("volumes").Key(v.Name)
		errs = append(errs, checkName(at.Child("name"), v.Name))
		volumes.Insert(v.Name)
		if render.CountSet(v.VolumeSource) > 1 {
			errs = append(errs, field.Forbidden(at, "a volume has only one source; to change it in an override, add $retainKeys: [name, NEW_SOURCE]"))
		}
	}

	grace := ptr.Deref(f.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	main := mainContainer(f)
	errs = append(errs, checkContainer(spec, &main, volumes, grace))
	for i := range f.InitContainers {
		c := &f.InitContainers[i]
		at := spec.Child("initContainers").Key(c.Name)
		errs = append(errs, checkName(at.Child("name"), c.Name), checkInitContainer(at, c), checkContainer(at, c, volumes, grace))
	}
	return cmp.Or(append(errs, render.CheckReference(spec.Child("priorityClassName"), f.PriorityClassName))...)
}

func checkName(at *field.Path, name string) *field.Error {
	if why := validation.IsDNS1123Label(name); len(why) > 0 {
		return field.Invalid(at, name, why[0])
	}
	return nil
}

func checkInitContainer(at *field.Path, c *corev1.Container) *field.Error {
	sidecar := ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
	switch {
	case len(c.Resources.Claims) > 0:
		return field.Forbidden(at.Child("resources", "claims"), "a Runner has no resource claims; use a PodSpecWorkload")
	case !sidecar && (c.Lifecycle != nil || cmp.Or(c.StartupProbe, c.ReadinessProbe, c.LivenessProbe) != nil):
		return field.Required(at.Child("restartPolicy"), "an init container with a probe or a lifecycle needs Always, which makes it a sidecar")
	}
	return nil
}

func checkContainer(at *field.Path, c *corev1.Container, volumes sets.Set[string], grace int64) *field.Error {
	security := ptr.Deref(c.SecurityContext, corev1.SecurityContext{})
	privileged := ptr.Deref(security.Privileged, false)
	if privileged && !ptr.Deref(security.AllowPrivilegeEscalation, true) {
		return field.Invalid(at.Child("securityContext", "allowPrivilegeEscalation"), false, "a privileged container always allows it")
	}
	hooks := ptr.Deref(c.Lifecycle, corev1.Lifecycle{})
	return cmp.Or(checkMounts(at, c, volumes, privileged),
		checkHook(at.Child("lifecycle", "postStart"), hooks.PostStart, grace), checkHook(at.Child("lifecycle", "preStop"), hooks.PreStop, grace))
}

func checkMounts(container *field.Path, c *corev1.Container, volumes sets.Set[string], privileged bool) *field.Error {
	const unknown = "spec.volumes has no volume of this name"
	for _, m := range c.VolumeMounts {
		switch at := container.Child("volumeMounts").Key(m.MountPath); {
		case m.MountPath == "":
			return field.Required(at.Child("mountPath"), "")
		case !volumes.Has(m.Name):
			return field.Invalid(at.Child("name"), m.Name, unknown)
		case path.IsAbs(m.SubPath) || slices.Contains(strings.Split(m.SubPath, "/"), ".."):
			return field.Invalid(at.Child("subPath"), m.SubPath, `must be a relative path with no ".." in it`)
		case ptr.Deref(m.MountPropagation, "") == corev1.MountPropagationBidirectional && !privileged:
			return field.Forbidden(at.Child("mountPropagation"), "Bidirectional needs securityContext.privileged")
		}
	}
	for _, d := range c.VolumeDevices {
		if !volumes.Has(d.Name) {
			return field.Invalid(container.Child("volumeDevices").Key(d.DevicePath).Child("name"), d.Name, unknown)
		}
	}
	return nil
}

func checkHook(at *field.Path, hook *corev1.LifecycleHandler, grace int64) *field.Error {
	switch {
	case hook == nil:
	case render.CountSet(*hook) == 0:
		return field.Required(at, "a hook needs exec, httpGet or sleep")
	case render.CountSet(*hook) > 1:
		return field.Forbidden(at, "a hook has only one action; to change it in an override, add $patch: replace")
	case hook.Sleep != nil && (hook.Sleep.Seconds < 0 || hook.Sleep.Seconds > grace):
		return field.Invalid(at.Child("sleep", "seconds"), hook.Sleep.Seconds, fmt.Sprintf("must be from 0 to terminationGracePeriodSeconds, which is %d", grace))
	}
	return nil
}
