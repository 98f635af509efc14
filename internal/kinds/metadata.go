package kinds

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// Tools keep their books under these domains and their subdomains. On a spoke, such a key would restart
// pods for nothing, or make the same tool there take the object for its own.
var hubDomains = []string{
	"flotilla.dev", "kubectl.kubernetes.io", "applyset.kubernetes.io", "config.kubernetes.io", "config.k8s.io",
	"fluxcd.io", "argocd.argoproj.io", "meta.helm.sh", "deployment.kubernetes.io",
}

var hubKeys = []string{"kubernetes.io/change-cause", appsv1.DefaultDeploymentUniqueLabelKey}

func staysAtHub(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	return slices.Contains(hubKeys, key) || prefixed && slices.ContainsFunc(hubDomains, func(d string) bool {
		return strings.HasSuffix("."+domain, "."+d)
	})
}

// Passed returns those of w's labels and annotations that the kind passes on to what it renders.
func (k Kind) Passed(w metav1.Object) (labels, annotations map[string]string) {
	if k.passesLabels {
		labels = keep(w.GetLabels(), false)
	}
	if k.passesAnnotations {
		annotations = keep(w.GetAnnotations(), false)
	}
	return labels, annotations
}

// SetPassed replaces those labels and annotations of w that Passed returns, and leaves the others.
func (k Kind) SetPassed(w metav1.Object, labels, annotations map[string]string) {
	if k.passesLabels {
		w.SetLabels(render.Merge(keep(w.GetLabels(), true), labels))
	}
	if k.passesAnnotations {
		w.SetAnnotations(render.Merge(keep(w.GetAnnotations(), true), annotations))
	}
}

// ForSpokes returns labels without those that must stay at the hub, or nil if none is left.
func ForSpokes(labels map[string]string) map[string]string { return keep(labels, false) }

// keep returns either the entries that stay at the hub or the others.
func keep(all map[string]string, staying bool) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool { return staysAtHub(key) != staying })
	return render.Merge(kept)
}
