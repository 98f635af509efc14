package apply

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// applyObject writes one object if a field that the agent owns differs.
func (p *pass) applyObject(ctx context.Context, o *object) error {
	if o.cleanedUp {
		return p.steps.trackHealth(ctx, o)
	}
	if o.terminating() {
		if p.result.Done = false; p.blockedFor(o.String()+string(o.live.GetUID()), reportDelay) {
			p.addProblem(v1alpha1.ProblemApplyFailed, fmt.Sprintf("%s is being deleted, and waits for the finalizers %s.", o, strings.Join(o.live.GetFinalizers(), ", ")))
		}
		p.requeueAfter(reportDelay)
		return nil
	}
	state, now := p.state.object(o), p.clock.Now()
	drift, differs := p.compare(o, state)
	if wait := state.repairs.backoff(now); drift != "" && wait > 0 {
		p.result.Done = false
		p.requeueAfter(wait)
	} else if differs {
		written, err := p.write(ctx, o)
		if err != nil {
			return err
		}
		if written == nil {
			p.result.Done = false
			return nil
		}
		if drift != "" {
			state.repairs.record(drift, now)
			driftRepairs.Inc()
		}
		state.recordApplied(written, o.hash, p.bundle.Spec.Replicas)
		log.FromContext(ctx).Info("Applied", "object", o.String(), "drift", drift)
		o.live = written
	}

	if field, untilStreakEnds := state.repairs.contested(now); field != "" {
		p.addProblem(v1alpha1.ProblemFieldContested, fmt.Sprintf("Something on the spoke keeps undoing %s of %s. "+
			"To see what: kubectl get %s -n %s --show-managed-fields -o yaml", field, o, strings.ToLower(o.String()), p.namespace()))
		p.requeueAfter(untilStreakEnds)
	}
	if o.live == nil {
		return nil
	}
	p.result.Resources = append(p.result.Resources, v1alpha1.AppliedResource{
		APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name, UID: o.live.GetUID(),
	})
	if o.isScaleTarget {
		p.result.ScaleTarget = outcome.ScaleTarget{Kind: o.Kind, Name: o.Name, UID: o.live.GetUID(), Generation: o.live.GetGeneration()}
		return nil
	}
	return p.steps.trackHealth(ctx, o)
}

// compare reports whether o must be written. If the cause is someone else's change and not a new spec, drift names the field.
func (p *pass) compare(o *object, state *objectState) (drift string, differs bool) {
	sameSpec := state.hash == o.hash && (!o.isScaleTarget || state.replicas == p.bundle.Spec.Replicas)
	if o.live == nil {
		if sameSpec {
			return "the existence", true
		}
		return "", true
	}
	replicas, _ := inspect.Replicas(o.live)
	switch fields := inspect.AppliedFields(o.live); {
	case o.adopt:
		return "", true
	case o.live.GetAnnotations()[hashAnnotation] != o.hash:
		drift = "metadata.annotations"
	case o.isScaleTarget && replicas != p.bundle.Spec.Replicas:
		drift = "spec.replicas"
	case sameSpec && state.fields == fields:
		return "", false
	default:
		// When someone else changes or removes a field, the agent no longer owns it.
		if drift = firstUnownedField(o.want.Object, fields); drift != "" {
			return drift, true
		}
		state.recordApplied(o.live, o.hash, p.bundle.Spec.Replicas)
		return "", false
	}
	if !sameSpec {
		drift = ""
	}
	return drift, true
}

// write applies o. It returns nil if the object had to be deleted first.
func (p *pass) write(ctx context.Context, o *object) (client.Object, error) {
	if o.replace {
		log.FromContext(ctx).Info("Replacing", "object", o.String())
		// Poll, because no watch reports the deletion of an object that doesn't have the Bundle's label yet.
		p.requeueAfter(shortPollInterval)
		return nil, p.delete(ctx, o.live)
	}
	if o.adopt {
		if err := p.takeOver(ctx, o); err != nil {
			return nil, err
		}
	}
	if err := p.claimStaleRollingUpdate(ctx, o); err != nil {
		return nil, err
	}
	written, applyErr := p.serverSideApply(ctx, o)
	switch {
	case !apierrors.IsInvalid(applyErr) || o.live == nil:
		return written, applyErr
	case o.kind.ReadByPods && strings.Contains(applyErr.Error(), "field is immutable"):
		return nil, p.recreate(ctx, o)
	}
	clashes, err := p.findClashes(ctx, o)
	if len(clashes) == 0 {
		return nil, cmp.Or(err, applyErr)
	}
	log.FromContext(ctx).Info("Removing fields that clash with the spec", "object", o.String(), "fields", clashes)
	if err := p.claim(ctx, o, clashes); err != nil {
		return nil, err
	}
	return p.serverSideApply(ctx, o)
}

// serverSideApply applies o only to the object with o.live's UID, or, if o.live is nil, only if there is still no such object.
func (p *pass) serverSideApply(ctx context.Context, o *object, opts ...client.ApplyOption) (*unstructured.Unstructured, error) {
	applied := withDerivedFieldsReset(o)
	if o.live != nil {
		applied.SetUID(o.live.GetUID())
	} else {
		// No object has this version, and a create ignores it.
		applied.SetResourceVersion("1")
	}
	opts = append(opts, client.FieldOwner(inspect.FieldManager), client.ForceOwnership)
	if err := p.steps.writer().Apply(ctx, client.ApplyConfigurationFromUnstructured(applied), opts...); err != nil {
		return nil, err
	}
	return applied, nil
}

// recreate deletes a Secret or ConfigMap that can't be changed in place, for the next pass to create it again.
func (p *pass) recreate(ctx context.Context, o *object) error {
	if err := p.dryRunCreate(ctx, o); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Recreating, to change an immutable field", "object", o.String())
	return p.delete(ctx, o.live)
}

// dryRunCreate checks that the API server would accept o as a new object. Validation comes
// before the check for an existing object, so AlreadyExists means yes.
func (p *pass) dryRunCreate(ctx context.Context, o *object) error {
	err := p.steps.writer().Create(ctx, o.want.DeepCopy(), client.DryRunAll)
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota") {
		// The quota check comes after validation, and counts the existing object.
		return nil
	}
	return client.IgnoreAlreadyExists(err)
}

// delete deletes the object with obj's UID. obj may come from a cache.
func (p *pass) delete(ctx context.Context, obj client.Object) error {
	// A client may decode the response into its argument.
	disposable, _ := obj.DeepCopyObject().(client.Object)
	return client.IgnoreNotFound(p.steps.writer().Delete(ctx, disposable, client.Preconditions{UID: new(obj.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}
