package apply

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/internal/protocol/namespacelabels"
	"github.com/flotilla-fleet/flotilla/spoke/internal/inspect"
)

// ensureNamespace reports whether the Bundle may use its namespace, and creates the namespace if it is missing.
func (p *pass) ensureNamespace(ctx context.Context) (bool, error) {
	deny := func(message string) (bool, error) {
		p.result.SkipObservation = true
		p.addProblem(v1alpha1.ProblemNamespaceNotAllowed, message)
		return false, nil
	}
	if err := names.CheckNamespace(p.namespace()); err != nil {
		return deny(err.Error())
	}
	ns := &corev1.Namespace{}
	err := p.spoke.Cache.Get(ctx, client.ObjectKey{Name: p.namespace()}, ns)
	observes := p.bundle.Spec.Observe.Only
	if apierrors.IsNotFound(err) {
		if observes {
			// If the namespace appears later, it must not be observed until this check has passed.
			p.result.Done, p.result.SkipObservation = true, true
			return false, nil
		}
		if !inspect.MayCreateNamespace(p.namespace(), p.spoke.AllowNamespaces) {
			return deny(fmt.Sprintf("Namespace %s has a name that a platform uses for itself, so Flotilla doesn't create it. "+
				"To open it, run on the spoke: kubectl create namespace %[1]s && kubectl label namespace %[1]s %s=true", p.namespace(), v1alpha1.LabelAllow))
		}
		var labels map[string]string
		if labels, err = p.newNamespaceLabels(ctx); labels == nil {
			return false, err
		}
		ns, err = p.createNamespace(ctx, labels)
	}
	switch {
	case err != nil:
		return false, fmt.Errorf("creating namespace %s: %w", p.namespace(), err)
	case !inspect.NamespaceAllowed(ns, p.spoke.AllowNamespaces):
		return deny(fmt.Sprintf("Namespace %s exists on the spoke and isn't open to Flotilla. To open it, run there: kubectl label namespace %[1]s %s=true",
			ns.Name, v1alpha1.LabelAllow))
	case ns.DeletionTimestamp != nil && !observes:
		p.addProblem(v1alpha1.ProblemApplyFailed, fmt.Sprintf("Namespace %s is being deleted on the spoke. The agent creates it again when it is gone.", ns.Name))
		return false, nil
	}
	p.ns = ns
	return true, nil
}

// newNamespaceLabels returns nil unless it knows the owner's labels. A namespace can't get them later, and they may be what secures it.
func (p *pass) newNamespaceLabels(ctx context.Context) (map[string]string, error) {
	var config corev1.ConfigMap
	key := client.ObjectKey{Namespace: names.AgentNamespace, Name: namespacelabels.ConfigMap}
	if err := p.spoke.GetAPIReader().Get(ctx, key, &config); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the labels for namespace %s: %w", p.namespace(), err)
	}
	labels, err := namespacelabels.ForNew(config.Data[namespacelabels.Key], p.isManifestWorkload() && !p.bundle.Spec.Privileged)
	if _, ok := config.Data[namespacelabels.Key]; !ok && len(config.Data) > 0 {
		err = fmt.Errorf("it has no key %q", namespacelabels.Key)
	}
	if err != nil {
		p.addProblem(v1alpha1.ProblemApplyFailed, fmt.Sprintf("Namespace %s isn't created until the spoke's owner corrects ConfigMap %s: %v", p.namespace(), key, err))
		p.requeueAfter(pollInterval)
		return nil, nil
	}
	return labels, nil
}

func (p *pass) createNamespace(ctx context.Context, labels map[string]string) (*corev1.Namespace, error) {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.namespace(), Labels: labels}}
	err := p.spoke.GetClient().Create(ctx, ns)
	if apierrors.IsAlreadyExists(err) {
		ns = &corev1.Namespace{}
		err = p.spoke.GetAPIReader().Get(ctx, client.ObjectKey{Name: p.namespace()}, ns)
	}
	return ns, err
}
