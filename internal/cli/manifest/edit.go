package manifest

import (
	"bytes"
	"reflect"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	plainyaml "sigs.k8s.io/yaml"
)

// serverFields are the metadata fields that only make sense in the cluster that an object was exported from.
var serverFields = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	"managedFields", "selfLink", "ownerReferences", "finalizers",
}

// Exported reports whether the object was read from a cluster. It is false after Clean.
func (d *Document) Exported() bool {
	return d.Object.GetUID() != "" || d.Object.GetResourceVersion() != ""
}

// Clean removes what "kubectl get -o yaml" adds to a manifest.
func (d *Document) Clean() {
	d.remove("status")
	for _, field := range serverFields {
		d.remove("metadata", field)
	}
	d.remove("metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	if annotations, _, err := unstructured.NestedMap(d.Object.Object, "metadata", "annotations"); err == nil && len(annotations) == 0 {
		d.remove("metadata", "annotations")
	}
}

func (d *Document) remove(path ...string) {
	unstructured.RemoveNestedField(d.Object.Object, path...)
	parent, last := d.node, len(path)-1
	for _, step := range path[:last] {
		if _, parent = entry(parent, step); parent == nil {
			return
		}
	}
	key, _ := entry(parent, path[last])
	if i := slices.Index(parent.Content, key); i >= 0 && parent.Kind == yaml.MappingNode {
		parent.Content = slices.Delete(parent.Content, i, i+2)
	}
}

// schemaHint matches the comment that tells an editor which schema to check against.
var schemaHint = regexp.MustCompile(`(?m)^# *yaml-language-server:.*\n*`)

// SetAPIVersion moves the object to another API, and drops the schemaHint for the old API.
func (d *Document) SetAPIVersion(version string) {
	d.Object.SetAPIVersion(version)
	key, value := entry(d.node, "apiVersion")
	if key == nil {
		return
	}
	if value.Kind == yaml.ScalarNode {
		value.Value = version
	}
	for _, comment := range []*string{&d.above, &d.node.HeadComment, &key.HeadComment} {
		*comment = schemaHint.ReplaceAllString(*comment, "")
	}
}

// YAML writes the object with the file's comments, key order and anchors, if the result reads back as the same object.
func (d *Document) YAML() ([]byte, error) {
	var b bytes.Buffer
	encoder := yaml.NewEncoder(&b)
	encoder.SetIndent(2)
	jsonStyle := d.node.Style == yaml.FlowStyle && len(d.node.Content) > 0 && d.node.Content[0].Style == yaml.DoubleQuotedStyle
	root := &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{printable(d.node, jsonStyle)}, HeadComment: d.above, FootComment: d.below}
	if encoder.Encode(root) == nil && encoder.Close() == nil {
		if again, fileErr := parse(bytes.NewReader(b.Bytes())); fileErr == nil && len(again) == 1 && reflect.DeepEqual(again[0].Object, d.Object) {
			return b.Bytes(), nil
		}
	}
	// An alias refers to another item of a List, or an edit changed a value that aliases share.
	return plainyaml.Marshal(d.Object.Object)
}

// printable copies a tree so that its merge keys aren't written as "!!merge <<". With restyle, the copy
// has YAML's usual block style, and only the quotes that it needs.
func printable(node *yaml.Node, restyle bool) *yaml.Node {
	copied := *node
	if copied.Tag == mergeTag {
		copied.Tag = ""
	}
	if usual := (yaml.Node{}); restyle && (node.Tag != "!!str" || usual.Encode(node.Value) == nil) {
		copied.Style = usual.Style
	}
	copied.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		copied.Content[i] = printable(child, restyle)
	}
	return &copied
}
