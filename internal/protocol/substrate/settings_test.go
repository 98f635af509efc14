package substrate

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func parse[T any](t *testing.T, flow string) *T {
	t.Helper()
	v := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+flow+"}"), v); err != nil {
		t.Fatal(err)
	}
	return v
}

func pool(t *testing.T, spec string) Pool {
	t.Helper()
	return PoolOf(parse[v1alpha1.WorkerPoolFields](t, "workerImage: w, "+spec))
}

const term = `{matchExpressions: [{key: a, operator: Exists}]}`

func TestEveryRemovalIsALeftoverUntilTheDeploymentFollows(t *testing.T) {
	for field, template := range map[string]string{
		"labels[a]":               `labels: {a: b}`,
		"annotations[a]":          `annotations: {a: b}`,
		"nodeSelector[a]":         `nodeSelector: {a: b}`,
		"tolerations":             `tolerations: [{key: a, operator: Exists}]`,
		"priorityClassName":       `priorityClassName: high`,
		"serviceAccountName":      `serviceAccountName: worker`,
		"resources.requests[cpu]": `resources: {requests: {cpu: 1}}`,
		"resources.limits[cpu]":   `resources: {limits: {cpu: 1}}`,
		"nodeAffinity":            `nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [` + term + `]}}`,
		"nodeAffinity, preferred": `nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: ` + term + `}]}`,
	} {
		field = "template." + strings.TrimSuffix(field, ", preferred")
		before, after := pool(t, "template: {"+template+"}"), pool(t, "")
		stale, fresh := before.PodTemplate(), after.PodTemplate()
		removed := after.Removed(before, "")
		for what, c := range map[string]struct{ got, want string }{
			"an addition is missing":             {before.Missing(&fresh), field},
			"an addition has arrived":            {before.Missing(&stale), ""},
			"a removal is left over":             {after.Leftover(&stale, removed), field},
			"a later edit doesn't hide that":     {after.Leftover(&stale, after.Removed(pool(t, "template: {labels: {z: z}}"), removed)), field},
			"a removal has arrived":              {after.Leftover(&fresh, removed), ""},
			"a webhook's addition is no removal": {after.Leftover(&stale, ""), ""},
			"an undo forgets the removal":        {before.Removed(after, removed), ""},
			"the same pool changes nothing":      {after.Removed(after, removed), removed},
		} {
			if c.got != c.want {
				t.Errorf("%s: %s: got %q, want %q", field, what, c.got, c.want)
			}
		}
	}
}

func TestTheClassIsJudgedInEachGenerationsPod(t *testing.T) {
	const (
		tolerates = `tolerations: [{key: ate.dev/sandboxClass, operator: Equal, value: %s, effect: NoSchedule}], `
		plain     = `containers: [{name: ateom, image: w}]`
	)
	for name, c := range map[string]struct{ class, pod string }{
		"first gvisor":  {"gvisor", plain},
		"first microvm": {"microvm", fmt.Sprintf(tolerates, "microvm") + plain + `, nodeSelector: {ate.dev/sandboxClass: microvm}, volumes: [{name: k, hostPath: {path: /dev/kvm}}]`},
		"later gvisor":  {"gvisor", fmt.Sprintf(tolerates, "gvisor") + `serviceAccountName: default, containers: [{name: proxy, image: p}, {name: worker, image: w}]`},
		"later microvm": {"microvm", fmt.Sprintf(tolerates, "microvm") + `containers: [{name: worker, image: w, resources: {limits: {ate.dev/kvm: 1}}}]`},
	} {
		template := &corev1.PodTemplateSpec{Spec: *parse[corev1.PodSpec](t, c.pod)}
		// It once asked for all that a controller may also set by itself.
		before := pool(t, "template: {serviceAccountName: default, "+fmt.Sprintf(tolerates, c.class)+"}")
		for _, class := range []string{"gvisor", "microvm"} {
			p := pool(t, "sandboxClass: "+class)
			if differs := p.Missing(template) + p.Leftover(template, p.Removed(before, "")); (differs == "") != (class == c.class) {
				t.Errorf("a pool of class %s differs from the pod of %s in %q", class, name, differs)
			}
		}
	}
}

func TestQuantitiesAreComparedAsAnAPIServerStoresThem(t *testing.T) {
	for _, c := range []struct {
		written, stored string
		same            bool
	}{
		{"100u", "1m", true}, {"0.1Gi", "107374182400m", true}, {"0.0001Gi", "107374183m", true}, {"1Gi", "1073741824", true},
		{"1e3", "1k", true}, {"1000m", "1", true}, {"100u", "2m", false}, {"1Gi", "1G", false},
	} {
		with := func(amount string) Pool { return pool(t, `template: {resources: {requests: {memory: "`+amount+`"}}}`) }
		if missing := with(c.written).Missing(new(with(c.stored).PodTemplate())); (missing == "") != c.same {
			t.Errorf("%s against %s: %q is missing", c.written, c.stored, missing)
		}
	}
}

func TestRemovedKeepsOnlyTheLatest(t *testing.T) {
	var removed string
	var before Pool
	for i := range 2 * maxRemoved {
		before = pool(t, fmt.Sprintf("template: {priorityClassName: p%d}", i))
		removed = pool(t, "").Removed(before, removed)
	}
	if n := len(strings.Fields(removed)); n != maxRemoved || pool(t, "").Leftover(new(before.PodTemplate()), removed) == "" {
		t.Errorf("%d are kept, or not the last", n)
	}
}
