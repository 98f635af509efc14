package preview

import (
	"cmp"
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/manifests"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/internal/protocol/substrate"
	"github.com/flotilla-fleet/flotilla/internal/view"
)

func decodeObjects(rendered *v1alpha1.Rendered) ([]*unstructured.Unstructured, error) {
	objects := make([]*unstructured.Unstructured, len(rendered.Objects))
	for i, raw := range rendered.Objects {
		objects[i] = &unstructured.Unstructured{}
		if err := objects[i].UnmarshalJSON(raw.Raw); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func isScaleTarget(rendered *v1alpha1.Rendered, o *unstructured.Unstructured) bool {
	target := protocol.ScaleTarget(rendered)
	return target != nil && protocol.SameObject(*target, protocol.ReferenceTo(o))
}

// addObjects adds to a row the objects that its cluster would apply, with the replicas set as the agent sets them.
func addObjects(row *view.PlannedShare, rendered *v1alpha1.Rendered) error {
	objects, err := decodeObjects(rendered)
	for _, o := range objects {
		if spec, ok := o.Object["spec"].(map[string]any); ok && isScaleTarget(rendered, o) {
			spec["replicas"] = int64(row.After)
		}
		row.Objects = append(row.Objects, o.Object)
	}
	for _, name := range rendered.Secrets {
		row.Secrets = append(row.Secrets, cmp.Or(rendered.SecretTargets[name].Name, name))
	}
	return err
}

// addRestarts finds which of a cluster's pods would be replaced.
func addRestarts(row *view.PlannedShare, kind kinds.Kind, running, next *v1alpha1.Rendered) error {
	if running.Form == v1alpha1.FormNative && next.Form == v1alpha1.FormNative {
		return addPoolRestarts(row, running, next)
	}
	if row.Restarts = !reflect.DeepEqual(running.Observe, next.Observe); kind.KeepsPodLabels {
		return addManifestRestarts(row, running, next)
	}
	return nil
}

// addPoolRestarts compares what two native pools ask of their workers, because only a Bundle of protocol 1 describes the pod.
func addPoolRestarts(row *view.PlannedShare, running, next *v1alpha1.Rendered) error {
	before, beforeErr := poolOf(running)
	after, afterErr := poolOf(next)
	row.Restarts = before.Class != after.Class || !equality.Semantic.DeepEqual(before.PodTemplate(), after.PodTemplate())
	return errors.Join(beforeErr, afterErr)
}

func poolOf(rendered *v1alpha1.Rendered) (substrate.Pool, error) {
	objects, err := decodeObjects(rendered)
	for _, o := range objects {
		if isScaleTarget(rendered, o) {
			return substrate.Read(o)
		}
	}
	return substrate.Pool{}, err
}

// addManifestRestarts finds which pods would restart by comparing the objects, because a ManifestWorkload's pod templates have no hash.
func addManifestRestarts(row *view.PlannedShare, running, next *v1alpha1.Rendered) error {
	before, err := decodeObjects(running)
	if err != nil {
		return err
	}
	runs := map[string]*unstructured.Unstructured{}
	for _, o := range before {
		runs[manifests.Key(o)] = o
	}
	after, err := decodeObjects(next)
	for _, o := range after {
		switch old := runs[manifests.Key(o)]; {
		case old == nil || !replacesPods(old, o):
		case isScaleTarget(next, o):
			row.Restarts = true
		default:
			row.OtherRestarts = append(row.OtherRestarts, manifests.Key(o))
		}
	}
	return err
}

func replacesPods(before, after *unstructured.Unstructured) bool {
	switch after.GroupVersionKind().GroupKind().String() {
	case "Job.batch":
		return !reflect.DeepEqual(before, after)
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps":
		was, _, _ := unstructured.NestedFieldNoCopy(before.Object, "spec", "template")
		is, _, _ := unstructured.NestedFieldNoCopy(after.Object, "spec", "template")
		return !reflect.DeepEqual(was, is)
	default:
		return false
	}
}
