package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// revisions lists the ControllerRevisions in the test's namespace at the hub.
func (e *testEnv) revisions(opts ...client.ListOption) []appsv1.ControllerRevision {
	e.Helper()
	var list appsv1.ControllerRevisionList
	e.Must(e.hub.List(e.ctx, &list, append(opts, client.InNamespace(e.ns))...))
	return list.Items
}

// storeAsRelease1 stores a workload's revisions again, with their keys unsorted. The hub must be stopped.
func (w workload) storeAsRelease1() {
	e := w.env
	e.Helper()
	for _, r := range e.revisions(client.MatchingLabels(names.PodLabels(w.ref()))) {
		content, err := revision.Unmarshal(r.Data.Raw)
		e.Must(err, e.hub.Delete(e.ctx, r.DeepCopy()))
		r.UID, r.ResourceVersion = "", ""
		r.Data.Raw, err = content.Marshal()
		e.Must(err, e.hub.Create(e.ctx, &r))
		err = e.hub.Patch(e.ctx, &r, client.RawPatch(types.StrategicMergePatchType, []byte(`{}`)))
		e.Must(check.Contains(fmt.Sprint(err), "immutable"))
	}
}

func TestDeletingWithCascadeOrphanKeepsThePods(t *testing.T) {
	e := newExclusiveEnv(t, sharedQueue)
	create := func(name string) workload { return e.create("Runner", name, `image: v1, args: ["<a & b>"], `+onEU1) }
	seen, unseen, release1 := create("seen"), create("unseen"), create("release-1")
	background, foreground := create("background"), create("foreground")
	e.apply(`{kind: ResourceBundleState, metadata: {name: state}, spec: {selector: {matchLabels: {a: b}}}}`)
	for _, w := range []workload{seen, unseen, release1, background, foreground} {
		w.awaitReady(shares{eu1: 1})
	}
	samePods := e.expectSamePods(seen, unseen, release1)
	e.kubectl("delete", "runner/seen", "resourcebundlestate/state", "--cascade=orphan", "--timeout=90s")

	// The garbage collector does all that it can before the hub sees these deletions.
	e.stop(e.fleet.Hub.Controller)
	release1.storeAsRelease1()
	e.kubectl("delete", "runner", "unseen", "release-1", "--cascade=orphan", "--wait=false")
	e.kubectl("delete", "runner", "foreground", "--cascade=foreground", "--wait=false")
	e.kubectl("delete", "runner", "background", "--wait=false")
	e.Eventually("the garbage collector has removed its finalizers", func() error {
		return check.Equal(slices.Concat(unseen.get().GetFinalizers(), foreground.get().GetFinalizers()), []string{v1alpha1.Finalizer, v1alpha1.Finalizer})
	})
	e.Must(e.fleet.Hub.Controller.Start(e.ctx))

	for _, w := range []workload{unseen, release1, background, foreground} {
		e.Eventually(w.name+" is gone", func() error { return e.absent(e.hub, w.name, w.object()) })
	}
	e.awaitOrphans(eu1, "release-1", "seen", "unseen")
	samePods()
	e.Must(check.Equal(len(podsOf(background, foreground)), 0))
	e.Eventually("no revision is left", func() error { return check.Equal(len(e.revisions()), 0) })

	// Take the orphans over, so that the test's clean-up removes them.
	for _, w := range []workload{create("seen"), create("unseen"), create("release-1")} {
		w.awaitTakeover(shares{eu1: 1})
	}
	samePods()
}

func TestTheLargestConfigMapReachesTheSpoke(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	// Each repeat takes 4 bytes, and 19 in JSON.
	applyMarkup := func(storedKiB int) string {
		page := strings.Repeat("<a>&", storedKiB<<10/19)
		e.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: site, %s}, data: {page: %q}}`, propagateLabel, page))
		return page
	}
	page := applyMarkup(1277)
	w := e.create("Runner", "w", "image: v1, envFrom: [{configMapRef: {name: site}}], "+onEU1)
	w.awaitReady(shares{eu1: 1})
	var copied metav1.PartialObjectMetadata
	e.Must(json.Unmarshal(w.bundle(eu1).Spec.Objects[0].Raw, &copied))
	e.Must(check.Equal(get[corev1.ConfigMap](e, e.spoke(eu1), copied.Name).Data["page"] == page, true))

	applyMarkup(1290)
	w.awaitCondition(v1alpha1.ConditionStalled, metav1.ConditionTrue, v1alpha1.ReasonInvalidSpec, "takes 272 KiB, but 1291 KiB as Kubernetes stores it")
}

func TestTheAgentRestoresTheLabelOfItsCopyOfASecret(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.applySecret("key", propagateLabel, "value")
	w := e.create("Runner", "w", "image: v1, envFrom: [{secretRef: {name: key}}], "+onEU1)
	w.awaitReady(shares{eu1: 1})
	b := w.bundle(eu1)
	copied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: names.AgentNamespace, Name: b.Spec.Secrets[0]}}
	e.patch(e.spoke(eu1), copied, "{metadata: {labels: null}}")
	e.Eventually("the label is back", func() error {
		return errors.Join(e.spoke(eu1).Get(e.ctx, client.ObjectKeyFromObject(copied), copied), check.Equal(copied.Labels[v1alpha1.LabelBundle], b.Name))
	})
}
