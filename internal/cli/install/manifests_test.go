package install

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

// The hub's cluster is its own spoke, and the test does the controllers' part.
func TestOptingInToManifests(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), startCluster(t, "hub", controlplane.Start)
	must(t, Hub(ctx, s.Config, HubOptions{Image: testImage}))
	s.applyYAML(t, fmt.Sprintf(`[{apiVersion: v1, kind: Namespace, metadata: {name: %s}},
		{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, namespace: %[1]s}}]`, names.ClusterNamespace("eu-1"), names.Agent))
	join := func(manifests *bool) string {
		t.Helper()
		var progress strings.Builder
		must(t, Join(ctx, s.Config, s.Config, JoinOptions{Name: "eu-1", Manifests: manifests, Progress: &progress}))
		return progress.String()
	}
	invite := func(manifests *bool) {
		t.Helper()
		invitation, err := Invite(ctx, s.Config, JoinOptions{Name: "eu-1", Manifests: manifests})
		must(t, err)
		s.applyYAML(t, string(invitation))
	}

	join(nil)
	s.wantOptIn(t, false)
	invite(new(true))
	invite(nil)
	s.wantOptIn(t, true)
	invite(new(false))
	join(nil)
	s.wantOptIn(t, false)
	join(new(true))
	must(t, s.RbacV1().Roles(names.ApplierNamespace).Delete(ctx, "flotilla-manifests", metav1.DeleteOptions{}))
	join(nil)
	s.wantOptIn(t, true)

	s.bindApplier(t, corev1.NamespaceDefault, v1alpha1.ManagedBy)
	s.bindApplier(t, metav1.NamespacePublic, "someone-else")
	s.applyBundle(t, "running", false)
	s.applyBundle(t, "leaving", true)
	must(t, s.awaitRollout(withTimeout(t, time.Minute), agentComponent))
	wantError(t, UninstallAgent(withTimeout(t, 2*time.Second), s.Config, nil), "ManifestWorkload default/leaving to be removed", "delete namespace flotilla-appliers")
	s.wantOptIn(t, true)
	s.wantApplier(t, corev1.NamespaceDefault, true)

	// A kept object stays in the inventory, and doesn't block the opt-out.
	must(t, s.CoreV1().ConfigMaps(corev1.NamespaceDefault).Delete(ctx, "settings", metav1.DeleteOptions{}))
	if said := join(new(false)); !strings.Contains(said, "or remove ManifestWorkload default/running here") {
		t.Errorf("no warning of what still runs in %q", said)
	}
	s.wantOptIn(t, false)
	s.wantApplier(t, corev1.NamespaceDefault, false)
	s.wantApplier(t, metav1.NamespacePublic, true)

	// A removal that no agent works on doesn't block the uninstall.
	join(new(true))
	s.bindApplier(t, corev1.NamespaceDefault, v1alpha1.ManagedBy)
	s.applyBundle(t, "leaving", true)
	must(t, s.AppsV1().Deployments(names.AgentNamespace).Delete(ctx, names.Agent, metav1.DeleteOptions{}))
	var progress bytes.Buffer
	must(t, UninstallAgent(ctx, s.Config, &progress))
	if !strings.Contains(progress.String(), "no agent can finish removing ManifestWorkload default/leaving") {
		t.Errorf("no warning of the unfinished removal in %q", &progress)
	}
	s.wantOptIn(t, false)
	s.wantApplier(t, corev1.NamespaceDefault, false)
}

func (s testCluster) applyYAML(t *testing.T, manifests string) {
	t.Helper()
	documents, err := manifest.Parse("test", strings.NewReader(strings.ReplaceAll(manifests, "\t", " ")))
	must(t, err)
	for _, d := range documents {
		must(t, s.applyObject(t.Context(), d.Object))
	}
}

// wantOptIn waits for the authorizer, which reads bindings from a cache.
func (s testCluster) wantOptIn(t *testing.T, want bool) {
	t.Helper()
	must(t, awaitNone(withTimeout(t, time.Minute), func(ctx context.Context) ([]string, error) {
		review, err := s.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + names.AgentNamespace + ":" + names.Agent,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: names.ApplierNamespace, Verb: "impersonate", Resource: "serviceaccounts"},
		}}, metav1.CreateOptions{})
		if err != nil || review.Status.Allowed == want {
			return nil, err
		}
		return []string{fmt.Sprint("the right to impersonate to be ", want)}, nil
	}))
}

func (s testCluster) bindApplier(t *testing.T, namespace, manager string) {
	t.Helper()
	_, err := s.RbacV1().RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: names.ApplierBinding, Labels: map[string]string{v1alpha1.LabelManagedBy: manager}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "admin"},
	}, metav1.CreateOptions{})
	must(t, err)
}

func (s testCluster) wantApplier(t *testing.T, namespace string, want bool) {
	t.Helper()
	_, err := s.RbacV1().RoleBindings(namespace).Get(t.Context(), names.ApplierBinding, metav1.GetOptions{})
	if want && err != nil || !want && !apierrors.IsNotFound(err) {
		t.Errorf("reading the applier's binding in %s gives %v; want it to exist: %v", namespace, err, want)
	}
}

func (s testCluster) applyBundle(t *testing.T, name string, remove bool) {
	t.Helper()
	s.applyYAML(t, fmt.Sprintf(`{apiVersion: flotilla.dev/v1alpha1, kind: AppliedBundle, metadata: {name: %s, namespace: %s}, spec: {
		source: {uid: u, generation: 1}, workload: {kind: ManifestWorkload, namespace: default, name: %[1]s}, remove: %[3]v,
		issuedAt: "2026-01-01T00:00:00.000000Z", observe: {}}}`, name, names.AgentNamespace, remove))
	s.applyYAML(t, `[{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: default}},
		{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}]`)
	status := `{"status": {"inventory": [{"apiVersion": "example.com/v1", "kind": "Unserved", "name": "a"},
		{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": "kept"}, {"apiVersion": "v1", "kind": "ConfigMap", "name": "settings"}]}}`
	_, err := s.dynamic.Resource(v1alpha1.GroupVersion.WithResource("appliedbundles")).Namespace(names.AgentNamespace).
		Patch(t.Context(), name, types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
	must(t, err)
}
