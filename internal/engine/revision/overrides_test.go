package revision_test

import (
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

const twoContainers = `podSpec: {containers: [{name: app, image: app:1, args: [serve]}, {name: proxy, image: proxy:1}]}`

func TestOverrideChangesOneContainerOnMatchingClusters(t *testing.T) {
	h := newHub(t)
	before := h.build(workload(t, "PodSpecWorkload", twoContainers))
	after := h.build(workload(t, "PodSpecWorkload", twoContainers+
		`, overrides: [{`+inUS+`, patch: {podSpec: {containers: [{name: app, image: us/app:1}]}}}]`))

	kindtest.Equal(t, pod(t, after, us).Containers, `[{name: app, image: us/app:1, args: [serve]}, {name: proxy, image: proxy:1}]`)
	if before.ID == after.ID || !restarts(t, before, after, us) || restarts(t, before, after, eu) {
		t.Error("want a new revision that restarts pods only in the US")
	}
}

func TestOverridesMerge(t *testing.T) {
	for name, c := range map[string]struct{ overrides, want string }{
		"the last match wins": {
			`{patch: {podSpec: {containers: [{name: proxy, image: a}]}}}, {clusterNames: [us-1], patch: {podSpec: {containers: [{name: proxy, image: b}]}}},
			 {clusterNames: [eu-1], patch: {podSpec: {containers: [{name: proxy, image: c}]}}}`,
			`[{name: app, image: app:1, args: [serve]}, {name: proxy, image: b}]`,
		},
		"null and delete remove": {
			`{patch: {podSpec: {containers: [{name: app, args: null}, {name: proxy, $patch: delete}]}}}`,
			`[{name: app, image: app:1}]`,
		},
		"a new item goes first, and a later override builds on it": {
			`{patch: {podSpec: {containers: [{name: log, image: log:1}]}}}, {patch: {podSpec: {containers: [{name: log, args: [-v]}]}}}`,
			`[{name: log, image: log:1, args: [-v]}, {name: app, image: app:1, args: [serve]}, {name: proxy, image: proxy:1}]`,
		},
		"naming the items orders them": {
			`{patch: {podSpec: {containers: [{name: app}, {name: proxy}, {name: log, image: log:1}]}}}`,
			`[{name: app, image: app:1, args: [serve]}, {name: proxy, image: proxy:1}, {name: log, image: log:1}]`,
		},
		"a list is replaced on request": {
			`{patch: {podSpec: {containers: [{name: only, image: o}, {$patch: replace}]}}}`,
			`[{name: only, image: o}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			rev := newHub(t).build(workload(t, "PodSpecWorkload", twoContainers+`, overrides: [`+c.overrides+`]`))
			kindtest.Equal(t, pod(t, rev, us).Containers, c.want)
		})
	}
}

// A client-side kubectl apply can lose a null, so each removal needs another way to be said.
func TestRemovalWithoutNull(t *testing.T) {
	rev := newHub(t).build(workload(t, "Runner", `image: r, args: [a], serviceAccountName: ci, nodeSelector: {a: b, c: d},
		resources: {limits: {cpu: 1}}, env: [{name: A, value: a}, {name: B, value: b}],
		overrides: [{patch: {args: [], serviceAccountName: "", nodeSelector: {$patch: replace, c: d}, resources: {$patch: delete},
			env: [{name: A, $patch: delete}, {name: B, value: "", valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}}]`))
	spec := pod(t, rev, eu)
	if c := spec.Containers[0]; len(c.Args)+len(c.Resources.Limits) > 0 || spec.ServiceAccountName != "" {
		t.Errorf("got %v", spec)
	}
	kindtest.Equal(t, spec.NodeSelector, `c: d`)
	kindtest.Equal(t, spec.Containers[0].Env, `[{name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]`)
}

func TestBadOverrideIsRefusedBeforeAnyClusterMatches(t *testing.T) {
	bases := map[string]string{"Runner": `image: r, env: [{name: A}]`, "WorkerPool": `ateomImage: a`, "PodSpecWorkload": twoContainers}
	for _, c := range []struct{ kind, patch, want string }{
		{"Runner", `{imgae: x}`, "spec.overrides[1].patch.imgae: Forbidden: unknown field"},
		{"Runner", `{imgae: null}`, "spec.overrides[1].patch.imgae"},
		{"Runner", `{Image: x}`, "spec.overrides[1].patch.Image"},
		{"Runner", `{replicas: 3}`, "spec.overrides[1].patch.replicas: Forbidden: applies to the whole fleet"},
		{"Runner", `{placement: {}}`, "spec.overrides[1].patch.placement"},
		{"Runner", `{port: http}`, "spec.overrides[1].patch.port"},
		{"Runner", `{resources: {limits: {cpu: "1e1.5"}}}`, "spec.overrides[1].patch.resources.limits.cpu"},
		{"Runner", `{env: [null]}`, "spec.overrides[1].patch.env[0]"},
		{"Runner", `{env: [{value: x}]}`, "spec.overrides[1].patch: "},
		{"Runner", `{$patch: shuffle}`, "spec.overrides[1].patch: "},
		{"Runner", `{$setElementOrder/env: [{name: {}}], env: [{name: A}]}`, "spec.overrides[1].patch: "},
		{"Runner", `{$retainKeys: [{}]}`, "spec.overrides[1].patch: "},
		{"Runner", `{port: 70000}`, "after spec.overrides[1]: spec.port: Invalid value: 70000: should be less"},
		{"Runner", `{image: null}`, "after spec.overrides[1]: spec.image: Required value"},
		{"Runner", `{resources: {claims: [{name: c}]}}`, "after spec.overrides[1]: spec.resources.claims"},
		{"WorkerPool", `{sandboxClass: none}`, `after spec.overrides[1]: spec.sandboxClass: Unsupported value: "none": supported values`},
		{"WorkerPool", `{runDir: ../x}`, "after spec.overrides[1]: spec.runDir"},
		{"PodSpecWorkload", `{podSpec: {containers: [{name: app, imgae: x}]}}`, "spec.overrides[1].patch.podSpec.containers[0].imgae"},
		{"PodSpecWorkload", `{podSpec: {containers: [{name: ap, args: [x]}]}}`, "spec.podSpec.containers: Required value: every container needs an image, and ap has none"},
	} {
		t.Run(c.patch, func(t *testing.T) {
			_, err := newHub(t).try(workload(t, c.kind, bases[c.kind]+`, overrides: [{patch: {}}, {clusterNames: [nowhere], patch: `+c.patch+`}]`))
			wantError[*revision.InvalidError](t, err, c.want)
		})
	}
}

func TestOverrideWithoutTheOneItBuildsOnFailsForThatCluster(t *testing.T) {
	rev := newHub(t).build(workload(t, "PodSpecWorkload", twoContainers+`, overrides: [
		{`+inUS+`, patch: {podSpec: {containers: [{name: log, image: log:1}]}}},
		{patch: {podSpec: {containers: [{name: log, args: [-v]}]}}}]`))
	rendered(t, rev, us)
	_, err := rev.Render(eu)
	wantError[*revision.InvalidError](t, err, "after spec.overrides[1]: spec.podSpec.containers: Required value: every container needs an image, and log has none")
}

func TestClusterInputsHoldOnlyWhatRenderingTakes(t *testing.T) {
	relabelled, native := eu, eu
	relabelled.Labels = map[string]string{"region": "eu", "owner": "ops"}
	native.Cluster.NativeWorkerPools = true
	overridden := `image: r, overrides: [{` + inUS + `, patch: {image: u}}]`

	for _, c := range []struct {
		name, kind, spec string
		other            revision.Target
		differs          bool
	}{
		{"another cluster", "Runner", `image: r`, us, false},
		{"another kind's input", "Runner", `image: r`, native, false},
		{"an unrelated label", "Runner", overridden, relabelled, false},
		{"a matching override", "Runner", overridden, us, true},
		{"the form", "WorkerPool", `ateomImage: a`, native, true},
	} {
		rev := newHub(t).build(workload(t, c.kind, c.spec))
		if differs := rev.ClusterInputs(eu) != rev.ClusterInputs(c.other); differs != c.differs {
			t.Errorf("%s: differs is %t", c.name, differs)
		}
		if rendered(t, rev, c.other).ClusterInputs != rev.ClusterInputs(c.other) {
			t.Errorf("%s: Render and ClusterInputs disagree", c.name)
		}
	}
}

func TestSpecIsLimited(t *testing.T) {
	half := strings.Repeat("x", 256<<10)
	_, err := newHub(t).try(workload(t, "Runner", `image: r, args: [`+half+`], overrides: [{patch: {args: [`+half+`]}}]`))
	wantError[*revision.InvalidError](t, err, "spec takes 513 KiB, and the limit is 512 KiB")
}

func TestTheSpecLimitCountsNoEscapes(t *testing.T) {
	rendered(t, newHub(t).build(workload(t, "Runner", `image: r, args: ["`+strings.Repeat("<", 200<<10)+`"]`)), eu)
}
