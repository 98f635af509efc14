package install

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

const testImage = "example.com/flotilla:v1"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	t.Log(err)
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
}

// testCluster is a running cluster, and an administrator's connection to it.
type testCluster struct {
	*controlplane.Cluster
	cluster
}

func startCluster(t *testing.T, name string, start func(context.Context, controlplane.Options) (*controlplane.Cluster, error)) testCluster {
	t.Helper()
	plane, err := start(t.Context(), controlplane.Options{
		Name: name, Nodes: 1, Progress: t.Output(),
		// As on EKS.
		APIServerArgs: []string{"--service-account-max-token-expiration=24h"},
	})
	must(t, err)
	t.Cleanup(func() { must(t, plane.Stop()) })
	c, err := connect(plane.Config)
	must(t, err)
	return testCluster{plane, c}
}

func (s testCluster) deployment(t *testing.T, target component) *appsv1.Deployment {
	t.Helper()
	d, err := s.AppsV1().Deployments(target.namespace).Get(t.Context(), target.name, metav1.GetOptions{})
	must(t, err)
	return d
}

func TestInstallation(t *testing.T) {
	ctx, hub := t.Context(), startCluster(t, "hub", controlplane.Start)

	t.Run("kubectl applies the bases, and their pods pass Pod Security restricted", func(t *testing.T) {
		tools, err := binaries.EnsureTools(ctx, nil)
		must(t, err)
		for base, target := range map[string]component{"hub": hubComponent, "spoke": agentComponent} {
			out, err := exec.CommandContext(ctx, tools.Kubectl, "--kubeconfig", hub.Kubeconfig, "--cache-dir", t.TempDir(),
				"apply", "--warnings-as-errors", "-k", "../../../deploy/"+base).CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			limited, cancel := withDefaultTimeout(ctx)
			defer cancel()
			must(t, hub.awaitRollout(limited, target))
		}
	})

	t.Run("their pods leave the user ID to the platform", hub.testNoFixedUser)
	t.Run("only the hub's cluster namespaces refuse pods", hub.testClusterNamespacesAdmitNoPod)

	t.Run("a bad image is named at once, and a good image fixes it", func(t *testing.T) {
		must(t, Hub(ctx, hub.Config, HubOptions{Image: "example.com/flotilla:missing"}))
		err := WaitHub(ctx, hub.Config)
		wantError(t, err, "ImagePullBackOff", "--image")
		if _, ok := errors.AsType[NotReadyError](err); !ok || strings.Contains(err.Error(), "timed out") {
			t.Errorf("got %v, want an early NotReadyError", err)
		}
		must(t, Hub(ctx, hub.Config, HubOptions{Image: testImage}))
		must(t, WaitHub(ctx, hub.Config))
	})

	t.Run("a repeat changes nothing", func(t *testing.T) {
		before := hub.deployment(t, hubComponent)
		must(t, Hub(ctx, hub.Config, HubOptions{}))
		if after := hub.deployment(t, hubComponent); after.Generation != before.Generation {
			t.Errorf("the Deployment changed to %+v", after.Spec)
		}
	})

	t.Run("view, edit and admin cover the workloads and no more", func(t *testing.T) { testUserRoles(t, hub) })
}

func testUserRoles(t *testing.T, hub testCluster) {
	may := func(user, verb, resource string) bool {
		resource, subresource, _ := strings.Cut(resource, "/")
		review, err := hub.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: metav1.NamespaceDefault, Verb: verb, Group: v1alpha1.GroupVersion.Group, Resource: resource, Subresource: subresource,
			}},
		}, metav1.CreateOptions{})
		must(t, err)
		return review.Status.Allowed
	}
	for _, role := range []string{"view", "edit", "admin"} {
		user, writes := "has-"+role, role != "view"
		_, err := hub.RbacV1().RoleBindings(metav1.NamespaceDefault).Create(t.Context(), &rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: user},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
		}, metav1.CreateOptions{})
		must(t, err)
		must(t, wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			return may(user, "list", "bundles") && may(user, "create", "runners") == writes &&
				may(user, "create", "manifestworkloads") == (role == "admin"), nil
		}))
		for _, kind := range kinds.All() {
			deletes := writes && (role == "admin" || kind.Name != "ManifestWorkload")
			if !may(user, "watch", kind.Plural) || may(user, "delete", kind.Plural) != deletes ||
				may(user, "patch", kind.Plural+"/scale") != writes || may(user, "patch", kind.Plural+"/status") {
				t.Errorf("%s has the wrong rights to %s", role, kind.Plural)
			}
		}
		if may(user, "patch", "bundles") || may(user, "patch", "remoteclusters") {
			t.Errorf("%s may write the hub's objects", role)
		}
	}
}
