package manifest

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/version"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	// maxTypos is the edit distance up to which a name counts as a misspelling of another.
	maxTypos = 2
	// oldestMinor is that of the oldest Kubernetes that Flotilla supports.
	oldestMinor = 30
)

var (
	apiVersionForm = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$`)
	kindForm       = regexp.MustCompile(`^[A-Z][-A-Za-z0-9]*$`)

	// upstreamKinds are the single-cluster kinds that import converts, in any version.
	upstreamKinds = []schema.GroupKind{
		{Group: "ate.dev", Kind: "WorkerPool"},
		{Group: "cluster.ytsaurus.tech", Kind: "RemoteExecNodes"},
		{Group: "cluster.ytsaurus.tech", Kind: "RemoteYtsaurus"},
		{Group: "k8splugin.io", Kind: "ResourceBundleState"},
		{Group: "lab.cloudlab.training", Kind: "Runner"},
		{Group: "standard.oam.dev", Kind: "PodSpecWorkload"},
	}
	// scaledObject is KEDA's autoscaler, which wrap reads.
	scaledObject = schema.GroupKind{Group: "keda.sh", Kind: "ScaledObject"}
)

// knownType is a kind that the plugin knows without a cluster.
type knownType struct {
	schema.GroupKind

	// versions are sorted, with the preferred version last. If there are none, any version is accepted.
	versions []string
}

// knownTypes lists Flotilla's and Kubernetes' kinds before the others, so that they win a tie.
var knownTypes = sync.OnceValue(func() (types []knownType) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	versions := map[schema.GroupKind][]string{}
	for gvk, goType := range scheme.AllKnownTypes() {
		object := reflect.New(goType).Interface()
		if lifecycle, ok := object.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
			if _, minor := lifecycle.APILifecycleRemoved(); minor <= oldestMinor {
				continue
			}
		}
		if _, hasMetadata := object.(metav1.Object); hasMetadata || gvk.Kind == "List" {
			versions[gvk.GroupKind()] = append(versions[gvk.GroupKind()], gvk.Version)
		}
	}
	for _, kind := range slices.SortedFunc(maps.Keys(versions), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) }) {
		slices.SortFunc(versions[kind], version.CompareKubeAwareVersionStrings)
		types = append(types, knownType{kind, versions[kind]})
	}
	for _, kind := range append(slices.Clone(upstreamKinds), scaledObject) {
		types = append(types, knownType{GroupKind: kind})
	}
	return types
})

// IsUpstream reports whether the object is the single-cluster original of one of Flotilla's kinds.
func (d *Document) IsUpstream() bool {
	return slices.Contains(upstreamKinds, d.Object.GroupVersionKind().GroupKind())
}

// IsSecret reports whether the object has data that must not be printed.
func (d *Document) IsSecret() bool { return strings.EqualFold(d.Object.GetKind(), "Secret") }

// checkIdentity checks the fields by which every command recognizes an object.
func (d *Document) checkIdentity() *Error {
	apiVersion, kind := d.Object.GetAPIVersion(), d.Object.GetKind()
	switch {
	case apiVersion == "":
		return errorAt(d.node.Line, "this document has no apiVersion, so it isn't a Kubernetes object")
	case kind == "":
		return errorAt(d.node.Line, "this document has no kind, so it isn't a Kubernetes object")
	case !apiVersionForm.MatchString(apiVersion):
		return errorAt(d.lineOf("apiVersion"), "apiVersion must be a group and a version in lower case, as in apps/v1")
	}
	// For a kind that is wrong only in case, checkType has the better hint.
	if fileErr := d.checkType(); fileErr != nil && kindForm.MatchString(strings.ToUpper(kind)) {
		return fileErr
	}
	if !kindForm.MatchString(kind) {
		return errorAt(d.lineOf("kind"), "kind must be one word with a capital, as in ConfigMap")
	}
	for _, field := range []string{"name", "namespace"} {
		value, _, _ := unstructured.NestedFieldNoCopy(d.Object.Object, "metadata", field)
		if name, isText := value.(string); value != nil && !isText {
			return d.Errorf("metadata."+field, "metadata.%s must be text; put it in quotes", field)
		} else if problems := content.IsPathSegmentName(name); len(problems) > 0 {
			return d.Errorf("metadata."+field, "metadata.%s %s", field, problems[0])
		}
	}
	if d.Object.GetName() == "" && d.Object.GetGenerateName() == "" {
		return d.Errorf("metadata.name", "metadata.name is missing")
	}
	return nil
}

// RequireName refuses an object that has only a generateName, which Parse allows.
func (d *Document) RequireName() error {
	if d.Object.GetName() == "" {
		return d.Errorf("metadata.generateName", `metadata.name is missing; "kubectl apply" can't use a generateName`)
	}
	return nil
}

// checkType refuses a near miss of a known type, which would otherwise pass for a custom resource.
func (d *Document) checkType() *Error {
	given := d.Object.GroupVersionKind()
	nearest, ok := nearestType(given.GroupKind())
	switch {
	case !ok && !strings.Contains(given.Group, "."):
		// A CRD's group has a dot, so this isn't a custom resource.
		return d.Errorf("kind", "Kubernetes has no such kind in %s", text.Line(d.Object.GetAPIVersion(), maxKey))
	case !ok:
		return nil
	case nearest.Kind != given.Kind && nearest.Group == v1alpha1.GroupVersion.Group:
		return d.Errorf("kind", "Flotilla has no such kind; did you mean %s?", nearest.Kind)
	case nearest.Kind != given.Kind:
		return d.Errorf("kind", "there is no such kind; did you mean %s?", nearest.Kind)
	case nearest.Group == given.Group && (len(nearest.versions) == 0 || slices.Contains(nearest.versions, given.Version)):
		return nil
	}
	want := schema.GroupVersion{Group: nearest.Group, Version: given.Version}
	if len(nearest.versions) > 0 {
		want.Version = nearest.versions[len(nearest.versions)-1]
	}
	// A newer cluster may serve a built-in kind in a version that this plugin has never seen, if the kind isn't stable yet.
	if nearest.Group == given.Group && strings.HasSuffix(given.Group, ".k8s.io") && strings.ContainsAny(want.Version, "ab") {
		return nil
	}
	return d.Errorf("apiVersion", "unknown apiVersion; use %s", want)
}

// nearestType finds the known type that given is, or misspells.
func nearestType(given schema.GroupKind) (nearest knownType, ok bool) {
	if i := slices.IndexFunc(knownTypes(), func(t knownType) bool { return t.GroupKind == given }); i >= 0 {
		return knownTypes()[i], true
	}
	// A built-in group on the wrong kind, as in apps/v1 Service, counts as one typo.
	builtIn := !strings.Contains(given.Group, ".") ||
		slices.ContainsFunc(knownTypes(), func(t knownType) bool { return t.Group == given.Group && len(t.versions) > 0 })
	least := 0
	for _, known := range knownTypes() {
		inKind, inGroup := typos(given.Kind, known.Kind), typos(given.Group, known.Group)
		if builtIn {
			inGroup = min(inGroup, 1)
		}
		// The kind counts for more than the group.
		if score := inKind*(maxTypos+1) + inGroup; inKind+inGroup <= maxTypos && (!ok || score < least) {
			nearest, least, ok = known, score, true
		}
	}
	return nearest, ok
}

// typos is the edit distance between two names, ignoring case.
func typos(given, known string) int {
	a, b := strings.ToLower(text.Line(given, maxKey)), strings.ToLower(known)
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
