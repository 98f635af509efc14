package e2e

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// awaitConverged waits until the spokes run just what the user wants, and the hub says so.
func (k *soak) awaitConverged() {
	k.Helper()
	for _, w := range k.workloads {
		if !w.exists {
			k.Eventually(w.name+" is gone", func() error {
				return errors.Join(k.absent(k.hub, w.name, w.object()), check.Equal(w.podUIDs(), nil))
			})
			continue
		}
		w.await("has converged", func(status *v1alpha1.FleetStatus) error {
			if err := hasCondition(status.Conditions, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonReady); err != nil {
				return err
			}
			var images []string
			for _, spoke := range k.fleet.SpokeNames() {
				for _, pod := range w.pods(spoke) {
					if images = append(images, pod.Spec.Containers[0].Image); !slices.Contains(w.clusters, spoke) || spoke == k.drained && !w.steady {
						return fmt.Errorf("a pod runs on %s", spoke)
					}
				}
			}
			return check.Equal(images, slices.Repeat([]string{w.image()}, int(w.replicas)))
		})
	}
}

// noLeftovers is nil if all that Flotilla keeps, on any cluster, serves a share of a workload that exists.
func (k *soak) noLeftovers() error {
	ours := client.MatchingLabels{v1alpha1.LabelNamespace: k.ns}
	known, wanted := map[string]bool{}, map[string]bool{}
	for _, w := range k.workloads {
		known[names.Bundle(w.ref())], wanted[names.Bundle(w.ref())] = true, w.exists
	}
	var leftovers []error
	addLeftover := func(where string, obj client.Object) {
		leftovers = append(leftovers, fmt.Errorf("%T %s is left on %s", obj, client.ObjectKeyFromObject(obj), where))
	}

	for _, spoke := range k.fleet.Spokes {
		var bundles v1alpha1.BundleList
		var copies v1alpha1.AppliedBundleList
		k.Must(k.hub.List(k.ctx, &bundles, ours, client.InNamespace(names.ClusterNamespace(spoke.Name))), spoke.Client.List(k.ctx, &copies, ours))
		desired := map[string]bool{}
		for i := range bundles.Items {
			if b := &bundles.Items[i]; b.Spec.Remove || !wanted[b.Name] {
				addLeftover(fleet.HubName, b)
			} else {
				desired[b.Name] = true
			}
		}
		copied := map[string]bool{}
		for i := range copies.Items {
			copied[copies.Items[i].Name] = true
		}
		leftovers = append(leftovers, check.Equal(copied, desired))
		for _, kind := range renderedKinds {
			objects, err := listMetadata(k.ctx, spoke.Client, kind, client.HasLabels{v1alpha1.LabelBundle})
			k.Must(err)
			for _, obj := range objects {
				if bundle := obj.GetLabels()[v1alpha1.LabelBundle]; known[bundle] && !desired[bundle] {
					addLeftover(spoke.Name, obj)
				}
			}
		}
	}

	var secrets corev1.SecretList
	var revisions appsv1.ControllerRevisionList
	k.Must(k.hub.List(k.ctx, &secrets, ours), k.hub.List(k.ctx, &revisions, client.InNamespace(k.ns)))
	for i := range secrets.Items {
		if secret := &secrets.Items[i]; !wanted[secret.Labels[v1alpha1.LabelBundle]] {
			addLeftover(fleet.HubName, secret)
		}
	}
	for i := range revisions.Items {
		revision := &revisions.Items[i]
		if !wanted[names.Bundle(k.workload(revision.Labels[v1alpha1.LabelKind], revision.Labels[v1alpha1.LabelName]).ref())] {
			addLeftover(fleet.HubName, revision)
		}
	}
	return errors.Join(leftovers...)
}

// deletion records that an agent deleted an object that a workload's pods depend on.
type deletion struct {
	audit.Request
	cluster string
}

// recordDeletions starts to record deletions. The function that it returns lists the deletions so far.
func (k *soak) recordDeletions() func() []deletion {
	marks := map[*fleet.Spoke]audit.Mark{}
	for _, spoke := range k.fleet.Spokes {
		mark, err := spoke.Audit.Mark()
		k.Must(err)
		marks[spoke] = mark
	}
	return func() (all []deletion) {
		for spoke, mark := range marks {
			writes, err := spoke.Audit.Since(mark)
			k.Must(err)
			// A Secret's copy also goes when a revision replaces it.
			for _, w := range writes.By(fleet.AgentUser).Except("secrets") {
				if w.Verb == "delete" && w.Namespace == k.ns && w.Code == http.StatusOK {
					all = append(all, deletion{w, spoke.Name})
				}
			}
		}
		return all
	}
}

// allRequested is nil if each deletion follows a removal in a Bundle. One removal justifies one deletion of each object.
func allRequested(deletions []deletion, versions []*v1alpha1.Bundle) error {
	type share struct{ cluster, workload string }
	issued := map[share]map[int64]bool{}
	for _, b := range versions {
		if key := (share{b.Labels[v1alpha1.LabelCluster], b.Spec.Workload.Name}); b.Spec.Remove {
			if issued[key] == nil {
				issued[key] = map[int64]bool{}
			}
			issued[key][b.Spec.IssuedAt.UnixMicro()] = true
		}
	}
	var errs []error
	used := map[string]int{}
	for _, d := range deletions {
		// A WorkerPool's Deployment has a suffix.
		workload, _, _ := strings.Cut(d.Name, "-")
		removals := slices.Sorted(maps.Keys(issued[share{d.cluster, workload}]))
		object := d.cluster + "/" + d.Resource + "/" + d.Name
		if next := used[object]; next >= len(removals) || removals[next] > d.Time.UnixMicro() {
			errs = append(errs, fmt.Errorf("no Bundle asked for this on %s at %s: %s", d.cluster, d.Time, d.Request))
		}
		used[object]++
	}
	return errors.Join(errs...)
}
