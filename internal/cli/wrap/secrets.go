package wrap

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds/manifests"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

func isSecret(d *manifest.Document) bool { return kindOf(d) == "secret" }

// extractSecrets keeps Secrets out of the workload, which more people may read.
func (w *wrapper) extractSecrets() error {
	maxSecrets := int(w.limit("spec.secrets"))
	for i, d := range w.remove(isSecret) {
		secret := d.Object
		if i == maxSecrets {
			return d.Errorf("", "a workload can list %d Secrets, and this is one more; split the input among several workloads", maxSecrets)
		}
		if len(validation.IsDNS1123Subdomain(secret.GetName())) > 0 {
			return d.Errorf("metadata.name", "a Secret's name takes only lower-case letters, digits, hyphens and dots")
		}
		if labels, _, _ := unstructured.NestedFieldNoCopy(secret.Object, "metadata", "labels"); labels == nil {
			secret.SetLabels(nil)
		}
		if unstructured.SetNestedField(secret.Object, "true", "metadata", "labels", v1alpha1.LabelPropagate) != nil {
			return d.Errorf("metadata.labels", "metadata.labels must be a map")
		}
		secret.SetNamespace(w.Workload.Namespace)
		w.Secrets = append(w.Secrets, secret)
		w.Workload.Spec.Secrets = append(w.Workload.Spec.Secrets, secret.GetName())
	}
	slices.Sort(w.Workload.Spec.Secrets)
	slices.SortFunc(w.Secrets, func(a, b *unstructured.Unstructured) int { return strings.Compare(a.GetName(), b.GetName()) })
	return nil
}

// noteMissingSecrets covers charts that take the name of an existing Secret.
func (w *wrapper) noteMissingSecrets() error {
	used := sets.New[string]()
	for _, d := range w.documents {
		pod, err := manifests.PodTemplate(d.Object)
		if err != nil {
			return err
		}
		if pod != nil {
			used.Insert(revision.SecretsUsedBy(&pod.Spec)...)
		}
	}
	if missing := sets.List(used.Delete(w.Workload.Spec.Secrets...)); len(missing) > 0 {
		w.notef("Pods use Secrets that aren't in the input: %s. Unless each spoke has its own, add them with another -f.", text.List(missing))
	}
	return nil
}
