package kinds

import (
	"reflect"
	"sync"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
	"github.com/flotilla-fleet/flotilla/internal/kinds/schema"
)

// trait is an option of define: one way in which a kind differs from the default.
type trait func(*Kind)

// runsStatefulSet is the trait of a kind whose replicas always belong to a StatefulSet.
func runsStatefulSet(k *Kind) { k.runsStatefulSet = true }

// inheritsLabels and inheritsAnnotations put the workload's metadata in render.Context, and so in the revision.
func inheritsLabels(k *Kind)      { k.inheritsLabels = true }
func inheritsAnnotations(k *Kind) { k.inheritsAnnotations = true }

// readsAddress lets rendering see the cluster's name and domain, so each cluster is rendered separately.
func readsAddress(k *Kind) { k.readsAddress = true }

// readsNativeWorkerPools lets rendering see which ate.dev WorkerPool API the cluster serves.
func readsNativeWorkerPools(k *Kind) { k.readsNativeWorkerPools = true }

// carriesManifests is the trait of a kind that applies a user's own objects as they are written.
func carriesManifests(k *Kind) {
	k.KeepsPodLabels, k.KeepsSecretMetadata, k.AgentChecksPodSecurity, k.LimitsOwnSize = true, true, true, true
}

// allowsDuplicates is the trait of a kind whose overrides may repeat a list key at or below these paths,
// although the CRD forbids that. Release 1 stored such overrides. A new kind has no use for this trait.
func allowsDuplicates(paths ...string) trait {
	return func(k *Kind) { k.duplicatesAllowedIn = paths }
}

// constrains is the trait of a kind whose spec restricts its placement.
func constrains[W v1alpha1.Workload](constraints func(W) render.Constraints) trait {
	return func(k *Kind) {
		k.constraints = func(w v1alpha1.Workload) render.Constraints {
			if w, ok := w.(W); ok {
				return constraints(w)
			}
			return render.Constraints{}
		}
	}
}

// readsInputs is the trait of a kind whose rendering reads other objects at the hub.
// The function sees only the fields whose JSON names are in from.
func readsInputs[F any](names func(fields F, workload string) render.InputNames, from ...string) trait {
	return func(k *Kind) {
		k.inputFields = from
		k.inputNames = func(fields Fields, workload string) render.InputNames {
			f, _ := decodeFields[F](fields) // The fields that did decode still name their inputs.
			return names(f, workload)
		}
	}
}

// merges is the trait of a kind that applies overrides in its own way.
func merges(merge func(fields, patch map[string]any) (map[string]any, error), affected func(fields, patch map[string]any) map[string]any) trait {
	return func(k *Kind) { k.merge, k.affected = merge, affected }
}

// hasImages is the trait of a kind whose containers' images are in its spec.
func hasImages(find render.ImageFinder) trait {
	return func(k *Kind) { k.images = find }
}

// checksRestart is the trait of a kind that can't always be restarted.
func checksRestart[F any](check func(F) error) trait {
	return func(k *Kind) {
		k.checkRestart = func(fields Fields) error {
			f, err := decodeFields[F](fields)
			if err != nil {
				return err
			}
			return check(f)
		}
	}
}

// summarizes is the trait of a kind with status fields of its own.
func summarizes[W v1alpha1.Workload](summarize func(W)) trait {
	return func(k *Kind) {
		k.summarize = func(w v1alpha1.Workload) {
			if w, ok := w.(W); ok {
				summarize(w)
			}
		}
	}
}

// define makes the Kind for the API type W. W's Spec must embed F, the struct of the kind's own fields.
func define[W, F any, P interface {
	*W
	v1alpha1.Workload
}](plural string, renderer func(F, render.Context) (render.Output, error), traits ...trait) Kind {
	k := Kind{
		Name:       reflect.TypeFor[W]().Name(),
		Plural:     plural,
		New:        func() v1alpha1.Workload { return P(new(W)) },
		fieldsType: reflect.TypeFor[F](),
	}
	k.schema = sync.OnceValues(func() (*schema.Schema, error) { return schema.ForSpecFields(plural, k.Owns) })
	k.render = func(fields Fields, ctx render.Context) (render.Output, error) {
		f, err := decodeFields[F](fields)
		if err == nil {
			err = k.checkRules(&f)
		}
		if err != nil {
			return render.Output{}, err
		}
		return renderer(f, ctx)
	}
	for _, apply := range traits {
		apply(&k)
	}
	return k
}

func decodeFields[F any](fields Fields) (F, error) {
	var f F
	err := schema.DecodeStrict(fields, &f, specPath)
	return f, err
}
