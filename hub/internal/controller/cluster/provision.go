package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/plan"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// ClusterRoles in deploy/hub that the hub binds in each cluster namespace.
const (
	agentRole      = "flotilla-agent-at-hub"
	hubSecretsRole = "flotilla-hub-secrets" //nolint:gosec // A role's name.
)

// ownerKind is the kind that owns an agent's ServiceAccount.
const ownerKind = "RemoteCluster"

// clusterObjects are the objects that the hub creates for one cluster. The ClusterRole lets the agent read
// its own RemoteCluster, and write that object's status.
type clusterObjects struct {
	namespace          *corev1.Namespace
	lease              *coordinationv1.Lease
	usage              *v1alpha1.UsageReport
	clusterRole        *rbacv1.ClusterRole
	clusterRoleBinding *rbacv1.ClusterRoleBinding
	agentBinding       *rbacv1.RoleBinding
	hubBinding         *rbacv1.RoleBinding
	account            *corev1.ServiceAccount
}

func objectsFor(cluster string) clusterObjects {
	ns := names.ClusterNamespace(cluster)
	meta := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{
			v1alpha1.LabelCluster: cluster, v1alpha1.LabelManagedBy: v1alpha1.ManagedBy,
		}}
	}
	role := func(name string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}
	}
	account := func(namespace, name string) []rbacv1.Subject {
		return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}}
	}
	ruleFor := func(resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{
			APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{resource}, ResourceNames: []string{cluster}, Verbs: verbs,
		}
	}
	return clusterObjects{
		namespace: &corev1.Namespace{ObjectMeta: meta("", ns)},
		lease:     &coordinationv1.Lease{ObjectMeta: meta(ns, names.Agent)},
		usage:     &v1alpha1.UsageReport{ObjectMeta: meta(ns, v1alpha1.UsageReportName)},
		clusterRole: &rbacv1.ClusterRole{ObjectMeta: meta("", ns), Rules: []rbacv1.PolicyRule{
			ruleFor("remoteclusters", "get", "list", "watch"), ruleFor("remoteclusters/status", "patch"),
		}},
		clusterRoleBinding: &rbacv1.ClusterRoleBinding{ObjectMeta: meta("", ns), RoleRef: role(ns), Subjects: account(ns, names.Agent)},
		agentBinding:       &rbacv1.RoleBinding{ObjectMeta: meta(ns, names.Agent), RoleRef: role(agentRole), Subjects: account(ns, names.Agent)},
		hubBinding:         &rbacv1.RoleBinding{ObjectMeta: meta(ns, names.Hub), RoleRef: role(hubSecretsRole), Subjects: account(names.HubNamespace, names.Hub)},
		account:            &corev1.ServiceAccount{ObjectMeta: meta(ns, names.Agent)},
	}
}

// errTerminating means that the cluster's namespace, and the Lease in it, are left over from an earlier agent.
var errTerminating = errors.New("is still being deleted; the hub creates it again when it is gone")

// provision creates or repairs the cluster's namespace, Lease, UsageReport, ServiceAccount and RBAC. If revoked tokens
// may still work, it returns how long the ServiceAccount and its bindings must wait.
func (r *reconciler) provision(ctx context.Context, rc *v1alpha1.RemoteCluster) (time.Duration, error) {
	objects := objectsFor(rc.Name)
	ns, err := r.getNamespace(ctx, objects.namespace.Name)
	switch {
	case err != nil:
		return 0, err
	case ns != nil && !createdByHub(ns, objects.namespace) && plan.ClusterOf(rc).Joined:
		return 0, fmt.Errorf("its namespace has lost a label; to restore it: kubectl label --overwrite namespace %s %s=%s %s=%s",
			ns.Name, v1alpha1.LabelManagedBy, v1alpha1.ManagedBy, v1alpha1.LabelCluster, rc.Name)
	case ns != nil && !createdByHub(ns, objects.namespace):
		return 0, fmt.Errorf("namespace %s exists and the hub didn't create it: delete it, or give the cluster another name", ns.Name)
	case ns != nil && ns.DeletionTimestamp == nil && r.agentIsBound(ctx, rc, objects):
		return 0, r.ensure(ctx, objects.lease, objects.clusterRole, objects.hubBinding, objects.usage)
	}

	valid, wait, err := r.checkAccount(ctx, rc, objects, ns)
	switch {
	case err != nil:
	case ns == nil:
		err = r.client.Create(ctx, objects.namespace)
	case ns.DeletionTimestamp != nil:
		err = errors.Join(r.ensure(ctx, objects.clusterRole), fmt.Errorf("namespace %s %w", ns.Name, errTerminating))
	}
	if err != nil {
		return wait, err
	}
	if err := r.ensure(ctx, objects.lease, objects.clusterRole, objects.hubBinding, objects.usage); err != nil || wait > 0 {
		return wait, err
	}
	if err := r.ensure(ctx, objects.clusterRoleBinding, objects.agentBinding); err != nil || valid {
		return 0, err
	}
	// The ServiceAccount comes last: "kubectl flotilla join" takes it as the sign that all other objects exist.
	return 0, r.createAccount(ctx, rc, objects.account)
}

