package apply

import (
	"errors"
	"fmt"
	"slices"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kube/secrets"
	"github.com/flotilla-fleet/flotilla/internal/kube/statuswriter"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/discovery"
	"github.com/flotilla-fleet/flotilla/spoke/internal/problems"
)

// failObject records why an object can't be read or written, as a wait or as a Problem.
func (p *pass) failObject(o *object, err error) {
	o.err, p.result.Done = err, false
	switch {
	case errors.Is(err, cache.ErrNotSynced):
		p.waitFor("the watch of each " + o.Kind)
		return
	case statuswriter.IsStaleWrite(err):
		p.waitFor("a current view, after " + describeError(o, err).Error())
		return
	case errors.Is(err, discovery.ErrNotServed):
		p.addProblem(v1alpha1.ProblemKindNotServed, fmt.Sprintf("%s can't be applied: the spoke serves no %s of %s. Install its CRD there, or use a version that it serves.",
			o, o.Kind, o.APIVersion))
	case problems.LacksRight(err) && p.steps.deferForbidden(o):
		return
	default:
		p.result.Problems = append(p.result.Problems, problems.FromError(err, describeError(o, err).Error(), o.String()+" can't be kept in its desired state"))
	}
	p.requeueAfter(pollInterval)
}

func describeError(o *object, err error) error {
	if o.groupKind() == kindSecret && !cache.IsWatchError(err) {
		err = secrets.Redact(err)
	}
	if o.want == nil {
		return fmt.Errorf("deleting %s: %w", o, err)
	}
	return fmt.Errorf("applying %s: %w", o, err)
}

func anyFailed(objects []*object) bool {
	return slices.ContainsFunc(objects, func(o *object) bool { return o.err != nil })
}
