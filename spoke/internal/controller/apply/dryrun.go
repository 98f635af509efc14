package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
	"github.com/flotilla-fleet/flotilla/spoke/internal/problems"
)

// dryRun dry-runs every change. It returns the objects that must be written
// before the API server can validate some of the others.
func (s *manifestSteps) dryRun(ctx context.Context, objects []*object) (first []*object) {
	for _, o := range objects {
		state := s.state.object(o)
		if o.err != nil || !s.specChanged(o) || state.dryRunPassed == s.attemptKey(o) {
			continue
		}
		err := discovery.ErrNotServed
		if !o.kind.Empty() {
			err = s.dryRunObject(ctx, o)
		}
		if err == nil {
			if !o.replace {
				state.dryRunPassed = s.attemptKey(o)
			}
			continue
		}
		if o.unread && s.existsAfterAll(ctx, o) {
			continue
		}
		awaited := slices.DeleteFunc(prerequisites(o, objects, err), func(other *object) bool { return !s.specChanged(other) })
		switch crd := crdFor(o, objects); {
		case len(awaited) > 0:
			first = append(first, awaited...)
		case crd != nil && errors.Is(err, discovery.ErrNotServed) && !s.blockedFor(crd.String(), reportDelay):
			// A new CRD is served after a moment.
			o.err = err
			s.waitFor(crd.String())
		case s.ownWebhookFailed(ctx, err):
			// The other changes may be what fixes the webhook.
			o.postponed = true
			s.addProblem(v1alpha1.ProblemApplyFailed, describeError(o, err).Error())
			s.requeueAfter(reportDelay)
		case errors.Is(err, errImmutable):
			o.err = err
			s.addProblem(v1alpha1.ProblemImmutableField, immutableMessage(o, err))
			s.requeueAfter(pollInterval)
		default:
			s.failObject(o, err)
		}
	}
	if anyFailed(objects) {
		// Dry-run everything again next time. By the time the failure is fixed, the results may differ.
		for _, o := range objects {
			s.state.object(o).dryRunPassed = ""
		}
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o *object) bool { return !slices.Contains(first, o) })
}

// existsAfterAll reads an object whose dry run has failed. Unless it is absent, the next pass starts again with a read of each.
func (s *manifestSteps) existsAfterAll(ctx context.Context, o *object) bool {
	err := s.readIfCacheStale(ctx, o)
	if err == nil && o.live == nil {
		return false
	}
	o.live, o.err = nil, cmp.Or(err, errors.New("it exists"))
	s.state.readsFirst, s.again = true, true
	s.waitFor("a read of " + o.String())
	return true
}

var failedWebhook = regexp.MustCompile(`failed calling webhook "([^"]+)"`)

// ownWebhookFailed reports whether err comes from a webhook that the Bundle itself has applied.
func (s *manifestSteps) ownWebhookFailed(ctx context.Context, err error) bool {
	failed := failedWebhook.FindStringSubmatch(err.Error())
	return failed != nil && slices.ContainsFunc(s.state.references(), func(ref v1alpha1.ObjectReference) bool {
		config := &object{ObjectReference: ref}
		if !config.configuresAdmission() || s.lookUp(ctx, config) != nil {
			return false
		}
		live, _ := config.live.(*unstructured.Unstructured)
		return live != nil && slices.Contains(inspect.WebhookNames(live), failed[1])
	})
}

// specChanged reports whether o must be written because of a new spec, and not because of drift.
func (p *pass) specChanged(o *object) bool {
	if o.cleanedUp || o.terminating() {
		return false
	}
	drift, differs := p.compare(o, p.state.object(o))
	return differs && drift == ""
}

// attemptKey identifies one write of one object.
func (p *pass) attemptKey(o *object) string {
	attempt := o.hash
	if o.isScaleTarget {
		attempt += fmt.Sprint(" ", p.bundle.Spec.Replicas)
	}
	if o.live != nil {
		attempt += " " + string(o.live.GetUID())
	}
	return attempt
}

var errImmutable = errors.New("it can't be changed in place")

// immutableFieldError matches the API server's errors for a field that can't be updated. The wording differs by kind.
var immutableFieldError = regexp.MustCompile(`immutable|may not change|cannot change|may not be changed|updates to .* are forbidden|can not be less than`)

