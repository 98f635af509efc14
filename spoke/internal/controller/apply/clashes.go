package apply

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxClashDryRuns bounds one search for clashes. A single clash takes about ten dry runs.
const maxClashDryRuns = 100

// findClashes returns the leftovers that make an apply of o invalid, such as someone's Service port that has the name of one
// of the spec's. Dry runs find them, so no validation rule of any kind is repeated here. It returns none if the spec itself is invalid.
func (p *pass) findClashes(ctx context.Context, o *object) (paths []fieldPath, err error) {
	live, err := p.readWhole(ctx, o)
	if err != nil {
		return nil, err
	}
	want := withDerivedFieldsReset(o)
	clashes, err := rejectedLeftovers(leftoversOf(want, live), func(kept []leftover) (bool, error) {
		err := p.dryRunReplace(ctx, want, live, withLeftovers(want, kept))
		// A webhook's denial is a BadRequest or a Forbidden.
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) {
			return false, nil
		}
		return err == nil, err
	})
	for _, clash := range clashes {
		paths = append(paths, clash.path)
	}
	return paths, err
}

// rejectedLeftovers keeps as many leftovers as are valid together, and returns the others.
// The leftovers that are still untried after maxClashDryRuns count as rejected, so that the spec wins in any case.
func rejectedLeftovers(leftovers []leftover, valid func(kept []leftover) (bool, error)) ([]leftover, error) {
	if len(leftovers) == 0 {
		return nil, nil
	}
	if ok, err := valid(nil); err != nil {
		return nil, err
	} else if !ok {
		return rejectedEntry(leftovers, valid)
	}
	var kept []leftover
	for dryRuns := 1; ; {
		// Halving a group that is rejected finds one clash among n leftovers in about 2 log n dry runs.
		var rejected []leftover
		for groups := [][]leftover{leftovers}; len(groups) > 0; groups = groups[1:] {
			if dryRuns++; dryRuns > maxClashDryRuns {
				return slices.Concat(rejected, slices.Concat(groups...)), nil
			}
			group := groups[0]
			switch ok, err := valid(slices.Concat(kept, group)); {
			case err != nil:
				return nil, err
			case ok:
				kept = append(kept, group...)
			case len(group) == 1:
				rejected = append(rejected, group...)
			default:
				groups = append(groups, group[:len(group)/2], group[len(group)/2:])
			}
		}
		if len(rejected) == 0 || len(rejected) == len(leftovers) {
			return rejected, nil
		}
		// Try the rejected again. A sidecar is invalid until the volume that it mounts has been kept.
		leftovers = rejected
	}
}

// rejectedEntry is for an object that needs some of its leftovers, such as an immutable field that a webhook has set.
// It finds one list entry without which the others are valid. There is none if the spec itself is invalid.
func rejectedEntry(leftovers []leftover, valid func(kept []leftover) (bool, error)) ([]leftover, error) {
	dryRuns := 1
	for i, l := range leftovers {
		if len(l.path) == 0 || keyOf(l.path[len(l.path)-1]) == nil {
			continue
		}
		if dryRuns++; dryRuns > maxClashDryRuns {
			break
		}
		if ok, err := valid(slices.Concat(leftovers[:i], leftovers[i+1:])); err != nil {
			return nil, err
		} else if ok {
			return []leftover{l}, nil
		}
	}
	return nil, nil
}

// dryRunReplace dry-runs giving live that content, and want's labels and annotations. It needs only the right to patch.
func (p *pass) dryRunReplace(ctx context.Context, want, live *unstructured.Unstructured, fields map[string]any) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch := []operation{
		{"add", "/metadata/labels", mergeMaps(live.GetLabels(), want.GetLabels())},
		{"add", "/metadata/annotations", mergeMaps(live.GetAnnotations(), want.GetAnnotations())},
	}
	for name := range content(live) {
		patch = append(patch, operation{Op: "remove", Path: "/" + name})
	}
	for name, value := range fields {
		patch = append(patch, operation{"add", "/" + name, value})
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return p.steps.writer().Patch(ctx, live.DeepCopy(), client.RawPatch(types.JSONPatchType, body), client.DryRunAll)
}
