package wrap

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
)

// DivideNone gives each cluster one copy of every object.
const DivideNone = "none"

// divideKey returns the key for KIND/NAME, with the kind in any of kubectl's spellings, or "".
func divideKey(given string) string {
	kind, name, _ := strings.Cut(given, "/")
	if name == "" {
		return ""
	}
	switch strings.TrimSuffix(strings.ToLower(kind), ".apps") {
	case "deployment", "deployments", "deploy":
		return "deployment.apps/" + name
	case "statefulset", "statefulsets", "sts":
		return "statefulset.apps/" + name
	default:
		return ""
	}
}

// divide chooses the object whose replicas are divided, and moves its count to the workload.
func (w *wrapper) divide() error {
	target, err := w.chooseDivided()
	if target == nil {
		return err
	}
	spec := &w.Workload.Spec
	spec.Divide = keyOf(target)
	if spec.Replicas, err = w.replicasAt(target, "replicas"); err != nil {
		return err
	}
	unstructured.RemoveNestedField(target.Object.Object, "spec", "replicas")
	return nil
}

func (w *wrapper) chooseDivided() (*manifest.Document, error) {
	candidates := w.matching(func(d *manifest.Document) bool {
		return kindOf(d) == "deployment.apps" || kindOf(d) == "statefulset.apps"
	})
	keys := keysOf(candidates)
	choices := "\n  --divide " + strings.Join(append(slices.Clone(keys), DivideNone), "\n  --divide ")
	switch given := w.options.Divide; {
	case given == DivideNone, given == "" && len(candidates) == 0:
		return nil, nil
	case given == "" && len(candidates) == 1:
		return candidates[0], nil
	case given == "":
		return nil, fmt.Errorf("which object's replicas should be divided among the clusters? The others go whole to each cluster. Give one of:%s", choices)
	case !slices.Contains(keys, divideKey(given)):
		return nil, fmt.Errorf("the input has no %s. Give one of:%s", divideKey(given), choices)
	default:
		return candidates[slices.Index(keys, divideKey(given))], nil
	}
}

// replicasAt reads a count in an object's spec. It is nil if the field is absent or null.
func (w *wrapper) replicasAt(d *manifest.Document, name string) (*int32, error) {
	value, _, _ := unstructured.NestedFieldNoCopy(d.Object.Object, "spec", name)
	if value == nil {
		return nil, nil
	}
	maxReplicas := w.limit("spec.replicas")
	count, ok := value.(int64)
	if !ok || count < 0 || count > maxReplicas {
		return nil, d.Errorf("spec."+name, "spec.%s must be a whole number from 0 to %d, without quotes", name, maxReplicas)
	}
	return new(int32(count)), nil
}
