package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/view/read"
)

// annotationSpokeID on a RemoteCluster is the cluster ID of the spoke that last joined under its name.
const annotationSpokeID = "flotilla.dev/spoke-id"

func readiness(rc *v1alpha1.RemoteCluster) *metav1.Condition {
	return meta.FindStatusCondition(rc.Status.Conditions, v1alpha1.ConditionReady)
}

func isReady(rc *v1alpha1.RemoteCluster) bool {
	return meta.IsStatusConditionTrue(rc.Status.Conditions, v1alpha1.ConditionReady)
}

// findRemoteCluster returns nil if there is none. It uses a list, so NotFound can only mean that the CRD is missing.
func (c cluster) findRemoteCluster(ctx context.Context, name string) (found *v1alpha1.RemoteCluster, err error) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
	list, err := c.dynamic.Resource(remoteClusters).List(ctx, options)
	if apierrors.IsNotFound(err) {
		return nil, read.ErrNotInstalled
	}
	if err == nil && len(list.Items) > 0 {
		found, err = decode[v1alpha1.RemoteCluster](&list.Items[0])
	}
	return found, err
}

// register creates or updates the RemoteCluster.
func (op *operation) register(ctx context.Context) error {
	if err := op.createOrPatch(ctx); err != nil {
		return err
	}
	privileged, err := op.privileged()
	if privileged == nil {
		return err
	}
	// Replace the whole selector: a merge would keep the previous selector's terms.
	patch, err := json.Marshal(privileged)
	if err != nil {
		return err
	}
	patch = fmt.Appendf(nil, `[{"op":"add","path":"/spec/privilegedNamespaces","value":%s}]`, patch)
	_, err = op.hub.dynamic.Resource(remoteClusters).Patch(ctx, op.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

// createOrPatch uses a merge patch. Server-side apply would drop the fields that an earlier join set and this join omits.
func (op *operation) createOrPatch(ctx context.Context) error {
	wanted := v1alpha1.RemoteCluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "RemoteCluster"},
		ObjectMeta: metav1.ObjectMeta{Name: op.Name, Labels: op.Labels},
		Spec:       v1alpha1.RemoteClusterSpec{HeartbeatSeconds: op.HeartbeatSeconds, ClusterDomain: op.ClusterDomain},
	}
	if op.spokeID != "" {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, annotationSpokeID, op.spokeID)
	}
	if op.LongLivedToken != nil {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, annotationLongLivedToken, strconv.FormatBool(*op.LongLivedToken))
	}
	body, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	client := op.hub.dynamic.Resource(remoteClusters)
	if op.remoteCluster != nil {
		_, err = client.Patch(ctx, op.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
		return err
	}
	var object unstructured.Unstructured
	if err := object.UnmarshalJSON(body); err != nil {
		return err
	}
	_, err = client.Create(ctx, &object, metav1.CreateOptions{FieldManager: fieldManager})
	return err
}

// explainSetup says why the hub hasn't created a cluster's ServiceAccount by the deadline.
func (c cluster) explainSetup(ctx context.Context, name string) error {
	ctx, cancel := afterDeadline(ctx)
	defer cancel()
	rc, err := c.findRemoteCluster(ctx, name)
	if err != nil {
		return err
	}
	if rc == nil {
		return errors.New("its RemoteCluster was deleted meanwhile")
	}
	if ready := readiness(rc); ready != nil && ready.Reason == v1alpha1.ReasonSetupFailed {
		return errors.New(reasonAndMessage(ready.Reason, ready.Message))
	}
	return c.explainIdleHub(ctx)
}

func (c cluster) explainIdleHub(ctx context.Context) error {
	if problem := c.diagnose(ctx, hubComponent); problem != nil {
		return fmt.Errorf("the hub isn't running: %w", problem)
	}
	return fmt.Errorf("the hub's pod is ready but hasn't acted: see %q", hubComponent.logs())
}
