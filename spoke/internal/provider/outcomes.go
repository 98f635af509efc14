package provider

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-fleet/flotilla/internal/kube/notify"
	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/health/outcome"
)

// OutcomeStore has the latest Outcome of each Bundle. Its zero value is ready to use. It is kept only in
// memory: after a restart or a reconnect, every Bundle is applied again before it is reported.
type OutcomeStore struct {
	mu        sync.Mutex
	outcomes  map[string]outcome.Outcome
	versions  uint64
	listeners notify.Listeners[string]
}

// Get returns the outcome of exactly that version, if there is one yet.
func (s *OutcomeStore) Get(bundle string, version protocol.BundleVersion) (outcome.Outcome, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, ok := s.outcomes[bundle]
	return o, ok && o.Version == version
}

// Set records an outcome, and notifies the listeners if it has changed.
func (s *OutcomeStore) Set(bundle string, o outcome.Outcome) {
	s.mu.Lock()
	if s.outcomes == nil {
		s.outcomes = map[string]outcome.Outcome{}
	}
	same := equality.Semantic.DeepEqual(s.outcomes[bundle], o)
	if s.outcomes[bundle].Version != o.Version {
		s.versions++
	}
	s.outcomes[bundle] = o
	s.mu.Unlock()
	if !same {
		s.listeners.Notify(bundle)
	}
}

// Forget drops a Bundle's outcome.
func (s *OutcomeStore) Forget(bundle string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.outcomes, bundle)
}

// Versions counts the versions of Bundles that have had an outcome.
func (s *OutcomeStore) Versions() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.versions
}

// Listen calls listener for each new outcome until ctx ends.
func (s *OutcomeStore) Listen(ctx context.Context, listener func(bundle string)) {
	s.listeners.Listen(ctx, listener)
}
