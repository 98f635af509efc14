package substrate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// RemovedAnnotation on an ate.dev WorkerPool lists hashes of the settings that edits have taken out
// of it. Substrate's controller and webhooks add settings of their own to the Deployment, so only this
// tells a leftover from an addition.
const RemovedAnnotation = "flotilla.dev/removed-settings"

const (
	// maxRemoved is enough for one edit that empties a pool's labels and annotations.
	maxRemoved = 256
	// kvmResource is how a later substrate asks for KVMDevice.
	kvmResource corev1.ResourceName = "ate.dev/kvm"
)

// setting is one value in a pod template that a pool decides, under the pool's name for it.
type setting struct{ field, value string }

func (s setting) hash() string { return names.Hash(8, s.field, s.value) }

// settingsIn lists a pod template's settings in a fixed order. It leaves out what substrate's controller
// may add or overwrite for a pool of this class.
func (p Pool) settingsIn(t *corev1.PodTemplateSpec) []setting {
	var all []setting
	add := func(field string, value any) {
		encoded, _ := json.Marshal(value) // These types all encode.
		all = append(all, setting{field, string(encoded)})
	}
	for field, entries := range map[string]map[string]string{"labels": t.Labels, "annotations": t.Annotations, "nodeSelector": t.Spec.NodeSelector} {
		for key, value := range entries {
			if key != ClassKey || p.Class != v1alpha1.SandboxMicroVM {
				add(fmt.Sprintf("template.%s[%s]", field, key), value)
			}
		}
	}
	resources := worker(&t.Spec).Resources
	for field, list := range map[string]corev1.ResourceList{"requests": resources.Requests, "limits": resources.Limits} {
		for name, quantity := range list {
			add(fmt.Sprintf("template.resources.%s[%s]", field, name), asStored(quantity))
		}
	}
	for _, toleration := range t.Spec.Tolerations {
		add("template.tolerations", toleration)
	}
	if a := t.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		if required := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			add("template.nodeAffinity", required)
		}
		for _, term := range a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			add("template.nodeAffinity", term)
		}
	}
	if name := t.Spec.PriorityClassName; name != "" {
		add("template.priorityClassName", name)
	}
	if name := t.Spec.ServiceAccountName; name != "" {
		add("template.serviceAccountName", name)
	}
	slices.SortFunc(all, func(a, b setting) int { return strings.Compare(a.field+a.value, b.field+b.value) })
	return all
}

// asStored rounds a quantity as an API server does in a pod template, and spells equal amounts alike.
func asStored(q resource.Quantity) string {
	q = q.DeepCopy()
	q.RoundUp(resource.Milli)
	return resource.NewDecimalQuantity(*q.AsDec(), resource.DecimalSI).String()
}

// worker returns substrate's container, beside which a webhook may have put others.
func worker(spec *corev1.PodSpec) corev1.Container {
	if len(spec.Containers) == 0 {
		return corev1.Container{}
	}
	return spec.Containers[max(0, slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == "ateom" || c.Name == "worker" }))]
}

// settings lists those that the pool asks for.
func (p Pool) settings() []setting {
	t := p.PodTemplate()
	if p.Class == v1alpha1.SandboxMicroVM {
		t.Spec.Tolerations = append(slices.Clip(t.Spec.Tolerations), p.ClassToleration())
	}
	return p.settingsIn(&t)
}

// Removed returns the value of RemovedAnnotation for a pool that changes from before to p. earlier is its value so far.
func (p Pool) Removed(before Pool, earlier string) string {
	skip := map[string]bool{}
	for _, s := range p.settings() {
		skip[s.hash()] = true
	}
	var hashes []string
	for _, s := range before.settings() {
		hashes = append(hashes, s.hash())
	}
	// The latest come first, so that the limit drops the oldest.
	hashes = slices.DeleteFunc(append(hashes, strings.Fields(earlier)...), func(hash string) bool {
		drop := skip[hash]
		skip[hash] = true
		return drop
	})
	return strings.Join(hashes[:min(len(hashes), maxRemoved)], " ")
}

// Missing names a field of the pool whose value a Deployment's pod template lacks, or is "".
func (p Pool) Missing(t *corev1.PodTemplateSpec) string {
	if worker(&t.Spec).Image != p.Image {
		return "the image"
	}
	has := p.settingsIn(t)
	for _, s := range p.settings() {
		if !slices.Contains(has, s) {
			return s.field
		}
	}
	return ""
}

// Leftover names a field of the pool whose earlier value a Deployment's pod template still has, or is "".
// removed is the pool's RemovedAnnotation.
func (p Pool) Leftover(t *corev1.PodTemplateSpec, removed string) string {
	_, asksForKVM := p.Template().Resources.Limits[kvmResource]
	if microVM := p.Class == v1alpha1.SandboxMicroVM; usesKVM(&t.Spec) != microVM && !asksForKVM && (!microVM || t.Spec.NodeSelector[ClassKey] != string(p.Class)) {
		return "the sandbox class"
	}
	// A controller may set these whatever the pool says.
	defaults := corev1.PodTemplateSpec{Spec: corev1.PodSpec{ServiceAccountName: "default", Tolerations: []corev1.Toleration{p.ClassToleration()}}}
	allowed, hashes := append(p.settings(), p.settingsIn(&defaults)...), strings.Fields(removed)
	for _, s := range p.settingsIn(t) {
		if slices.Contains(hashes, s.hash()) && !slices.Contains(allowed, s) {
			return s.field
		}
	}
	return ""
}

func usesKVM(spec *corev1.PodSpec) bool {
	_, asks := worker(spec).Resources.Limits[kvmResource]
	return asks || slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil && v.HostPath.Path == KVMDevice })
}
