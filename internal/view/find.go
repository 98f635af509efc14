package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

var errNoRights = errors.New("you may not list workloads")

// Scope picks workloads.
type Scope struct {
	// Namespace is the user's own. With All, it is what is shown to someone who may see no more.
	Namespace string
	All       bool
	// Kinds, Name and Labels narrow the choice, if set.
	Kinds        []Kind
	Name, Labels string
}

// where ends a sentence.
func (s Scope) where() string {
	if s.All {
		return "in any namespace"
	}
	return "in namespace " + s.Namespace
}

// Overview is the workloads of a Scope.
type Overview struct {
	Workloads []Workload `json:"workloads"`
	Warnings  Warnings   `json:"warnings,omitempty"`

	scope Scope
}

// Workloads lists as much of a scope as the user may see, and warns of the rest.
func Workloads(ctx context.Context, hub *read.Hub, scope Scope) (*Overview, error) {
	o, err := Find(ctx, hub, scope)
	if err != nil {
		return nil, err
	}
	o.Warnings = append(o.Warnings, hubWarnings(ctx, hub)...)
	return o, nil
}

// Find is Workloads without the look at the hub's own health.
func Find(ctx context.Context, hub *read.Hub, scope Scope) (*Overview, error) {
	kinds := scope.Kinds
	if len(kinds) == 0 {
		kinds = Kinds()
	}
	found, errs := make([][]Workload, len(kinds)), make([]error, len(kinds))
	var wg sync.WaitGroup
	for i, kind := range kinds {
		wg.Go(func() { found[i], errs[i] = kind.list(ctx, hub, scope) })
	}
	wg.Wait()

	o := &Overview{Workloads: []Workload{}, scope: scope}
	var refused, missing []string
	for i, err := range errs {
		switch {
		case apierrors.IsForbidden(err):
			refused = append(refused, kinds[i].Plural)
		case apierrors.IsNotFound(err):
			missing = append(missing, kinds[i].Plural)
		case err != nil:
			return nil, err
		}
		o.Workloads = append(o.Workloads, found[i]...)
	}
	switch {
	case len(missing) == len(kinds):
		return nil, read.ErrNotInstalled
	case len(refused)+len(missing) == len(kinds):
		return refusal(ctx, hub, scope)
	case len(refused) > 0:
		o.Warnings = append(o.Warnings, fmt.Sprintf("You may not list %s, so none are shown: ask for the view role.", strings.Join(refused, ", ")))
	}
	if len(missing) > 0 {
		o.Warnings = append(o.Warnings, fmt.Sprintf(`The hub doesn't serve %s: "kubectl flotilla install" upgrades it.`, strings.Join(missing, ", ")))
	}
	slices.SortStableFunc(o.Workloads, func(a, b Workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind))
	})
	return o, nil
}

func refusal(ctx context.Context, hub *read.Hub, scope Scope) (*Overview, error) {
	if !scope.All {
		return nil, fmt.Errorf("%w %s: choose your namespace with -n, or ask for the view role in this one", errNoRights, scope.where())
	}
	scope.All = false
	o, err := Find(ctx, hub, scope)
	if err != nil {
		return nil, err
	}
	o.Warnings = append(o.Warnings, "You may not list all namespaces, so this covers only "+scope.Namespace+".")
	return o, nil
}

func (k Kind) list(ctx context.Context, hub *read.Hub, scope Scope) ([]Workload, error) {
	q := read.Query{Resource: k.Resource(), Name: scope.Name, Labels: scope.Labels}
	if !scope.All {
		q.Namespace = scope.Namespace
	}
	if k == bundleStateKind {
		objects, err := read.List[read.Object[v1alpha1.ResourceBundleStateStatus]](ctx, hub, q)
		return collect(objects, bundleState), err
	}
	objects, err := read.List[stored](ctx, hub, q)
	return collect(objects, k.workload), err
}

// One returns the only workload that a scope with a name matches.
func (o *Overview) One() (Workload, error) {
	switch len(o.Workloads) {
	case 1:
		return o.Workloads[0], nil
	case 0:
		what := "workload"
		if len(o.scope.Kinds) == 1 {
			what = o.scope.Kinds[0].Name
		}
		return Workload{}, errors.New(strings.Join(append([]string{
			fmt.Sprintf(`there is no %s %q %s: "kubectl flotilla status -A" lists what there is`, what, o.scope.Name, o.scope.where()),
		}, o.Warnings...), "\n"))
	default:
		return Workload{}, fmt.Errorf("%s have that name; choose one: %s", counted(len(o.Workloads), "workload"),
			text.List(collect(o.Workloads, func(w Workload) string { return w.Argument() + " -n " + w.Namespace })))
	}
}
