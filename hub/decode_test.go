package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/deploy"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
)

type schema = apiextensionsv1.JSONSchemaProps

// Values, as JSON, that a schema of that type or format may take and Go may not.
var (
	oddIntegers = []string{
		`2147483648`, `-2147483649`, `9223372036854775808`, `1e19`, `1e3`, `1.0`, `1.5`, `1.0000000001`, `2.0000000001`,
	}
	oddTimes = []string{
		`"2026-01-01t00:00:00z"`, `"2026-01-01t00:00:00.000000z"`, `"2026-01-01T00:00:00Z"`, `"2026-01-01T00:00:00.1Z"`,
		`"2026-01-01T00:00:00.1234567890123Z"`, `"2026-01-01T00:00:00x123456Z"`, `"2026-01-01T00:00:00.000000+99:99"`,
		`"2026-01-01T00:00:00.000000ZTmore"`, `"2026-01-01T00:00:00.000000Z\n"`, `"2026-02-30T00:00:00.000000Z"`,
		`"2026-01-01T24:00:00.000000Z"`, `"2026-01-01T23:59:60.000000Z"`, `"2026-01-01T00:00:00.000000+02:00"`, `"2026-01-01"`, `""`,
	}
	oddStrings = []string{`""`, `"1e1.5"`, `"%"`, `"1.1.1"`, `"."`}
)

// specs are the smallest specs that pass each kind's validation rules.
var specs = map[string]string{
	"Bundle":              `{"workload": {"kind": "a", "namespace": "a", "name": "a"}}`,
	"FleetAutoscaler":     `{"scaleTargetRef": {"kind": "a", "name": "a"}, "maxReplicas": 1, "metrics": [` + cpuMetric + `]}`,
	"PodQuery":            `{"type": "Logs", "workload": {"kind": "a", "namespace": "a", "name": "a"}, "cluster": "a", "publicKey": "a"}`,
	"RemoteCluster":       `{}`,
	"RemoteYtsaurus":      `{"primaryMaster": {"cellTag": 1, "hostAddresses": ["a"]}}`,
	"ResourceBundleState": `{"selector": {"matchLabels": {"a": "a"}}}`,
	"UsageReport":         `{}`,
}

// The hub watches workloads unstructured, and every other kind of its own typed. One stored object
// of a typed kind that doesn't decode would stall the informer of its whole kind.
func TestWhatASchemaAcceptsDecodes(t *testing.T) {
	server, err := discovery.NewDiscoveryClientForConfig(apiServer.Config)
	must(t, err)
	objects, err := deploy.Hub.Objects()
	must(t, err)

	for _, object := range objects {
		if object.GetKind() != "CustomResourceDefinition" {
			continue
		}
		var crd apiextensionsv1.CustomResourceDefinition
		must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd))
		if _, isWorkload := kinds.Named(crd.Spec.Names.Kind); !isWorkload {
			t.Run(crd.Spec.Names.Kind, func(t *testing.T) { probeKind(t, server.RESTClient(), &crd) })
		}
	}
}

