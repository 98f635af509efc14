package engine

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// maxRefusalDetail bounds the part of a refusal that quotes the user's spec.
const maxRefusalDetail = 240

// admission implements plan.Admission for one call of Decide.
type admission struct {
	snapshot   *Snapshot
	policy     *plan.Policy
	byRevision map[string]map[string]plan.Refusal
	// privileged says, by clusterClass.selectors, whether the clusters let the workload's namespace run privileged pods.
	privileged map[int]bool
}

func newAdmission(s *Snapshot, policy *plan.Policy) *admission {
	return &admission{snapshot: s, policy: policy, byRevision: map[string]map[string]plan.Refusal{}, privileged: map[int]bool{}}
}

// admissionClass is everything that decides whether a cluster can run a revision.
// A cluster's name reaches the rendered pod too, but doesn't affect that.
type admissionClass struct {
	clusterClass
	// overrides has a bit for each override that matches the cluster.
	overrides uint64
	form      v1alpha1.Form
	// nodes is the member's nodeClass, if the policy checks node labels.
	nodes int
	// sent is true if the cluster's Bundle has the rendered revision already.
	sent bool
}

func (a *admission) Refusals(id string) map[string]plan.Refusal {
	refusals, ok := a.byRevision[id]
	if !ok {
		refusals = a.findRefusals(id)
		a.byRevision[id] = refusals
	}
	return refusals
}

func (a *admission) findRefusals(id string) map[string]plan.Refusal {
	type verdict struct {
		plan.Refusal
		objects []runtime.RawExtension
	}
	s, refusals, known := a.snapshot, map[string]plan.Refusal{}, map[admissionClass]verdict{}
	// An error is reported by Render, below.
	content, _ := s.content(id)
	overridden := content != nil && len(content.Overrides) > 0
	refuses := func(m member) bool {
		b := s.Bundles[m.Name]
		class := admissionClass{clusterClass: m.class, form: formOf(b)}
		if a.policy.ChecksNodeLabels() {
			class.nodes = m.nodeClass
		}
		if overridden {
			class.overrides = content.MatchedOverrides(targetOf(m.RemoteCluster, b))
		}
		var sent []runtime.RawExtension
		if class.sent = b != nil && reusable(b, id, content, targetOf(m.RemoteCluster, b)); class.sent {
			sent = b.Spec.Objects
		}
		v, ok := known[class]
		if !ok || !sameObjects(v.objects, sent) {
			v = verdict{a.judge(m, id), sent}
			known[class] = v
		}
		if v.Why != "" {
			refusals[m.Name] = v.Refusal
		}
		return v.Why != ""
	}

	// 1. Judge the clusters with a Bundle.
	for _, cluster := range slices.Sorted(maps.Keys(s.Bundles)) {
		refuses(s.Fleet.member(cluster))
	}
	// 2. Judge the others.
	for _, group := range s.Fleet.alike {
		for _, i := range group {
			m := s.Fleet.members[i]
			// Skip a cluster that can't get a share, to save rendering its combination of overrides.
			if s.Bundles[m.Name] != nil || overridden && !a.policy.Selects(s.Fleet.clusters[i]) {
				continue
			}
			if !refuses(m) && !overridden {
				// The rest of the group would accept it too.
				break
			}
		}
	}
	return refusals
}

func sameObjects(a, b []runtime.RawExtension) bool {
	return slices.EqualFunc(a, b, func(x, y runtime.RawExtension) bool { return bytes.Equal(x.Raw, y.Raw) })
}

// judge renders a revision for a cluster, and says why the cluster can't run the result.
func (a *admission) judge(m member, id string) plan.Refusal {
	s := a.snapshot
	rendered, err := s.Render(m.Name, id)
	if invalid, ok := errors.AsType[*revision.InvalidError](err); ok {
		return plan.Refusal{Why: "the spec is invalid for it (" + text.Line(invalid.Error(), maxRefusalDetail) + ")"}
	} else if err != nil {
		return plan.Refusal{Why: text.Line(err.Error(), maxRefusalDetail)}
	}
	if why := a.whyTooPrivileged(m, rendered); why != "" {
		return plan.Refusal{Why: why, Forbids: true}
	}
	if refusal := poolRefusal(m.RemoteCluster, s.Bundles[m.Name], rendered); refusal.Why != "" {
		return refusal
	}
	if rendered.UpdateStrategy != nil && agentTooOld(m.RemoteCluster, v1alpha1.BundleSpec{Rendered: rendered}) {
		return plan.Refusal{Why: "Flotilla on the spoke is too old for this spec.updateStrategy (to upgrade it: kubectl flotilla join)"}
	}
	return a.nodeRefusal(m, rendered)
}

// allowsPrivileges reports whether a cluster lets the workload's namespace run privileged pods.
func (a *admission) allowsPrivileges(m member) bool {
	allowed, ok := a.privileged[m.class.selectors]
	if !ok {
		allowed = matches(m.Spec.PrivilegedNamespaces, a.snapshot.namespaceLabels)
		a.privileged[m.class.selectors] = allowed
	}
	return allowed
}

// whyTooPrivileged names the privileges that rendered pods need and that the cluster doesn't grant to the workload's namespace.
// It checks the rendered objects, so an override or a sidecar counts like any other field.
func (a *admission) whyTooPrivileged(m member, rendered v1alpha1.Rendered) string {
	if a.allowsPrivileges(m) {
		return ""
	}
	privileges := a.snapshot.engine.privilegesOf(rendered)
	if privileges == "" {
		return ""
	}
	return fmt.Sprintf("the pod goes beyond Pod Security baseline (%s), so the RemoteCluster's spec.privilegedNamespaces must match namespace %s",
		privileges, a.snapshot.Workload.GetNamespace())
}

// privilegesOf caches revision.Privileges by a full hash of its input. A tenant could make two revision IDs collide.
func (e *Engine) privilegesOf(rendered v1alpha1.Rendered) string {
	key := digestOf(rendered)
	privileges, ok := e.privileges.Get(key)
	if !ok {
		var err error
		if privileges, err = revision.Privileges(rendered); err != nil {
			privileges = err.Error()
		}
		privileges = text.Line(privileges, 200)
		e.privileges.Add(key, privileges, len(privileges))
	}
	return privileges
}

func digestOf(rendered v1alpha1.Rendered) [sha256.Size]byte {
	hash := sha256.New()
	hash.Write([]byte(rendered.Form))
	for _, object := range rendered.Objects {
		// JSON has no zero byte.
		hash.Write([]byte{0})
		hash.Write(object.Raw)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}
