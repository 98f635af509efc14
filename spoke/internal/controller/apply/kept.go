package apply

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/spoke/internal/cache"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// maxKept bounds the inventory's entries for objects that are kept. The oldest are forgotten.
const maxKept = 128

// excludeKept lists in the outcome the stale objects that are never deleted, and returns the others. A kept
// scale target is returned too, until it has no replicas and its pods are gone.
func (p *pass) excludeKept(stale []*object) []*object {
	var kept []*object
	stale = slices.DeleteFunc(stale, func(o *object) bool {
		if replicas, _ := inspect.Replicas(o.live); !o.kept() || o.isScaleTarget && (replicas > 0 || len(o.pods) > 0 || o.err != nil) {
			return false
		}
		kept = append(kept, o)
		return true
	})
	p.result.Kept = nil
	for i, o := range kept {
		if i < len(kept)-maxKept {
			p.state.drop(o)
		} else {
			p.result.Kept = append(p.result.Kept, o.ObjectReference)
		}
	}
	return stale
}

// scaleDown lowers the replicas of a stale scale target, unless the object has changed since it was read.
func (p *pass) scaleDown(ctx context.Context, o *object, to int32) error {
	if replicas, _ := inspect.Replicas(o.live); replicas <= to {
		return nil
	}
	target := o.kind.New()
	target.SetNamespace(p.namespace())
	target.SetName(o.Name)
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"replicas":%d}}`, o.live.GetResourceVersion(), to)
	return p.steps.writer().Patch(ctx, target, client.RawPatch(types.MergePatchType, patch))
}

// templateClaims finds the claims that a removed ManifestWorkload's StatefulSets have left behind. The
// result is only informational, so it is empty if the applier may not list claims.
func (s *manifestSteps) templateClaims(ctx context.Context) []v1alpha1.ObjectReference {
	objects, _ := s.decode()
	var patterns []*regexp.Regexp
	for _, o := range objects {
		templates, _, _ := unstructured.NestedSlice(o.want.Object, "spec", "volumeClaimTemplates")
		for _, template := range templates {
			if template, ok := template.(map[string]any); ok && o.groupKind() == kindStatefulSet {
				name, _, _ := unstructured.NestedString(template, "metadata", "name")
				patterns = append(patterns, regexp.MustCompile(`^`+regexp.QuoteMeta(name+"-"+o.Name)+`-\d+$`))
			}
		}
	}
	if len(patterns) == 0 {
		return nil
	}
	claim := &object{ObjectReference: v1alpha1.ObjectReference{APIVersion: "v1", Kind: kindClaim}}
	kind, err := s.kind(ctx, claim.gvk())
	if err != nil {
		return nil
	}
	all, _ := cache.List(ctx, s.reader(), kind, client.InNamespace(s.namespace()))
	var left []v1alpha1.ObjectReference
	for _, live := range all {
		// A claim that has an owner is garbage-collected.
		if len(live.GetOwnerReferences()) == 0 && slices.ContainsFunc(patterns, func(r *regexp.Regexp) bool { return r.MatchString(live.GetName()) }) {
			claim.Name = live.GetName()
			left = append(left, claim.ObjectReference)
		}
	}
	return left
}
