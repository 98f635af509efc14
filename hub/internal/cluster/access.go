package cluster

import (
	"context"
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
	"github.com/flotilla-fleet/flotilla/internal/names"
)

// ClusterRoles in deploy/hub that the hub binds in each cluster namespace.
const (
	agentRole      = "flotilla-agent-at-hub"
	hubSecretsRole = "flotilla-hub-secrets" //nolint:gosec // A role's name.
)

// access is what the hub creates for one cluster.
type access struct {
	namespace    *corev1.Namespace
	lease        *coordinationv1.Lease
	ownRecord    *rbacv1.ClusterRole
	ownRecordFor *rbacv1.ClusterRoleBinding
	agentBinding *rbacv1.RoleBinding
	hubBinding   *rbacv1.RoleBinding
	account      *corev1.ServiceAccount
}

func accessFor(cluster string) access {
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
	own := func(resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{
			APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{resource}, ResourceNames: []string{cluster}, Verbs: verbs,
		}
	}
	return access{
		namespace: &corev1.Namespace{ObjectMeta: meta("", ns)},
		lease:     &coordinationv1.Lease{ObjectMeta: meta(ns, names.Agent)},
		ownRecord: &rbacv1.ClusterRole{ObjectMeta: meta("", ns), Rules: []rbacv1.PolicyRule{
			own("remoteclusters", "get", "list", "watch"), own("remoteclusters/status", "patch"),
		}},
		ownRecordFor: &rbacv1.ClusterRoleBinding{ObjectMeta: meta("", ns), RoleRef: role(ns), Subjects: account(ns, names.Agent)},
		agentBinding: &rbacv1.RoleBinding{ObjectMeta: meta(ns, names.Agent), RoleRef: role(agentRole), Subjects: account(ns, names.Agent)},
		hubBinding:   &rbacv1.RoleBinding{ObjectMeta: meta(ns, names.Hub), RoleRef: role(hubSecretsRole), Subjects: account(names.HubNamespace, names.Hub)},
		account:      &corev1.ServiceAccount{ObjectMeta: meta(ns, names.Agent)},
	}
}

// grant creates or mends the cluster's namespace, Lease and identity, and says how long any of that must wait.
func (r *reconciler) grant(ctx context.Context, cluster string) (time.Duration, error) {
	a := accessFor(cluster)
	if err := r.ensureNamespace(ctx, a.namespace); err != nil {
		return 0, err
	}
	wait, err := r.coolingOff(ctx, cluster, a)
	if err != nil {
		return 0, err
	}
	wanted := []client.Object{a.lease, a.ownRecord, a.ownRecordFor, a.agentBinding, a.hubBinding}
	if wait == 0 {
		// The ServiceAccount comes last: join takes it as the sign that the rest is there.
		wanted = append(wanted, a.account)
	}
	for _, want := range wanted {
		if err := r.ensure(ctx, want); err != nil {
			return 0, err
		}
	}
	return wait, nil
}

func (r *reconciler) ensureNamespace(ctx context.Context, want *corev1.Namespace) error {
	have, err := r.namespace(ctx, want.Name)
	switch {
	case apierrors.IsNotFound(err):
		return r.client.Create(ctx, want)
	case err != nil:
		return err
	case !ours(have, want):
		return fmt.Errorf("namespace %s exists and the hub didn't create it: delete it, or give the cluster another name", want.Name)
	case have.DeletionTimestamp != nil:
		return fmt.Errorf("namespace %s is still being deleted; the hub creates it again when it is gone", want.Name)
	}
	return nil
}

// namespace reads through the cache, which may lack one that was created a moment ago.
func (r *reconciler) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	ns := &corev1.Namespace{}
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, ns)
	if apierrors.IsNotFound(err) {
		err = r.uncached.Get(ctx, client.ObjectKey{Name: name}, ns)
	}
	return ns, err
}

func ours(have, want client.Object) bool {
	return have.GetLabels()[v1alpha1.LabelManagedBy] == v1alpha1.ManagedBy &&
		have.GetLabels()[v1alpha1.LabelCluster] == want.GetLabels()[v1alpha1.LabelCluster]
}

func (r *reconciler) ensure(ctx context.Context, want client.Object) error {
	have, _ := want.DeepCopyObject().(client.Object)
	err := r.client.Get(ctx, client.ObjectKeyFromObject(want), have)
	switch {
	case apierrors.IsNotFound(err):
		return client.IgnoreAlreadyExists(r.client.Create(ctx, want))
	case err != nil || equality.Semantic.DeepEqual(grantsOf(have), grantsOf(want)):
		return err
	}
	want.SetResourceVersion(have.GetResourceVersion())
	return r.client.Update(ctx, want)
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

// revoke takes the agent's access away, and only then drops its Bundles, so that it never sees them go.
func (r *reconciler) revoke(ctx context.Context, cluster string) error {
	a := accessFor(cluster)
	doomed := []client.Object{a.ownRecordFor, a.ownRecord}
	ns, err := r.namespace(ctx, a.namespace.Name)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil && ours(ns, a.namespace) && ns.DeletionTimestamp == nil {
		// The Bundles go with the namespace.
		doomed = append(doomed, a.account, a.agentBinding, a.namespace)
	}
	for _, obj := range doomed {
		if err := r.client.Delete(ctx, obj); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("revoking the agent's access: %w", err)
		}
	}
	r.revoked.note(cluster, time.Now())
	return nil
}
