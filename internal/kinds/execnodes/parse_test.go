package execnodes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

func TestCostlyContainersAreRefused(t *testing.T) {
	const aliases, quantity = "its aliases expand to more than 16 KiB", "a quantity is out of range"
	const huge = `{cpu: "1e-999999999"}`
	nested := "x0: &x0 []"
	for i := range 64 {
		nested += fmt.Sprintf(", x%d: &x%[1]d [*x%d, *x%[2]d]", i+1, i)
	}
	for name, c := range map[string]struct{ rest, want string }{
		"a long text repeated":  {`args: [&a ` + strings.Repeat("x", 32<<10) + strings.Repeat(", *a", 8000) + `]`, aliases},
		"one byte too many":     {`args: [&a ` + strings.Repeat("x", 16<<10) + `, *a]`, aliases},
		"aliases of aliases":    {nested, aliases},
		"a merge key":           {`env: [&a {value: ` + strings.Repeat("x", 9<<10) + `}, {<<: *a}, {<<: *a}]`, aliases},
		"a cycle":               {`args: &a [*a]`, aliases},
		"after a NaN":           {`workingDir: .nan, resources: {limits: ` + huge + `}`, quantity},
		"after an infinity":     {`args: [.inf], resources: {requests: ` + huge + `}`, quantity},
		"after a wrong type":    {`env: 1, resources: {limits: ` + huge + `}`, quantity},
		"in another case":       {`resources: {}, RESOURCES: {Limits: ` + huge + `}`, quantity},
		"a divisor, by aliases": {`args: [&q "1e-999999999", .nan], env: [{valueFrom: {resourceFieldRef: {divisor: *q}}}]`, quantity},
	} {
		sidecar, first := specWith(t), specWith(t)
		sidecar.Sidecars = []string{`{name: x, image: x, ` + c.rest + `}`}
		first.InitContainers = sidecar.Sidecars
		for _, f := range []fields{sidecar, first} {
			if _, err := execnodes.Render(f, onCluster()); err == nil || !strings.HasSuffix(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %s", name, err, c.want)
			}
		}
	}
}

func TestSmallAliasesAreExpanded(t *testing.T) {
	f := specWith(t)
	// Only what an alias repeats counts towards the limit.
	f.Sidecars = []string{`{name: x, image: x, args: ["*` + strings.Repeat("x", 60<<10) + `"], resources: {limits: &r {cpu: 1}, requests: *r}}`}
	kindtest.Equal(t, renderIn(t, onCluster(), f).container("x").Resources, `{limits: {cpu: 1}, requests: {cpu: 1}}`)
}
