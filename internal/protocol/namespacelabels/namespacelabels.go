// Package namespacelabels defines the labels that a spoke's owner gives to the namespaces that Flotilla creates there.
// They are stored on the spoke, so an agent and a hub in push mode read them alike.
package namespacelabels

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	psa "k8s.io/pod-security-admission/api"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

const (
	// ConfigMap is the name of the optional ConfigMap in the agent's namespace.
	ConfigMap = "flotilla-namespace-labels"
	// Key holds the labels as "key=value,...". A label can't be an entry of its own, since a ConfigMap's keys have no slash.
	Key = "labels"
)

// Parse reads "key=value,...", and refuses a label that a namespace couldn't be created with.
func Parse(list string) (map[string]string, error) {
	labels := map[string]string{}
	for pair := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if pair = strings.TrimSpace(pair); pair == "" {
			continue
		}
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, fmt.Errorf("%q isn't of the form key=value", pair)
		}
		if _, repeated := labels[key]; repeated {
			return nil, fmt.Errorf("the label %s is given twice", key)
		}
		if err := validate(key, value); err != nil {
			return nil, err
		}
		labels[key] = value
	}
	if _, errs := psa.PolicyToEvaluate(labels, psa.Policy{}); len(errs) > 0 {
		return nil, errs[0]
	}
	return labels, nil
}

func validate(key, value string) error {
	if faults := validation.IsQualifiedName(key); len(faults) > 0 {
		return fmt.Errorf("the key %q: %s", key, faults[0])
	}
	if faults := validation.IsValidLabelValue(value); len(faults) > 0 {
		return fmt.Errorf("the value %q of %s: %s", value, key, faults[0])
	}
	if key == corev1.LabelMetadataName || strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") {
		return fmt.Errorf("the label %s is reserved, like %s and every %s/*", key, corev1.LabelMetadataName, v1alpha1.GroupVersion.Group)
	}
	return nil
}

// ForNew returns all the labels of a new namespace, given the owner's list. With needsBaseline the namespace enforces
// Pod Security baseline, unless the owner asks for restricted.
func ForNew(list string, needsBaseline bool) (map[string]string, error) {
	labels, err := Parse(list)
	if err != nil {
		return nil, err
	}
	labels[v1alpha1.LabelAllow] = "true"
	if needsBaseline && labels[psa.EnforceLevelLabel] != string(psa.LevelRestricted) {
		labels[psa.EnforceLevelLabel] = string(psa.LevelBaseline)
	}
	return labels, nil
}
