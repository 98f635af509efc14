package engine

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
)

// ytsaurusReader is a hub with one RemoteYtsaurus.
type ytsaurusReader struct {
	memoryReader
	home *v1alpha1.RemoteYtsaurus
}

func (r *ytsaurusReader) Source(context.Context, string) revision.Source {
	return &revision.Objects{RemoteYtsaurus: map[string]*v1alpha1.RemoteYtsaurus{"home": r.home}}
}

// renderNodes renders exec nodes for eu-1 on a hub with that image. sent is what the cluster has, or nil.
func renderNodes(t *testing.T, hubImage, proxy, spec string, sent *v1alpha1.Bundle) v1alpha1.Rendered {
	t.Helper()
	reader := &ytsaurusReader{home: kindtest.Parse[*v1alpha1.RemoteYtsaurus](t, `spec: {cellTag: 1, hostAddresses: [m], httpProxy: {url: "http://yt", tokenSecretName: t, `+proxy+`}}`)}
	request := Request{
		Workload: kindtest.Parse[*v1alpha1.RemoteExecNodes](t, `{metadata: {namespace: team, name: w}, spec: {remoteClusterSpec: {name: home}, privileged: false,
  volumes: [{name: d}], volumeMounts: [{name: d, mountPath: /yt}], locations: [{locationType: ChunkCache, path: /yt/c}, {locationType: Slots, path: /yt/s}], `+spec+`}}`),
		Fleet: NewFleet(map[string]*v1alpha1.RemoteCluster{"eu-1": {ObjectMeta: metav1.ObjectMeta{Name: "eu-1"}}}),
	}
	request.Kind, _ = kinds.Named("RemoteExecNodes")
	if sent != nil {
		request.Bundles = map[string]*v1alpha1.Bundle{"eu-1": sent}
	}
	e := New()
	e.SidecarImage = hubImage
	snapshot, err := e.Gather(t.Context(), reader, request)
	if err != nil {
		t.Fatal(err)
	}
	rendered, err := snapshot.Render("eu-1", snapshot.Current.ID)
	if err != nil {
		t.Fatal(err)
	}
	return rendered
}

func nodesSpec(rendered v1alpha1.Rendered) v1alpha1.BundleSpec {
	return v1alpha1.BundleSpec{Workload: v1alpha1.WorkloadReference{Kind: "RemoteExecNodes"}, Rendered: rendered}
}

func sidecarImage(rendered v1alpha1.Rendered) string {
	return protocol.SidecarOf(new(nodesSpec(rendered))).Image
}

func TestARebuiltHubKeepsTheImageThatTheSidecarsRun(t *testing.T) {
	applied := &v1alpha1.AppliedBundle{}
	applied.Spec.BundleSpec = nodesSpec(renderNodes(t, "hub:1", "", "coreImage: a", nil))
	b := &v1alpha1.Bundle{Spec: nodesSpec(renderNodes(t, "hub:2", "", "coreImage: a", nil))}
	b.Status.Held = protocol.DescribeApplied(applied)
	if next := renderNodes(t, "hub:2", "", "coreImage: a", b); !sameObjects(next.Objects, applied.Spec.Objects) {
		t.Errorf("the objects change, and the image is %q", sidecarImage(next))
	}
	if next := renderNodes(t, "hub:2", "", "coreImage: b", b); sidecarImage(next) != "hub:2" {
		t.Errorf("a changed pod gets the image %q", sidecarImage(next))
	}
}

func TestARollbackReturnsToTheImageThatWasProven(t *testing.T) {
	b := &v1alpha1.Bundle{Spec: nodesSpec(renderNodes(t, "hub:1", "", "coreImage: a", nil))}
	b.Status = protocol.Acknowledge(b, v1alpha1.BundleStatus{Revision: b.Spec.Revision, Ready: true, UpdatedReplicas: 1})
	b.Spec = nodesSpec(renderNodes(t, "hub:2", "", "coreImage: bad", b))
	b.Status = protocol.Acknowledge(b, v1alpha1.BundleStatus{Revision: b.Spec.Revision})
	if got := sidecarImage(renderNodes(t, "hub:2", "", "coreImage: a", b)); got != "hub:1" {
		t.Errorf("the image is %q", got)
	}
}

func TestTheHubsImageIsInNoHash(t *testing.T) {
	a, b := renderNodes(t, "hub:1", "", "coreImage: a", nil), renderNodes(t, "", "", "coreImage: a", nil)
	if a.Revision != b.Revision || a.ClusterInputs != b.ClusterInputs || a.Observe.TemplateHash != b.Observe.TemplateHash {
		t.Errorf("the hashes differ:\n%+v\n%+v", a.Observe, b.Observe)
	}
	if x, y := sidecarImage(a), sidecarImage(b); x != "hub:1" || y != revision.DefaultSidecarImage {
		t.Errorf("the images are %q and %q", x, y)
	}
	if privileges, err := revision.Privileges(a); privileges != "" || err != nil {
		t.Errorf("the sidecar goes beyond baseline: %s, %v", privileges, err)
	}
}

func TestABundleKeepsItsSidecarsImageUntilItsPodChanges(t *testing.T) {
	sent := renderNodes(t, "hub:1", "", "coreImage: a", nil)
	for name, c := range map[string]struct{ proxy, spec, want string }{
		"no edit":                     {"", "coreImage: a", "hub:1"},
		"an edit for another cluster": {"", "coreImage: a, overrides: [{clusterNames: [us-1], patch: {coreImage: b}}]", "hub:1"},
		"an edit of the pod":          {"", "coreImage: b", "hub:2"},
		"the user's image":            {"sidecarImage: mine", "coreImage: a", "mine"},
	} {
		next := renderNodes(t, "hub:2", c.proxy, c.spec, &v1alpha1.Bundle{Spec: nodesSpec(sent)})
		if got, same := sidecarImage(next), sameObjects(sent.Objects, next.Objects); got != c.want || same != (c.want == "hub:1") {
			t.Errorf("%s: the image is %q, and the objects are the same: %t", name, got, same)
		}
	}
}