// dryRunObject dry-runs one object. It sets o.replace if the change needs a new object and that is allowed.
func (p *pass) dryRunObject(ctx context.Context, o *object) error {
	if o.replace {
		return p.dryRunCreate(ctx, o)
	}
	_, err := p.serverSideApply(ctx, o, client.DryRunAll)
	if err == nil || apierrors.IsInvalid(err) {
		err = cmp.Or(staysHeadless(o), err)
	}
	if !apierrors.IsInvalid(err) || o.live == nil {
		return err
	}
	if !immutableFieldError.MatchString(err.Error()) {
		// The real write removes the fields that clash.
		if clashes, err := p.findClashes(ctx, o); len(clashes) > 0 || err != nil {
			return err
		}
	}
	// A grant by resourceNames doesn't allow a create. In that case, go by the update's error.
	createErr := p.dryRunCreate(ctx, o)
	switch {
	case createErr != nil && !problems.LacksRight(createErr):
		return createErr
	case !immutableFieldError.MatchString(err.Error()) && createErr == nil && o.adopt:
		// The object clashes only with fields that the real write removes first.
		return nil
	case !immutableFieldError.MatchString(err.Error()):
		return err
	case mayReplace(o):
		o.replace = true
		return nil
	default:
		return fmt.Errorf("%w: %w", errImmutable, err)
	}
}

func mayReplace(o *object) bool {
	kind := o.groupKind()
	// The annotation of the live object counts too, or a change that needed it couldn't be rolled back.
	allowed := o.want.GetAnnotations()[v1alpha1.AnnotationRecreate] == "true" || o.live.GetAnnotations()[v1alpha1.AnnotationRecreate] == "true"
	return !o.kept() && (allowed || kind == kindSecret || kind == kindJob)
}

func immutableMessage(o *object, err error) string {
	advice := fmt.Sprintf(`To have it replaced at each cluster's turn, which stops its pods, annotate it with %s: "true".`, v1alpha1.AnnotationRecreate)
	if o.kept() {
		advice = "The agent never deletes this object: undo the change, or give the object a new name."
	}
	var fields []string
	if statusErr, ok := errors.AsType[*apierrors.StatusError](err); ok && statusErr.ErrStatus.Details != nil {
		for _, cause := range statusErr.ErrStatus.Details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	return fmt.Sprintf("%s can't take the change to %s in place. %s", o, text.Line(strings.Join(slices.Compact(fields), ", "), 120), advice)
}

// prerequisites returns the Bundle's objects whose absence may have caused err, the error of o's dry run.
func prerequisites(o *object, objects []*object, err error) []*object {
	if problems.LacksRight(err) {
		return nil
	}
	crd, role := crdFor(o, objects), boundRole(o, objects)
	return slices.DeleteFunc(slices.Clone(objects), func(other *object) bool {
		switch other {
		case crd:
			return false
		case role:
			return !apierrors.IsNotFound(err)
		default:
			// An admission error names the ServiceAccount or class that a pod lacks.
			return other.live != nil || other.stage() >= o.stage() || !apierrors.IsForbidden(err) ||
				!strings.Contains(strings.ToLower(err.Error()), strings.ToLower(other.Kind)) || !strings.Contains(err.Error(), other.Name)
		}
	})
}

// crdFor returns the CRD of o's kind, if the Bundle has it.
func crdFor(o *object, objects []*object) *object {
	for _, crd := range objects {
		if crd.Kind == "CustomResourceDefinition" && crd.groupKind() == kindCRD &&
			crd.field("spec", "names", "kind") == o.Kind && crd.field("spec", "group") == o.gvk().Group {
			return crd
		}
	}
	return nil
}

// boundRole returns the role that o binds, if o is a binding and the Bundle has that role.
func boundRole(o *object, objects []*object) *object {
	if o.stage() != stageBindings {
		return nil
	}
	for _, role := range objects {
		if role.Name == o.field("roleRef", "name") && role.groupKind() == o.field("roleRef", "kind")+"."+rbacv1.GroupName {
			return role
		}
	}
	return nil
}
