package execnodes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

func placed(namespace, name, cluster string) render.Context {
	ctx := onCluster()
	ctx.Workload.Namespace, ctx.Workload.Name, ctx.Cluster.Name = namespace, name, cluster
	return ctx
}

func (r result) address(ordinal int) string {
	return fmt.Sprintf("%s-%d.%s", r.statefulSet().Name, ordinal, r.Variant.DNSSuffix)
}

func (r result) objectNames() []string {
	var names []string
	for _, o := range r.Objects {
		names = append(names, o.GetObjectKind().GroupVersionKind().Kind+"/"+o.GetName())
	}
	return names
}

// A release that changed these names would replace every node and orphan its claims.
func TestNamesNeverChange(t *testing.T) {
	want := []string{"Service/eu-1-nodes-nyfvfm", "Service/yt-exec-node-monitoring-nodes", "StatefulSet/nodes-rfndjy"}
	if got := renderWith(t, withCRI).objectNames()[2:]; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for _, c := range []struct{ namespace, name, spec, want string }{
		{"team", "nodes", `volumeClaimTemplates: [{metadata: {name: data}, spec: ` + claimSpec + `}]`, "nodes-z3hefh-0.eu-1-nodes-nyfvfm.team"},
		{"yt", "a", `{useShortNames: false, name: gpu}`, "end-gpu-a-qiwn5h-0.exec-nodes-gp-ypminv.yt"},
		{"default", "remote-exec-nodes", `name: remote`, "remote-ex-i514kz-0.eu-1-rem-c5mi39.default"},
		{"team", "1.x", ``, "end-1-x-xdpr32-0.eu-1-1-x-x8b3rj.team"},
		{strings.Repeat("n", 29), "nodes", ``, "ys0-0.nyfvfm." + strings.Repeat("n", 29)},
	} {
		if got := renderIn(t, placed(c.namespace, c.name, "eu-1"), specWith(t, c.spec)).address(0); got != c.want+".svc.cluster.local" {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestConfigMapsAreNamedByTheirContent(t *testing.T) {
	before := renderWith(t, withCRI)
	for change, want := range map[string][2]bool{
		`rack: r1`: {true, false}, `jobEnvironment: {cri: {sandboxImage: pause}}`: {false, true}, `podLabels: {a: b}`: {false, false},
	} {
		after := renderWith(t, withCRI, change)
		for i, c := range []struct{ file, stem string }{
			{nodeFile, "yt-exec-node-config-nodes-"}, {"containerd.toml", "yt-exec-node-jobs-config-nodes-"},
		} {
			old, name := before.configMap(c.file).Name, after.configMap(c.file).Name
			mounted := slices.ContainsFunc(after.pod().Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil && v.ConfigMap.Name == name })
			if (old != name) != want[i] || !strings.HasPrefix(name, c.stem) || !mounted {
				t.Errorf("%s: from %s to %s, mounted %t", change, old, name, mounted)
			}
		}
	}
}

func TestWorkloadsShareANamespaceAndNoAddress(t *testing.T) {
	long := strings.Repeat("x", 40)
	// Joined with dashes, or cut short, many of these would look alike.
	workloads := []string{"a", "a-b", "a.b", "a-0", "a-jobs", "b", "1", "end-1", long + "-1", long + "-2"}
	clusters := []string{"c", "c-a", "b-c", "1", "end-1", long + "-1", long + "-2"}
	f := specWith(t, withCRI)
	for _, namespace := range []string{"yt", strings.Repeat("n", 29)} {
		inFleet := sets.New[string]()
		claim := func(taken sets.Set[string], names ...string) {
			t.Helper()
			if taken.HasAny(names...) {
				t.Errorf("two of a kind among %q", names)
			}
			taken.Insert(names...)
		}
		for _, cluster := range clusters {
			inCluster := sets.New[string]()
			var earlier []result
			for _, workload := range workloads {
				r := renderIn(t, placed(namespace, workload, cluster), f)
				claim(inCluster, r.objectNames()...)
				claim(inFleet, r.Variant.DNSSuffix, r.address(0), r.address(1))
				for _, other := range earlier {
					if labels.SelectorFromSet(other.Selector).Matches(labels.Set(r.statefulSet().Spec.Template.Labels)) {
						t.Errorf("%v selects the pods of %s", other.Selector, workload)
					}
				}
				earlier = append(earlier, r)
			}
		}
	}
}

func TestNamesAreValidAndFitAHostName(t *testing.T) {
	base := specWith(t, withCRI)
	label := func(limit int) *rapid.Generator[string] {
		return rapid.Custom(func(t *rapid.T) string {
			inner := rapid.IntRange(0, limit-2).Draw(t, "length")
			return rapid.StringMatching(fmt.Sprintf(`[a1]([-a1]{%d}[a1])?`, inner)).Draw(t, "label")
		})
	}
	rapid.Check(t, func(rt *rapid.T) {
		ctx := placed(label(63).Draw(rt, "namespace"), label(63).Draw(rt, "name"), label(46).Draw(rt, "cluster"))
		if rapid.Bool().Draw(rt, "dotted") {
			ctx.Workload.Name = strings.Replace(ctx.Workload.Name, "a-a", "a.a", 1)
		}
		ctx.Cluster.Domain = rapid.SampledFrom([]string{"k", "cluster.local", "eu-1.k8s.example.com"}).Draw(rt, "domain")
		f := base
		f.Name, f.RemoteClusterSpec.Name = label(63).Draw(rt, "group"), label(63).Draw(rt, "YTsaurus")
		ctx.Inputs.Ytsaurus[f.RemoteClusterSpec.Name] = ctx.Inputs.Ytsaurus["home"]
		f.UseShortNames, f.SetHostnameAsFQDN = new(rapid.Bool().Draw(rt, "short")), new(rapid.Bool().Draw(rt, "FQDN"))

		out, err := execnodes.Render(f, ctx)
		operatorFits := len("end-0.exec-nodes."+ctx.Workload.Namespace+".svc."+ctx.Cluster.Domain) <= 64
		if *f.SetHostnameAsFQDN && !operatorFits {
			if err == nil || !strings.HasPrefix(err.Error(), "metadata.namespace") || !strings.Contains(err.Error(), "spec.setHostnameAsFqdn") {
				rt.Fatalf("got %v, want the namespace refused", err)
			}
			return
		} else if err != nil {
			rt.Fatal(err)
		}

		r := result{out, t}
		set := r.statefulSet()
		errs := slices.Concat(
			validation.IsDNS1035Label(r.service(true).Name), validation.IsDNS1035Label(r.service(false).Name),
			validation.IsDNS1123Label(set.Name+"-0123456789"), validation.IsDNS1123Subdomain(r.address(99_999)),
		)
		for _, o := range append([]metav1.Object{&set.Spec.Template}, set, r.service(false)) {
			if invalid := metavalidation.ValidateLabels(o.GetLabels(), nil); len(invalid) > 0 {
				errs = append(errs, invalid[0].Error())
			}
		}
		if len(errs) > 0 || (operatorFits && len(r.address(99_999)) > 64) || !strings.HasPrefix(r.Variant.DNSSuffix, set.Spec.ServiceName+".") {
			rt.Fatalf("%s: %q", r.address(99_999), errs)
		}
	})
}

func TestOnlyWhatAStatefulSetCannotChangeRenamesIt(t *testing.T) {
	before := renderWith(t).statefulSet().Name
	for change, renames := range map[string]bool{
		`name: gpu`: true, `useShortNames: false`: true,
		`volumeClaimTemplates: [{metadata: {name: data}, spec: ` + claimSpec + `}]`: true,
		`name: default`: false, `image: other`: false, `setHostnameAsFqdn: false`: false, `hostNetwork: true`: false, withCRI: false,
	} {
		if after := renderWith(t, change).statefulSet().Name; (after != before) != renames {
			t.Errorf("%s: from %s to %s", change, before, after)
		}
	}
}

func TestHostNetworkLiftsTheLimitAndHasNoSuffix(t *testing.T) {
	ctx, f := placed(strings.Repeat("n", 63), "nodes", "eu-1"), specWith(t, `hostNetwork: true`)
	if suffix := renderIn(t, ctx, f).Variant.DNSSuffix; suffix != "" {
		t.Errorf("got suffix %s", suffix)
	}
	ctx.Cluster.Domain = strings.Repeat("d.", 100) + "local"
	if _, err := execnodes.Render(f, ctx); err == nil || !strings.Contains(err.Error(), "the limit is 253") {
		t.Errorf("a name too long for DNS gave %v", err)
	}
}
