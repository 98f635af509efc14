package apply

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/internal/protocol"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// reportDelay is how long the agent waits for something that normally takes a moment, before it reports a Problem.
const reportDelay = 5 * time.Second

// applyStates has the in-memory state that saves writes and paces repairs. Losing it changes no object.
type applyStates struct {
	mu      sync.Mutex
	bundles map[string]*applyState
}

// applyState is the state of one Bundle. Only that Bundle's reconcile uses it, except awaitsPods.
type applyState struct {
	// awaitsPods is true while a change in the pods could leave something to do.
	awaitsPods   atomic.Bool
	objects      map[protocol.ObjectID]*objectState
	blockedOn    string
	blockedSince time.Time
	// waitingSince is when the passes began to end in a wait, or zero.
	waitingSince time.Time
	// ownershipChecked is true once a pass has come that far.
	ownershipChecked bool
	// readsFirst is true once a dry run has met an object that the cache lacks, or the writes have stopped short.
	readsFirst bool
	inventoryRecord
}

// objectState describes an object as it was when it last matched the spec.
type objectState struct {
	version, hash, fields string
	replicas              int32
	repairs               repairStreak
	// dryRunPassed identifies the write that last passed its dry run.
	dryRunPassed string
	// isNew is true if the inventory lacked the object when this process first met it.
	isNew bool
}

func (s *applyStates) of(bundle string) *applyState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bundles == nil {
		s.bundles = map[string]*applyState{}
	}
	if s.bundles[bundle] == nil {
		s.bundles[bundle] = &applyState{objects: map[protocol.ObjectID]*objectState{}}
	}
	return s.bundles[bundle]
}

func (s *applyStates) forget(bundle string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.bundles, bundle)
}

func (s *applyStates) awaitsPods(bundle string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bundles[bundle] != nil && s.bundles[bundle].awaitsPods.Load()
}

func (s *applyState) object(o *object) *objectState {
	key := o.id()
	if s.objects[key] == nil {
		s.objects[key] = &objectState{}
	}
	return s.objects[key]
}

// retain forgets all objects but these.
func (s *applyState) retain(objects []*object) {
	kept := make(map[protocol.ObjectID]*objectState, len(objects))
	for _, o := range objects {
		kept[o.id()] = s.object(o)
	}
	s.objects = kept
}

// blockedFor reports whether the Bundle has been blocked on the same thing for at least that long.
func (p *pass) blockedFor(what string, duration time.Duration) bool {
	if p.state.blockedOn != what {
		p.state.blockedOn, p.state.blockedSince = what, p.clock.Now()
	}
	return p.clock.Since(p.state.blockedSince) >= duration
}

func (s *objectState) recordApplied(obj client.Object, hash string, replicas int32) {
	s.version, s.hash, s.fields, s.replicas = obj.GetResourceVersion(), hash, inspect.AppliedFields(obj), replicas
}

// cacheIsBehind reports whether the cached version of o is older than the version that was last applied.
func (s *applyState) cacheIsBehind(o *object) bool {
	state := s.objects[o.id()]
	if state == nil {
		return false
	}
	comparison, err := resourceversion.CompareResourceVersion(o.live.GetResourceVersion(), state.version)
	return err == nil && comparison < 0
}
