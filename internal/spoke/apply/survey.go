package apply

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/spoke/inventory"
)

// survey finds each object's namesake on the spoke, and reports whether all may be written. One
// conflict holds back the whole order, so that no Service is left pointing at nothing.
func (p *pass) survey(ctx context.Context, objects []*object) (bool, error) {
	free := true
	for _, o := range objects {
		var err error
		if o.live, err = p.find(ctx, o); err != nil {
			return false, fmt.Errorf("reading %s: %w", o, err)
		}
		if o.live == nil || owns(p.order.Name, o.live) {
			continue
		}
		switch labels := o.live.GetLabels(); {
		case inventory.BundleOf(o.live) != "":
			p.problem(v1alpha1.ProblemConflict, fmt.Sprintf("%s belongs to %s %s. Give one of the two workloads another name.",
				o, labels[v1alpha1.LabelKind], labels[v1alpha1.LabelName]))
		case !p.order.Spec.Adopt:
			p.problem(v1alpha1.ProblemConflict, fmt.Sprintf("%s exists on the spoke and Flotilla didn't create it. "+
				"Delete it there, or take it over by annotating the workload with %s=true.", o, v1alpha1.AnnotationAdopt))
		default:
			o.foreign = true
			continue
		}
		free = false
		p.comeBack(lookAgain)
	}
	return free, nil
}

// find reads from the cache, unless that lacks the object or the agent's own last write to it.
func (p *pass) find(ctx context.Context, o *object) (client.Object, error) {
	key := client.ObjectKeyFromObject(o.want)
	live := o.kind.New()
	err := p.client.Get(ctx, key, live, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) || err == nil && p.memory.object(o).behind(live) {
		live = o.kind.New()
		err = p.spoke.GetAPIReader().Get(ctx, key, live)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

// owns reports whether live is a Bundle's object, even if someone has taken its label off.
func owns(bundle string, live client.Object) bool {
	label := inventory.BundleOf(live)
	return label == bundle || label == "" && inventory.Applied(live) != ""
}
