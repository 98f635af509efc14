package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

// OCM's work agent reads a ManifestWork's delete policy only while it applies the manifests: it then adds or removes
// its owner reference on each object. A ManifestWork that is deleted sooner is deleted under its earlier policy.

const (
	// annotationRecalled on the ManifestWork means that a leave has changed its delete policy, so OCM may own the agent.
	annotationRecalled = "flotilla.dev/recalled"
	// workAgentTimeout is how long the work agent gets to apply a new delete policy. A running one needs a few seconds.
	workAgentTimeout = 30 * time.Second
)

// liveAgentWork returns the ManifestWork that delivers the agent, or nil if there is none or it is being deleted.
// It doesn't rely on the RemoteCluster, which an unfinished leave has deleted.
func (op *operation) liveAgentWork(ctx context.Context) (*workv1.ManifestWork, error) {
	work, err := op.hub.findAgentWork(ctx, op.Name)
	if apierrors.IsForbidden(err) && (op.remoteCluster == nil || op.remoteCluster.Labels[v1alpha1.LabelOCM] != "true") {
		// Someone who doesn't use OCM needs no rights to its objects.
		return nil, nil
	}
	if work == nil || work.DeletionTimestamp != nil {
		return nil, err
	}
	return work, nil
}

// recallAgent has OCM remove the agent that it delivered. If that fails, the ManifestWork stays for another try.
func (op *operation) recallAgent(ctx context.Context) error {
	err := op.setDeletePolicy(ctx, workv1.DeletePropagationPolicyTypeForeground)
	if _, timedOut := errors.AsType[NotReadyError](err); timedOut {
		return fmt.Errorf("%s has left the fleet, but %w. So the agent stays on the spoke, with its right to read every Secret there.\n"+
			"Once the klusterlet works, run again: kubectl flotilla leave %[1]s\n"+
			"To remove the agent without OCM, add --spoke-context.\n"+
			"If the cluster is gone for good: kubectl delete manifestwork %[3]s -n %[1]s", op.Name, err, names.Agent)
	}
	if err != nil {
		return err
	}
	return op.deleteAgentWork(ctx)
}

// takeOverFromOCM deletes the ManifestWork that delivered the agent, if any, and leaves the agent's objects on the spoke.
func (op *operation) takeOverFromOCM(ctx context.Context) error {
	work, err := op.liveAgentWork(ctx)
	if work != nil && metav1.HasAnnotation(work.ObjectMeta, annotationRecalled) {
		err = op.setDeletePolicy(ctx, workv1.DeletePropagationPolicyTypeOrphan)
	}
	if _, timedOut := errors.AsType[NotReadyError](err); timedOut {
		return fmt.Errorf("an earlier leave asked OCM to remove the agent, and %w. So deleting the ManifestWork would remove the agent.\n"+
			"Run this again once the klusterlet works. If it is gone for good, first run: kubectl delete manifestwork %s -n %s", err, names.Agent, op.Name)
	}
	if work != nil && err == nil {
		err = op.deleteAgentWork(ctx)
	}
	if err != nil {
		return fmt.Errorf("taking the agent over from OCM: %w", err)
	}
	return nil
}

// setDeletePolicy returns once the work agent has applied the policy. Otherwise its error is a NotReadyError that says why.
func (op *operation) setDeletePolicy(ctx context.Context, policy workv1.DeletePropagationPolicyType) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}},"spec":{"deleteOption":{"propagationPolicy":%q}}}`, annotationRecalled, policy)
	patched, err := op.hub.manifestWorks(op.Name).Patch(ctx, names.Agent, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil {
		return workError("writing", op.Name, err)
	}
	progressf(op.Progress, "Waiting for OCM's work agent to apply the delete policy %s", policy)
	ctx, cancel := context.WithTimeout(ctx, workAgentTimeout)
	defer cancel()
	err = await(ctx, op.hub.manifestWorks(op.Name), names.Agent, func(work *workv1.ManifestWork) bool { return checkApplied(work, patched.GetGeneration()) == nil })
	if err == nil || ctx.Err() == nil {
		return err
	}
	ctx, cancel = afterDeadline(ctx)
	defer cancel()
	work, err := op.hub.findAgentWork(ctx, op.Name)
	if err != nil {
		return err
	}
	return checkApplied(work, patched.GetGeneration())
}

// checkApplied says why a generation of the ManifestWork isn't applied. It omits the work agent's messages, which may quote the Secret.
func checkApplied(work *workv1.ManifestWork, generation int64) error {
	if work == nil || work.Generation != generation {
		return notReady("someone has changed or deleted the agent's ManifestWork meanwhile")
	}
	applied := meta.FindStatusCondition(work.Status.Conditions, workv1.WorkApplied)
	if applied == nil || applied.ObservedGeneration != generation {
		return notReady("OCM's work agent hasn't answered")
	}
	if applied.Status == metav1.ConditionTrue {
		return nil
	}
	var failed []string
	for _, manifest := range work.Status.ResourceStatus.Manifests {
		if meta.IsStatusConditionFalse(manifest.Conditions, workv1.ManifestApplied) {
			failed = append(failed, manifest.ResourceMeta.Kind+" "+manifest.ResourceMeta.Name)
		}
	}
	return notReady("OCM's work agent failed to apply %s: the status of ManifestWork %s/%s says why",
		cmp.Or(text.Line(text.List(failed), v1alpha1.MaxMessageLength), "the manifests"), work.Namespace, work.Name)
}

func (op *operation) deleteAgentWork(ctx context.Context) error {
	if err := op.hub.manifestWorks(op.Name).Delete(ctx, names.Agent, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
		return workError("deleting", op.Name, err)
	}
	return nil
}