func probeKind(t *testing.T, server rest.Interface, crd *apiextensionsv1.CustomResourceDefinition) {
	kind, url := crd.Spec.Names.Kind, "/apis/"+v1alpha1.GroupVersion.String()
	if crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
		url += "/namespaces/default"
	}
	url += "/" + crd.Spec.Names.Plural
	base := fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": "a"}, "spec": %s}`, v1alpha1.GroupVersion, kind, specs[kind])
	must(t, server.Post().AbsPath(url).Body(base).Do(t.Context()).Error())
	t.Cleanup(func() { must(t, server.Delete().AbsPath(url, "a").Do(context.WithoutCancel(t.Context())).Error()) })

	decoder := serializer.NewCodecFactory(process.Scheme).UniversalDeserializer()
	for part, subresource := range map[string]string{"spec": "", "status": "status"} {
		// try asks what the server would store, without storing it.
		try := func(value any) ([]byte, error) {
			if kind == "FleetAutoscaler" && part == "spec" {
				completeMetrics(value)
			}
			patch, err := json.Marshal(map[string]any{part: value})
			must(t, err)
			request := server.Patch(types.MergePatchType).AbsPath(url, "a", subresource).Body(patch)
			if spec, isObject := value.(map[string]any); isObject && kind == "PodQuery" && part == "spec" {
				request = server.Post().AbsPath(url).Body(newPodQuery(t, spec))
			}
			result := request.Param("dryRun", "All").Do(t.Context())
			stored, _ := result.Raw()
			return stored, result.Error()
		}
		walk(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[part], part, func(v any) any { return v }, func(leaf schema, path string, place func(any) any) {
			_, err := try(place(sample(leaf)))
			if err != nil && leaf.Type == "integer" {
				// A rule may demand that it differs from another field.
				_, err = try(place(2))
			}
			if err != nil && (leaf.Type != "string" || leaf.Format != "") {
				t.Errorf("%s goes untested, since even a valid value is refused: %v", path, err)
			}
			for _, value := range oddValues(leaf) {
				stored, err := try(place(json.RawMessage(value)))
				if apierrors.IsInvalid(err) {
					continue
				}
				if err == nil {
					_, _, err = decoder.Decode(stored, nil, nil)
				}
				if err != nil {
					t.Errorf("%s: %s passes the schema: %v", path, value, err)
				}
			}
		})
	}
}

// newPodQuery wraps a spec in an object to create, since a query's spec can't be patched.
func newPodQuery(t *testing.T, spec map[string]any) []byte {
	if spec["logs"] != nil {
		spec["type"] = v1alpha1.QueryLogs
	}
	body, err := json.Marshal(map[string]any{"apiVersion": v1alpha1.GroupVersion.String(), "kind": "PodQuery", "metadata": map[string]string{"name": "b"}, "spec": spec})
	must(t, err)
	return body
}

func oddValues(leaf schema) []string {
	switch {
	case leaf.XIntOrString:
		return slices.Concat(oddIntegers, oddStrings)
	case leaf.Type == "integer":
		return oddIntegers
	case leaf.Format == "date-time":
		return oddTimes
	case leaf.Type == "string":
		return oddStrings
	default:
		return []string{`"true"`, `1`}
	}
}

// walk visits each leaf. Its place function wraps a value in the smallest valid object.
func walk(s schema, path string, place func(any) any, visit func(leaf schema, path string, place func(any) any)) {
	switch {
	case s.Items != nil:
		walk(*s.Items.Schema, path+"[]", func(v any) any { return place([]any{v}) }, visit)
	case s.AdditionalProperties != nil:
		walk(*s.AdditionalProperties.Schema, path+".*", func(v any) any { return place(map[string]any{"a": v}) }, visit)
	case len(s.Properties) > 0:
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			walk(s.Properties[name], path+"."+name, func(v any) any {
				object := sampleObject(s)
				object[name] = v
				return place(object)
			}, visit)
		}
	default:
		visit(s, path, place)
	}
}

func sampleObject(s schema) map[string]any {
	object := map[string]any{}
	for _, name := range s.Required {
		object[name] = sample(s.Properties[name])
	}
	return object
}

// sample is a value that s allows.
func sample(s schema) any {
	switch {
	case len(s.Enum) > 0:
		return json.RawMessage(s.Enum[0].Raw)
	case s.Type == "object":
		return sampleObject(s)
	case s.Type == "array":
		return []any{sample(*s.Items.Schema)}
	case s.Type == "boolean":
		return true
	case s.Type != "string":
		return 1
	case s.Format == "date-time":
		return "2026-01-01T00:00:00.000000Z"
	}
	for _, candidate := range []string{"a", "a-a-a-a", strings.Repeat("1", 8), "http://a"} {
		if regexp.MustCompile(s.Pattern).MatchString(candidate) {
			return candidate
		}
	}
	return "a"
}
