package kinds

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// Tools keep their own state in labels and annotations under these domains and their subdomains. On a spoke,
// such a key would restart pods needlessly, or make the same tool there claim the object.
var hubDomains = []string{
	"flotilla.dev", "kubectl.kubernetes.io", "applyset.kubernetes.io", "config.kubernetes.io", "config.k8s.io",
	"fluxcd.io", "argocd.argoproj.io", "meta.helm.sh", "deployment.kubernetes.io",
}

var hubKeys = []string{v1alpha1.AnnotationChangeCause, appsv1.DefaultDeploymentUniqueLabelKey}

func isHubOnly(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	return slices.Contains(hubKeys, key) || prefixed && slices.ContainsFunc(hubDomains, func(d string) bool {
		return strings.HasSuffix("."+domain, "."+d)
	})
}

// InheritedMetadata returns the labels and annotations of w that the rendered objects inherit.
func (k Kind) InheritedMetadata(w metav1.Object) (labels, annotations map[string]string) {
	if k.inheritsLabels {
		labels = filterKeys(w.GetLabels(), false)
	}
	if k.inheritsAnnotations {
		annotations = filterKeys(w.GetAnnotations(), false)
	}
	return labels, annotations
}

// SetInheritedMetadata replaces the labels and annotations of w that the rendered objects inherit, and keeps the others.
func (k Kind) SetInheritedMetadata(w metav1.Object, labels, annotations map[string]string) {
	if k.inheritsLabels {
		w.SetLabels(render.Merge(filterKeys(w.GetLabels(), true), labels))
	}
	if k.inheritsAnnotations {
		w.SetAnnotations(render.Merge(filterKeys(w.GetAnnotations(), true), annotations))
	}
}

// WithoutHubOnlyKeys returns labels without the keys that must stay at the hub, or nil if no label is left.
func WithoutHubOnlyKeys(labels map[string]string) map[string]string { return filterKeys(labels, false) }

// filterKeys returns the entries that must stay at the hub if hubOnly is true, and otherwise the other entries.
func filterKeys(all map[string]string, hubOnly bool) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool { return isHubOnly(key) != hubOnly })
	return render.Merge(kept)
}
