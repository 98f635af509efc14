package wrap

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// nameFields name something other than a namespace. They are skipped, since a release often has the same name as
// its namespace.
var nameFields = regexp.MustCompile(`(^name|Name|^serviceAccount|^image|^description|^meta\.helm\.sh/.*)$`)

// mentionFinder lists the fields of one object whose text may refer to a namespace.
type mentionFinder struct {
	namespace string
	// inText finds the namespace in a longer text: in a DNS name, in NAMESPACE/NAME, in a ServiceAccount's user name,
	// or on a line that mentions a namespace.
	inText *regexp.Regexp
	found  []string
}

func newMentionFinder(namespace string) *mentionFinder {
	word := strings.ReplaceAll(`(?m)\w\.NS($|[^-\w])|(^|[\s="'])NS/\w|serviceaccounts?:NS($|[^-\w])|((?i:namespace)|\bns\b|(^|\s)-n\b)(.*[^-\w\n])?NS($|[^-\w])`,
		"NS", regexp.QuoteMeta(namespace))
	return &mentionFinder{namespace: namespace, inText: regexp.MustCompile(word)}
}

// warnOfMentions only warns, because it can't know what a program does with a text.
func (w *wrapper) warnOfMentions(d *manifest.Document, namespace string) {
	object := d.Object.Object
	if data, ok := object["data"].(map[string]any); ok && isSecret(d) {
		decoded := map[string]any{}
		for key := range data {
			plain, _ := base64.StdEncoding.DecodeString(stringAt(data, key))
			decoded[key] = string(plain)
		}
		object = map[string]any{"data": decoded, "stringData": object["stringData"]}
	}
	finder := newMentionFinder(namespace)
	finder.visit(object, "", "", false)
	if len(finder.found) > 0 {
		w.Warnings = append(w.Warnings, fmt.Sprintf("%s still mentions namespace %s, in %s.", keyOf(d), namespace, text.List(finder.found)))
	}
}

// visit looks at the value of the field key. inLabels is true below labels and selectors.
func (f *mentionFinder) visit(value any, path, key string, inLabels bool) {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range slices.Sorted(maps.Keys(value)) {
			f.visit(value[child], strings.TrimPrefix(path+"."+child, "."), child, inLabels || key == "labels" || strings.HasSuffix(strings.ToLower(key), "selector"))
		}
	case []any:
		for i, item := range value {
			fields, _ := item.(map[string]any)
			f.visit(item, fmt.Sprintf("%s[%s]", path, cmp.Or(stringAt(fields, "name"), fmt.Sprint(i))), key, inLabels)
		}
	case string:
		namesOther := (inLabels || nameFields.MatchString(key)) && !strings.Contains(strings.ToLower(path), "namespace") && key != corev1.LabelMetadataName
		whole := slices.Contains(strings.Split(value, ","), f.namespace)
		if !namesOther && (whole || f.inText.MatchString(value)) {
			f.found = append(f.found, path)
		}
	}
}
