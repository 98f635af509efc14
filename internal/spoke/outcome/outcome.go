// Package outcome carries the result of applying each order to the controllers that report on it.
// It lives in memory: after a restart, every order is applied again before it is reported.
package outcome

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// Order identifies an order. A restored hub uses a generation again, so that alone doesn't.
type Order struct {
	Source   v1alpha1.BundleSource
	IssuedAt int64
}

// Held identifies the order that a spoke holds.
func Held(a *v1alpha1.AppliedBundle) Order {
	return Order{a.Spec.Source, a.Spec.IssuedAt.UnixMicro()}
}

// Offered identifies a Bundle's present order.
func Offered(b *v1alpha1.Bundle) Order {
	return Order{v1alpha1.BundleSource{UID: b.UID, Generation: b.Generation}, b.Spec.IssuedAt.UnixMicro()}
}

// Outcome is what came of one order.
type Outcome struct {
	Order Order
	// Done is true when every object is as ordered, or for a removal, when they and their pods are gone.
	Done bool
	// Barred is true when the spoke's owner hasn't opened the namespace, not even to be looked at.
	Barred    bool
	Problems  []v1alpha1.Problem
	Resources []v1alpha1.AppliedResource
	Scaler    Scaler
}

// Scaler is the object that runs the pods, as it was last applied. It is zero if there is none.
type Scaler struct {
	Kind, Name string
	UID        types.UID
	Generation int64
}

// Board holds the latest Outcome of each Bundle. Its zero value is ready to use.
type Board struct {
	mu        sync.Mutex
	outcomes  map[string]Outcome
	listeners map[*func(bundle string)]struct{}
}

// Get returns the outcome of that very order, if there is one yet.
func (b *Board) Get(bundle string, order Order) (Outcome, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	o, ok := b.outcomes[bundle]
	return o, ok && o.Order == order
}

// Set records an outcome, and tells the listeners if it is news.
func (b *Board) Set(bundle string, o Outcome) {
	b.mu.Lock()
	if b.outcomes == nil {
		b.outcomes = map[string]Outcome{}
	}
	same := equality.Semantic.DeepEqual(b.outcomes[bundle], o)
	b.outcomes[bundle] = o
	listeners := slices.Collect(maps.Keys(b.listeners))
	b.mu.Unlock()
	if !same {
		for _, wake := range listeners {
			(*wake)(bundle)
		}
	}
}

// Forget drops a Bundle's outcome.
func (b *Board) Forget(bundle string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.outcomes, bundle)
}

// Listen calls wake for each new outcome until ctx ends.
func (b *Board) Listen(ctx context.Context, wake func(bundle string)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listeners == nil {
		b.listeners = map[*func(string)]struct{}{}
	}
	b.listeners[&wake] = struct{}{}
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.listeners, &wake)
	})
}
