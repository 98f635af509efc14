package workloads

import (
	"maps"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

// The cache holds these fields of a workload as JSON text, which takes a fifth of the memory of maps.
var packedFields = []string{"spec", "status"}

// ReadPacked is the wire.Read of workloads. It leaves the fields as text that Pack would turn back into text.
func ReadPacked(stream *jsontext.Decoder) (runtime.Object, error) {
	var w struct {
		metav1.PartialObjectMetadata
		Spec   jsontext.Value `json:"spec"`
		Status jsontext.Value `json:"status"`
	}
	if err := jsonv2.UnmarshalDecode(stream, &w); err != nil {
		return nil, err
	}
	w.ManagedFields = nil
	metadata, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&w.ObjectMeta)
	if err != nil {
		return nil, err
	}
	// The converter leaves room for every field, and most are empty.
	object := map[string]any{"apiVersion": w.APIVersion, "kind": w.Kind, "metadata": maps.Collect(maps.All(metadata))}
	for name, value := range map[string]jsontext.Value{"spec": w.Spec, "status": w.Status} {
		if value.Kind() == '{' {
			object[name] = string(value)
		}
	}
	return &unstructured.Unstructured{Object: object}, nil
}

// Pack is the cache's transform for workloads. Read the result with Decode or StatusOf.
func Pack(in any) (any, error) {
	w, ok := in.(*unstructured.Unstructured)
	if !ok {
		return in, nil
	}
	for _, name := range packedFields {
		if object, isObject := w.Object[name].(map[string]any); isObject {
			data, err := json.Marshal(object)
			if err != nil {
				return nil, err
			}
			w.Object[name] = string(data)
		}
	}
	return process.TrimMetadata(w)
}

// Decode is kind.Decode for a workload that may be packed.
func Decode(kind kinds.Kind, w *unstructured.Unstructured) (v1alpha1.Workload, error) {
	whole := maps.Clone(w.Object)
	for _, name := range packedFields {
		if text, packed := whole[name].(string); packed {
			var object map[string]any
			if err := json.Unmarshal([]byte(text), &object); err != nil {
				return kind.New(), err
			}
			whole[name] = object
		}
	}
	return kind.Decode(&unstructured.Unstructured{Object: whole})
}

// Status is the part of a workload's status that is cheap enough to read for every workload.
type Status struct {
	ObservedGeneration int64 `json:"observedGeneration"`
	DesiredReplicas    int64 `json:"desiredReplicas"`
	ReadyReplicas      int64 `json:"readyReplicas"`
	UnplacedReplicas   int64 `json:"unplacedReplicas"`
	Conditions         []struct {
		Type   string `json:"type"`
		Reason string `json:"reason"`
	} `json:"conditions"`
}

// StatusOf reads a cached workload's status. It is zero if there is none.
func StatusOf(w *unstructured.Unstructured) (s Status) {
	text, _ := w.Object["status"].(string)
	// The schema has checked the types of these fields.
	_ = jsonv2.Unmarshal([]byte(text), &s)
	return s
}

// Reason returns the reason of one of the conditions.
func (s *Status) Reason(conditionType string) string {
	for _, c := range s.Conditions {
		if c.Type == conditionType {
			return c.Reason
		}
	}
	return ""
}
