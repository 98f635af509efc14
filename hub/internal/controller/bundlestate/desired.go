package bundlestate

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/selectors"
)

// desiredBundles returns a Bundle for each selected cluster, which tells the agent what to watch. An error names the invalid field.
func desiredBundles(state *v1alpha1.ResourceBundleState, namespaceLabels map[string]string, fleet map[string]*v1alpha1.RemoteCluster) (map[string]engine.DesiredBundle, error) {
	if err := names.CheckNamespace(state.Namespace); err != nil {
		return nil, err
	}
	spec := field.NewPath("spec")
	selector, err := selectors.Selector(&state.Spec.Selector, spec.Child("selector"))
	if err != nil {
		return nil, err
	}
	clusters, err := selectors.Compile(v1alpha1.ClusterMatch{ClusterSelector: state.Spec.ClusterSelector}, spec)
	if err != nil {
		return nil, err
	}
	desired := engine.DesiredBundle{Rendered: v1alpha1.Rendered{
		// The revision distinguishes a report on this selector from a report on the previous selector.
		Revision: names.Hash(10, selector.String()),
		Observe:  v1alpha1.Observation{Selector: &state.Spec.Selector, Only: true},
	}}
	want := map[string]engine.DesiredBundle{}
	for name, rc := range fleet {
		if plan.ClusterOf(rc).Joined && clusters.Matches(name, rc.Labels) && engine.WhyNamespaceDenied(rc, state.Namespace, namespaceLabels) == "" {
			want[name] = desired
		}
	}
	return want, nil
}
