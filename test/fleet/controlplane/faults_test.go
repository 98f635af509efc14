package controlplane_test

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

func TestFaults(t *testing.T) {
	ctx := t.Context()
	cluster, err := controlplane.StartAPIServer(ctx, controlplane.Options{Audit: true, Progress: t.Output()})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	// One client serves throughout, as the address and the credentials never change.
	core := kubernetes.NewForConfigOrDie(cluster.Config).CoreV1()
	accounts := core.ServiceAccounts("default")

	create := func(t *testing.T, name string) *corev1.ServiceAccount {
		t.Helper()
		created, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		must(t, err)
		return created
	}
	wantStored := func(t *testing.T, want ...*corev1.ServiceAccount) {
		t.Helper()
		list, err := accounts.List(ctx, metav1.ListOptions{})
		must(t, err)
		same := func(a corev1.ServiceAccount, b *corev1.ServiceAccount) bool {
			return a.UID == b.UID && a.ResourceVersion == b.ResourceVersion
		}
		if !slices.EqualFunc(list.Items, want, same) {
			t.Fatalf("stored %v, want %v", list.Items, want)
		}
	}

	older := create(t, "a")
	snapshot, err := cluster.Snapshot(ctx)
	must(t, err)
	newer := create(t, "b")

	t.Run("a paused server hangs", func(t *testing.T) {
		must(t, cluster.Pause(ctx))
		brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		if _, err := accounts.List(brief, metav1.ListOptions{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the call to hang", err)
		}
		must(t, cluster.Resume())
		wantStored(t, older, newer)
	})

	t.Run("a halted server refuses and loses nothing", func(t *testing.T) {
		latest := create(t, "c")
		cluster.Halt()
		// The first call may still meet the old connection.
		must(t, wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := accounts.List(ctx, metav1.ListOptions{})
			return errors.Is(err, syscall.ECONNREFUSED), nil
		}))
		must(t, cluster.Restart(ctx))
		wantStored(t, older, newer, latest)
		if writes, err := cluster.Audit.Since(audit.Mark{}); err != nil || len(writes) < 2 {
			t.Errorf("the audit log has %v (%v), want the writes from before the restart", writes, err)
		}
	})

	t.Run("a restore goes back in time", func(t *testing.T) {
		if cluster.Restore(ctx, controlplane.Snapshot{}) == nil {
			t.Fatal("restored a snapshot that was never taken")
		}
		must(t, cluster.Restore(ctx, snapshot))
		wantStored(t, older)
	})

	t.Run("a rebuilt cluster is another", func(t *testing.T) {
		before, err := core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		must(t, err)
		config, err := cluster.ServiceAccountConfig(ctx, "default", "a")
		must(t, err)
		must(t, cluster.Rebuild(ctx))
		wantStored(t)
		if after, err := core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{}); err != nil || after.UID == before.UID {
			t.Errorf("kube-system has UID %s (%v), want a new one", after.UID, err)
		}
		create(t, "a")
		if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().Pods("").List(ctx, metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
			t.Errorf("a token from before got %v, want Unauthorized", err)
		}
	})
}
