package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/kube/process"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

// The hub is a bare API server, so that a test can write any status that a controller might.
var (
	hub   *controlplane.Cluster
	admin client.Client
)

const hubImage = "example.com/flotilla:v1"

func TestMain(m *testing.M) {
	ctx := context.Background()
	var err error
	if hub, err = controlplane.StartAPIServer(ctx, controlplane.Options{Name: "hub", Progress: os.Stderr}); err == nil {
		if err = prepare(ctx); err == nil {
			m.Run()
		}
		err = errors.Join(err, hub.Stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func prepare(ctx context.Context) (err error) {
	// Keep the developer's own clusters and terminal settings out of the tests.
	if err := errors.Join(os.Setenv("KUBECONFIG", hub.Kubeconfig), os.Unsetenv("KUBERNETES_SERVICE_HOST"), os.Unsetenv("COLUMNS")); err != nil {
		return err
	}
	if err := install.Hub(ctx, hub.Config, install.HubOptions{Image: hubImage}); err != nil {
		return err
	}
	if admin, err = client.New(hub.Config, client.Options{Scheme: process.Scheme}); err != nil {
		return err
	}
	return setHubPods(ctx, 1)
}

func setHubPods(ctx context.Context, n int) error {
	return setPods(ctx, names.HubNamespace, names.Hub, n)
}

func setPods(ctx context.Context, namespace, name string, n int) error {
	deployment := &appsv1.Deployment{ObjectMeta: objectMeta(namespace, name)}
	return patchStatus(ctx, deployment, appsv1.DeploymentStatus{
		ObservedGeneration: 1000, Replicas: int32(n), UpdatedReplicas: int32(n), ReadyReplicas: int32(n), AvailableReplicas: int32(n),
	})
}

func patchStatus[S any](ctx context.Context, object client.Object, status S) error {
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	return admin.Status().Patch(ctx, object, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op":"add","path":"/status","value":%s}]`, value)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func objectMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// create creates an object, and deletes it after the test. Namespaces stay, because no controller would finish
// deleting them.
func create[O client.Object](t *testing.T, object O) O {
	t.Helper()
	if object.GetNamespace() != "" {
		must(t, client.IgnoreAlreadyExists(admin.Create(t.Context(), &corev1.Namespace{ObjectMeta: objectMeta("", object.GetNamespace())})))
	}
	must(t, admin.Create(t.Context(), object))
	t.Cleanup(func() { must(t, client.IgnoreNotFound(admin.Delete(context.WithoutCancel(t.Context()), object))) })
	return object
}

func readyCondition(reason, message string) []metav1.Condition {
	status := metav1.ConditionFalse
	if reason == v1alpha1.ReasonReady || reason == v1alpha1.ReasonHeartbeat {
		status = metav1.ConditionTrue
	}
	return []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.Now()}}
}

// asTenant returns the flag that acts as a user who may only view one namespace.
func asTenant(t *testing.T, namespace string) string {
	t.Helper()
	user := strings.ToLower(t.Name())
	create(t, &rbacv1.RoleBinding{
		ObjectMeta: objectMeta(namespace, user),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "flotilla-view"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	})
	eventually(t, "the binding to take effect", func() bool {
		r := run(t, "status -n "+namespace+" --as="+user)
		return r.code == 0 && !strings.Contains(r.out, "may not")
	})
	return " --as=" + user
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

type result struct {
	t         *testing.T
	line      string
	code      int
	out, errs string
}

func run(t *testing.T, line string, more ...string) result {
	t.Helper()
	var out, errs bytes.Buffer
	code := cli.Run(t.Context(), append(strings.Fields(line), more...), genericiooptions.IOStreams{Out: &out, ErrOut: &errs})
	t.Logf("$ kubectl flotilla %s\n%s%s", line, &out, &errs)
	return result{t: t, line: line, code: code, out: out.String(), errs: errs.String()}
}

// collapseSpace lets comparisons ignore alignment and wrapping.
func collapseSpace(s string) string { return strings.Join(strings.Fields(s), " ") }

func (r result) wants(code int, phrases ...string) result {
	r.t.Helper()
	if r.code != code {
		r.t.Errorf("%q exited with %d, want %d", r.line, r.code, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(collapseSpace(r.out+r.errs), collapseSpace(phrase)) {
			r.t.Errorf("%q doesn't say %q", r.line, phrase)
		}
	}
	return r
}

func (r result) lacks(phrases ...string) result {
	r.t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(r.out+r.errs, phrase) {
			r.t.Errorf("%q says %q", r.line, phrase)
		}
	}
	return r
}

// fits checks the output against 80 columns and a number of lines.
func (r result) fits(lines int) {
	r.t.Helper()
	for line := range strings.SplitSeq(r.out, "\n") {
		if utf8.RuneCountInString(line) > 80 {
			r.t.Errorf("%q has a line over 80 columns: %s", r.line, line)
		}
	}
	if got := strings.Count(r.out, "\n"); got > lines {
		r.t.Errorf("%q takes %d lines, want at most %d", r.line, got, lines)
	}
}
