package apply

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAbsentFrom(t *testing.T) {
	container := parse[map[string]any](t, "name: c, image: v1, env: [{name: A}], ports: [{containerPort: 53}], resources: {limits: {memory: 1Gi}}")
	for foreign, want := range map[string][]string{
		`".": {}, "f:name": {}, "f:image": {}`:                              nil,
		`"f:env": {'k:{"name":"A"}': {".": {}, "f:name": {}}}`:              nil,
		`"f:command": {}, "f:livenessProbe": {"f:exec": {}}`:                {".command", ".livenessProbe"},
		`"f:resources": {"f:limits": {"f:cpu": {}, "f:memory": {}}}`:        {".resources.limits.cpu"},
		`"f:env": {'k:{"name":"B"}': {}, 'k:{"name":"C"}': {}}`:             {".env"},
		`"f:env": {'k:{"name":"A"}': {"f:value": {}}}`:                      {".env"},
		`"f:ports": {'k:{"containerPort":53,"protocol":"UDP"}': {".": {}}}`: {".ports"},
	} {
		got := parse[fieldTree](t, foreign).absentFrom(container)
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s: %s", foreign, cmp.Diff(want, got))
		}
	}
}