// agentIsBound reports whether the cache shows a valid ServiceAccount with both its bindings.
func (r *reconciler) agentIsBound(ctx context.Context, rc *v1alpha1.RemoteCluster, objects clusterObjects) bool {
	for _, want := range []client.Object{objects.clusterRoleBinding, objects.agentBinding} {
		have, _ := want.DeepCopyObject().(client.Object)
		if r.client.Get(ctx, client.ObjectKeyFromObject(want), have) != nil || !sameGrants(have, want) {
			return false
		}
	}
	account := &corev1.ServiceAccount{}
	return r.client.Get(ctx, client.ObjectKeyFromObject(objects.account), account) == nil && r.accounts.accept(rc, account)
}

func (r *reconciler) createAccount(ctx context.Context, rc *v1alpha1.RemoteCluster, account *corev1.ServiceAccount) error {
	account.OwnerReferences = []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: ownerKind, Name: rc.Name, UID: rc.UID}}
	err := r.client.Create(ctx, account)
	switch {
	case err == nil:
		r.accounts.set(rc.Name, accountState{uid: account.UID})
	case !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err):
		// The ServiceAccount may have been created despite the error.
		r.accounts.forget(rc.Name)
	}
	return err
}

// getNamespace returns nil if the namespace doesn't exist. On a cache miss it asks the API server, since
// the namespace may have been created a moment ago.
func (r *reconciler) getNamespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	ns := &corev1.Namespace{}
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, ns)
	if apierrors.IsNotFound(err) {
		err = r.uncached.Get(ctx, client.ObjectKey{Name: name}, ns)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return ns, nil
}

func createdByHub(have, want client.Object) bool {
	return have.GetLabels()[v1alpha1.LabelManagedBy] == v1alpha1.ManagedBy &&
		have.GetLabels()[v1alpha1.LabelCluster] == want.GetLabels()[v1alpha1.LabelCluster]
}

func (r *reconciler) ensure(ctx context.Context, wanted ...client.Object) error {
	for _, want := range wanted {
		if err := r.ensureOne(ctx, want); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) ensureOne(ctx context.Context, want client.Object) error {
	have, _ := want.DeepCopyObject().(client.Object)
	err := r.client.Get(ctx, client.ObjectKeyFromObject(want), have)
	switch {
	case apierrors.IsNotFound(err):
		if err = r.client.Create(ctx, want); apierrors.IsAlreadyExists(err) {
			return r.restoreLabels(ctx, want, err)
		}
		return err
	case err != nil || sameGrants(have, want):
		return err
	}
	want.SetResourceVersion(have.GetResourceVersion())
	return r.client.Update(ctx, want)
}

// restoreLabels handles an object that exists, but that the cache lacks. Either the cache is behind, or the object
// has lost the label that the cache selects. exists is returned for an object that may be someone else's.
func (r *reconciler) restoreLabels(ctx context.Context, want client.Object, exists error) error {
	if _, isLease := want.(*coordinationv1.Lease); isLease {
		// A patch keeps the heartbeat. The Lease is in a namespace that the hub created.
		unlabelled := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: want.GetNamespace(), Name: want.GetName()}}
		return r.client.Patch(ctx, want, client.MergeFrom(unlabelled))
	}
	// The hub may list these kinds, but not get them.
	kind, err := r.client.GroupVersionKindFor(want)
	if err != nil {
		return err
	}
	var found metav1.PartialObjectMetadataList
	found.SetGroupVersionKind(kind)
	if err := r.uncached.List(ctx, &found, client.InNamespace(want.GetNamespace()), client.MatchingFields{"metadata.name": want.GetName()}); err != nil {
		return err
	}
	if len(found.Items) == 0 {
		return exists
	}
	switch have := &found.Items[0]; {
	case createdByHub(have, want):
		return nil
	case have.Namespace == "" && have.Labels[v1alpha1.LabelCluster] != want.GetLabels()[v1alpha1.LabelCluster]:
		return exists
	default:
		want.SetResourceVersion(have.ResourceVersion)
		return r.client.Update(ctx, want)
	}
}

func sameGrants(have, want client.Object) bool {
	return equality.Semantic.DeepEqual(grantsOf(have), grantsOf(want))
}

type grants struct {
	Rules    []rbacv1.PolicyRule
	Subjects []rbacv1.Subject
}

func grantsOf(obj client.Object) grants {
	switch o := obj.(type) {
	case *rbacv1.ClusterRole:
		return grants{Rules: o.Rules}
	case *rbacv1.ClusterRoleBinding:
		return grants{Subjects: o.Subjects}
	case *rbacv1.RoleBinding:
		return grants{Subjects: o.Subjects}
	default:
		return grants{}
	}
}
