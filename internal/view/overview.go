package view

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
	"github.com/flotilla-fleet/flotilla/internal/view/lists"
)

// Scope selects workloads.
type Scope struct {
	// Namespace is the user's namespace. With All, it is the fallback for a user who may not list
	// all namespaces.
	Namespace string
	All       bool
	// Kinds, Name and Labels narrow the selection, if set.
	Kinds        []Kind
	Name, Labels string
}

// Namespaces describes the scope's namespaces, for the end of a sentence: "in namespace team".
func (s Scope) Namespaces() string {
	if s.All {
		return "in any namespace"
	}
	return "in namespace " + s.Namespace
}

// Overview is the workloads that a Scope selects.
type Overview struct {
	Workloads []Workload `json:"workloads"`
	// Quotas are those of the scope's namespaces.
	Quotas   []Quota  `json:"quotas,omitempty"`
	Warnings Warnings `json:"warnings,omitempty"`

	Scope Scope `json:"-"`
}

// NewOverview sorts workloads by namespace and kind. It warns of the resources that the user is
// forbidden to list, and of those that the hub doesn't serve.
func NewOverview(scope Scope, workloads []Workload, forbidden, unserved []string) *Overview {
	o := &Overview{Workloads: append([]Workload{}, workloads...), Scope: scope}
	if len(forbidden) > 0 {
		o.Warnings = append(o.Warnings, fmt.Sprintf("You may not list %s, so none are shown: ask for the view role.", strings.Join(forbidden, ", ")))
	}
	if len(unserved) > 0 {
		o.Warnings = append(o.Warnings, fmt.Sprintf(`The hub doesn't serve %s: "kubectl flotilla install" upgrades it.`, strings.Join(unserved, ", ")))
	}
	slices.SortStableFunc(o.Workloads, func(a, b Workload) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind))
	})
	return o
}

// One returns the workload that the scope names. It fails unless exactly one workload matches.
func (o *Overview) One() (Workload, error) {
	switch len(o.Workloads) {
	case 1:
		return o.Workloads[0], nil
	case 0:
		what := "workload"
		if len(o.Scope.Kinds) == 1 {
			what = o.Scope.Kinds[0].Name
		}
		return Workload{}, errors.New(strings.Join(append([]string{
			fmt.Sprintf(`there is no %s %q %s: "kubectl flotilla status -A" lists what there is`, what, o.Scope.Name, o.Scope.Namespaces()),
		}, o.Warnings...), "\n"))
	default:
		return Workload{}, fmt.Errorf("%s have that name; choose one: %s", text.Count(len(o.Workloads), "workload"),
			text.List(lists.Map(o.Workloads, func(w Workload) string { return w.Argument() + " -n " + w.Namespace })))
	}
}

// Check returns nil only if the overview is complete, has a workload, and every workload is ready.
func (o *Overview) Check() error {
	return o.Warnings.check("workload", len(o.Workloads), lists.Map(o.Unready(), o.Label))
}

// Unready lists the workloads that aren't ready, the most urgent first.
func (o *Overview) Unready() []Workload {
	unready := slices.DeleteFunc(slices.Clone(o.Workloads), func(w Workload) bool { return w.Ready })
	// A ResourceBundleState only repeats the problems of the workloads that it watches, so it follows them.
	rank := func(w Workload) int {
		if w.RunsPods() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(unready, func(a, b Workload) int { return cmp.Or(CompareStates(a.State, b.State), rank(a)-rank(b)) })
	return unready
}

// Label names a workload, with its namespace if the overview covers all namespaces.
func (o *Overview) Label(w Workload) string {
	if o.Scope.All {
		return QualifiedName(w.WorkloadReference)
	}
	return w.Argument()
}

func (o *Overview) byReference() map[v1alpha1.WorkloadReference]*Workload {
	index := map[v1alpha1.WorkloadReference]*Workload{}
	for i := range o.Workloads {
		index[o.Workloads[i].WorkloadReference] = &o.Workloads[i]
	}
	return index
}
