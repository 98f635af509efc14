package revision

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// fill sets every block of v, and gives each reference its own path as its name.
func fill(v reflect.Value, path string, names sets.Set[string]) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), path, names)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), path, names)
	case reflect.Struct:
		for f, inner := range v.Fields() {
			if f.IsExported() && f.Name != "EphemeralContainers" {
				fill(inner, path+"."+f.Name, names)
			}
		}
	case reflect.String:
		if strings.HasSuffix(path, "Name") && (strings.Contains(path, "Secret") || strings.Contains(path, "ConfigMap")) {
			v.SetString(path)
			names.Insert(path)
		}
	default:
	}
}

// A release of Kubernetes that adds a place for a reference fails this test.
func TestEveryReferenceOfAPodIsVisited(t *testing.T) {
	var pod corev1.PodSpec
	want, got := sets.New[string](), sets.New[string]()
	fill(reflect.ValueOf(&pod).Elem(), "pod", want)
	visitor(func(u use, name *string) {
		got.Insert(*name)
		if strings.Contains(*name, "ConfigMap") != (u == asConfigMap) || strings.Contains(*name, "ImagePull") != (u == asPullSecret) {
			t.Errorf("%s is taken for use %d", *name, u)
		}
	}).pod(&pod, nil)
	if !got.Equal(want) || len(want) < 22 {
		t.Errorf("of %d places, these are missed or extra: %v", len(want), sets.List(want.SymmetricDifference(got)))
	}
}
