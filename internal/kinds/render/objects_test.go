package render

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestServiceNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("a", 61)
	owners := map[string]string{}
	for workload, kept := range map[string]bool{
		"a-b": true, long + "-b": true, "svc-1": true,
		"a.b": false, long + ".b": false, long + ".c": false, "1": false, "1" + long: false,
	} {
		name := serviceName(workload)
		if errs := validation.IsDNS1035Label(name); len(errs) > 0 || (name == workload) != kept || owners[name] != "" {
			t.Errorf("%s gets %s (errs %v, also of %q)", workload, name, errs, owners[name])
		}
		owners[name] = workload
	}
}
