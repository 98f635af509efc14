package namespacelabels

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

const enforce = "pod-security.kubernetes.io/enforce="

func TestForNew(t *testing.T) {
	const allow = "flotilla.dev/allow=true"
	for name, c := range map[string]struct {
		list          string
		needsBaseline bool
		want          string
	}{
		"none":                          {"", false, allow},
		"spaces, lines and empty value": {" a=b, istio.io/rev=\nz=1\n", false, "a=b," + allow + ",istio.io/rev=,z=1"},
		"baseline is added":             {"a=b", true, "a=b," + allow + "," + enforce + "baseline"},
		"restricted stays":              {enforce + "restricted", true, allow + "," + enforce + "restricted"},
		"privileged is raised":          {enforce + "privileged", true, allow + "," + enforce + "baseline"},
		"privileged stays otherwise":    {enforce + "privileged", false, allow + "," + enforce + "privileged"},
	} {
		if got, err := ForNew(c.list, c.needsBaseline); err != nil || labels.Set(got).String() != c.want {
			t.Errorf("%s: got %v and %v, want %s", name, got, err, c.want)
		}
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for list, want := range map[string]string{
		"mesh":                          `"mesh" isn't of the form key=value`,
		"a=1,a=2":                       "a is given twice",
		"a b=c":                         `the key "a b"`,
		"a=b c":                         `the value "b c" of a`,
		"flotilla.dev/allow=false":      "reserved",
		"kubernetes.io/metadata.name=x": "reserved",
		enforce + "strict":              "privileged, baseline, restricted",
		"pod-security.kubernetes.io/enforce-version=1.30": "v1.x",
	} {
		if _, err := Parse(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", list, err, want)
		}
	}
}
