package install

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	if options.Manifests == nil {
		if options.Manifests, err = c.deliveredManifests(ctx, options.Name); err != nil {
			return fmt.Errorf("reading ManifestWork %s/%s: %w", options.Name, names.Agent, err)
		}
	}
	labels := map[string]string{v1alpha1.LabelOCM: "true"}
	maps.Copy(labels, options.Labels)
	options.Labels = labels
	manifests, err := invite(ctx, hub, options)
	if err != nil {
		return err
	}
	work, err := json.Marshal(agentWork(options.Name, manifests))
	if err != nil {
		return err
	}
	_, err = c.manifestWorks(options.Name).Patch(ctx, names.Agent, types.ApplyPatchType, work, applyOptions.ToPatchOptions())
	if err != nil {
		// A webhook's refusal may quote the token.
		return fmt.Errorf("writing ManifestWork %s/%s: %s", options.Name, names.Agent, apierrors.ReasonForError(err))
	}
	progressf(options.Progress, "Asked OCM to deliver the agent, as ManifestWork %s/%s", options.Name, names.Agent)
	return nil
}

func (c cluster) manifestWorks(managedCluster string) dynamic.ResourceInterface {
	return c.dynamic.Resource(schema.GroupVersion(workv1.GroupVersion).WithResource("manifestworks")).Namespace(managedCluster)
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
			// OCM's default would replace the whole Secret, including the token that the agent has renewed.
			ManifestConfigs: []workv1.ManifestConfigOption{{
				ResourceIdentifier: workv1.ResourceIdentifier{Resource: "secrets", Namespace: names.AgentNamespace, Name: credentials.SecretName},
				UpdateStrategy: &workv1.UpdateStrategy{
					Type: workv1.UpdateStrategyTypeServerSideApply, ServerSideApply: &workv1.ServerSideApplyConfig{Force: true},
				},
			}},
		},
	}
	for _, manifest := range manifests {
		work.Spec.Workload.Manifests = append(work.Spec.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: manifest}})
	}
	return work
}

// deleteAgentWork deletes the ManifestWork that delivered the agent. With keep, OCM leaves the agent running.
func (op *operation) deleteAgentWork(ctx context.Context, keep bool) error {
	if op.remoteCluster == nil || op.remoteCluster.Labels[v1alpha1.LabelOCM] != "true" {
		return nil
	}
	works := op.hub.manifestWorks(op.Name)
	if !keep {
		patch := fmt.Appendf(nil, `{"spec":{"deleteOption":{"propagationPolicy":%q}}}`, workv1.DeletePropagationPolicyTypeForeground)
		if _, err := works.Patch(ctx, names.Agent, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}); err != nil {
			return client.IgnoreNotFound(err)
		}
		progressf(op.Progress, "Asked OCM to remove the agent")
	}
	return client.IgnoreNotFound(works.Delete(ctx, names.Agent, metav1.DeleteOptions{}))
}
