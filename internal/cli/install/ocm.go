package install

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// JoinOCM registers a ManagedCluster of the Open Cluster Management hub in the same cluster, and has OCM deliver
// its agent. It needs no credentials for the spoke.
func JoinOCM(ctx context.Context, hub *rest.Config, options JoinOptions) error {
	if err := options.Validate(); err != nil {
		return err
	}
	ctx, cancel := withDefaultTimeout(ctx)
	defer cancel()
	c, err := connect(hub)
	if err != nil {
		return err
	}
	if err := c.checkManaged(ctx, options.Name); err != nil {
		return err
	}
	current, err := c.findAgentWork(ctx, options.Name)
	if err != nil {
		return err
	}
	if current != nil && current.DeletionTimestamp != nil {
		return fmt.Errorf("ManifestWork %s/%s is being deleted: try again once OCM's work agent has finished that", options.Name, names.Agent)
	}
	earlier, err := deliveredBy(current)
	if err != nil {
		return err
	}
	labels := map[string]string{v1alpha1.LabelOCM: "true"}
	maps.Copy(labels, options.Labels)
	options.Labels = labels
	manifests, err := invite(ctx, hub, options, earlier)
	if err != nil {
		return err
	}
	work, err := json.Marshal(agentWork(options.Name, manifests))
	if err != nil {
		return err
	}
	_, err = c.manifestWorks(options.Name).Patch(ctx, names.Agent, types.ApplyPatchType, work, applyOptions.ToPatchOptions())
	if err != nil {
		return workError("writing", options.Name, err)
	}
	progressf(options.Progress, "Asked OCM to deliver the agent, as ManifestWork %s/%s", options.Name, names.Agent)
	return nil
}

func (c cluster) manifestWorks(managedCluster string) dynamic.ResourceInterface {
	return c.dynamic.Resource(schema.GroupVersion(workv1.GroupVersion).WithResource("manifestworks")).Namespace(managedCluster)
}

// findAgentWork returns nil if there is no ManifestWork for the agent, or no OCM.
func (c cluster) findAgentWork(ctx context.Context, managedCluster string) (*workv1.ManifestWork, error) {
	found, err := c.manifestWorks(managedCluster).Get(ctx, names.Agent, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading ManifestWork %s/%s: %w", managedCluster, names.Agent, err)
	}
	return decode[workv1.ManifestWork](found)
}

// workError gives only the reason for a failed write, since a webhook's refusal may quote the token.
func workError(doing, managedCluster string, err error) error {
	return fmt.Errorf("%s ManifestWork %s/%s: %s", doing, managedCluster, names.Agent, cmp.Or(apierrors.ReasonForError(err), "no answer"))
}

func (c cluster) checkManaged(ctx context.Context, name string) error {
	found, err := c.dynamic.Resource(schema.GroupVersion(clusterv1.GroupVersion).WithResource("managedclusters")).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("the hub's cluster has no ManagedCluster %q: --ocm is for a cluster that Open Cluster Management manages from there", name)
	}
	if err != nil {
		return err
	}
	managed, err := decode[clusterv1.ManagedCluster](found)
	if err == nil && !managed.Spec.HubAcceptsClient {
		err = fmt.Errorf("OCM hasn't accepted ManagedCluster %s yet: set its spec.hubAcceptsClient", name)
	}
	return err
}

func agentWork(managedCluster string, manifests []json.RawMessage) *workv1.ManifestWork {
	work := &workv1.ManifestWork{
		TypeMeta:   metav1.TypeMeta{APIVersion: workv1.GroupVersion.String(), Kind: "ManifestWork"},
		ObjectMeta: metav1.ObjectMeta{Namespace: managedCluster, Name: names.Agent},
		Spec: workv1.ManifestWorkSpec{
			// Deleting the ManagedCluster deletes this ManifestWork, and the agent must survive that.
			DeleteOption: &workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeOrphan},
			// OCM's default replaces a whole object. That would undo the token that the agent has renewed, and a standby's replica.
			ManifestConfigs: []workv1.ManifestConfigOption{
				serverSideApply("", "secrets", credentials.SecretName), serverSideApply(appsv1.GroupName, "deployments", names.Agent),
			},
		},
	}
	for _, manifest := range manifests {
		work.Spec.Workload.Manifests = append(work.Spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: manifest}})
	}
	return work
}

func serverSideApply(group, resource, name string) workv1.ManifestConfigOption {
	return workv1.ManifestConfigOption{
		ResourceIdentifier: workv1.ResourceIdentifier{Group: group, Resource: resource, Namespace: names.AgentNamespace, Name: name},
		UpdateStrategy: &workv1.UpdateStrategy{
			Type: workv1.UpdateStrategyTypeServerSideApply, ServerSideApply: &workv1.ServerSideApplyConfig{Force: true},
		},
	}
}
