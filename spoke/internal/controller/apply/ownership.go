package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// checkOwnership reads the live version of each object, and fails the objects that belong to someone else.
// One conflict blocks the whole Bundle, so that no Service is left without pods.
func (p *pass) checkOwnership(ctx context.Context, objects []*object) error {
	for _, o := range objects {
		var err error
		if o.kind, err = p.steps.kind(ctx, o.gvk()); err == nil {
			o.want.SetNamespace(o.key(p.namespace()).Namespace)
			o.live, err = p.steps.cached(ctx, o)
		}
		// If the Bundle has the kind's CRD, the dry run checks the kind.
		if err != nil && (!errors.Is(err, discovery.ErrNotServed) || crdFor(o, objects) == nil) {
			p.failObject(o, err)
		}
	}
	if p.waitingFor != "" || p.createsUnread(objects) {
		return nil
	}
	for _, o := range objects {
		if o.err != nil || o.kind.Empty() {
			continue
		}
		if o.unread = p.dryRunsUnread(o); o.unread {
			continue
		}
		if err := p.readIfCacheStale(ctx, o); err != nil {
			p.failObject(o, fmt.Errorf("reading it: %w", err))
			continue
		}
		if o.live == nil || owns(p.bundle.Name, o.live) {
			continue
		}
		why, err := p.adoptionConflict(ctx, o)
		if err != nil {
			return err
		}
		if o.adopt = why == ""; !o.adopt {
			o.err = errors.New(why)
			p.addProblem(v1alpha1.ProblemConflict, why)
			p.requeueAfter(pollInterval)
		}
	}
	return nil
}

// createsUnread reports whether a new Bundle's only object may be created without a read. The write fails if
// there is such an object after all, and the next pass then reads it.
func (p *pass) createsUnread(objects []*object) bool {
	first := !p.state.ownershipChecked
	p.state.ownershipChecked = true
	spec := &p.bundle.Spec
	return first && p.bundle.Generation == 1 && !p.isManifestWorkload() && !spec.Adopt && spec.Observe.Delegate == nil && len(objects) == 1 && objects[0].live == nil
}

// dryRunsUnread reports whether a ManifestWorkload's new object needs no read. Its dry run and its write both fail if it exists after all.
func (p *pass) dryRunsUnread(o *object) bool {
	if !p.isManifestWorkload() || o.live != nil || p.bundle.Spec.Adopt || p.state.readsFirst {
		return false
	}
	// An earlier agent's entry of the inventory may be for a Job that has run, or an object that has lost its label.
	state := p.state.object(o)
	state.isNew = state.isNew || p.state.entry(o.ObjectReference) == nil
	return state.isNew && state.version == ""
}

// readIfCacheStale asks the API server if the cache lacks the object, or the agent's own last write to it.
func (p *pass) readIfCacheStale(ctx context.Context, o *object) error {
	if o.live != nil && !p.state.cacheIsBehind(o) {
		return nil
	}
	o.live = o.kind.New()
	err := p.steps.reader().Get(ctx, o.key(p.namespace()), o.live)
	if err != nil {
		o.live = nil
	}
	return client.IgnoreNotFound(err)
}

// owns reports whether live is a Bundle's object, even if someone has taken its label off.
func owns(bundle string, live client.Object) bool {
	label := inspect.BundleOf(live)
	return label == bundle || label == "" && inspect.AppliedFields(live) != ""
}

// adoptionConflict says why someone else's object can't be adopted, or returns "" if it can.
func (p *pass) adoptionConflict(ctx context.Context, o *object) (string, error) {
	if bundle := inspect.BundleOf(o.live); bundle != "" {
		other, err := p.spoke.GetAppliedBundle(ctx, bundle)
		labels := o.live.GetLabels()
		owner := fmt.Sprintf("%s belongs to %s %s. ", o, labels[v1alpha1.LabelKind], labels[v1alpha1.LabelName])
		switch left := o.kept() && (other == nil || p.keptBy(other, o)); {
		case err != nil:
			return "", err
		case !left && p.isManifestWorkload():
			return owner + "Only one workload may have it. Put what several need in a ManifestWorkload of its own, with no divide.", nil
		case !left:
			return owner + "Give one of the two workloads another name.", nil
		case !p.bundle.Spec.Adopt:
			return fmt.Sprintf("%s was left on the spoke by another workload. Delete it there, or take it over by annotating this one with %s=true.",
				o, v1alpha1.AnnotationAdopt), nil
		}
	}
	if !p.bundle.Spec.Adopt {
		return fmt.Sprintf("%s exists on the spoke and Flotilla didn't create it. "+
			"Delete it there, or take it over by annotating the workload with %s=true.", o, v1alpha1.AnnotationAdopt), nil
	}
	// Only a Service that Flotilla renders has a Go type here. A user's own manifest is applied as written.
	live, rendered := o.live.(*corev1.Service)
	if !rendered {
		return "", nil
	}
	var want corev1.Service
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.want.Object, &want); err != nil {
		return "", err
	}
	if loss := serviceLoss(&live.Spec, &want.Spec); loss != "" {
		return fmt.Sprintf("Adopting %s would cut off its clients: %s. To keep it as it is, make a ManifestWorkload with kubectl flotilla wrap.", o, loss), nil
	}
	return "", nil
}

// keptBy reports whether another Bundle no longer desires an object, and has only left it in place.
func (p *pass) keptBy(other *v1alpha1.AppliedBundle, o *object) bool {
	result, known := p.spoke.Outcomes.Get(other.Name, protocol.VersionOf(other))
	return known && slices.ContainsFunc(result.Kept, func(ref v1alpha1.ObjectReference) bool { return protocol.SameObject(ref, o.ObjectReference) })
}

// serviceLoss names a way to reach a Service that replacing its spec would take away, or returns "".
func serviceLoss(live, want *corev1.ServiceSpec) string {
	headless := func(spec *corev1.ServiceSpec) bool { return spec.ClusterIP == corev1.ClusterIPNone }
	switch {
	case live.Type != corev1.ServiceTypeClusterIP && live.Type != want.Type:
		return "it has type " + string(live.Type) + ", and would become ClusterIP"
	case len(live.ExternalIPs) > 0:
		return "it would lose its externalIPs"
	case headless(live) != headless(want):
		return "only one of the two is headless"
	}
	for _, port := range live.Ports {
		if !slices.ContainsFunc(want.Ports, func(p corev1.ServicePort) bool {
			return p.Port == port.Port && (p.Protocol == port.Protocol || p.Protocol == "" && port.Protocol == corev1.ProtocolTCP)
		}) {
			return fmt.Sprintf("it would lose port %d/%s", port.Port, port.Protocol)
		}
	}
	return ""
}
