package controlplane_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
	"github.com/flotilla-fleet/flotilla/test/fleet/binaries"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBareAPIServer(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	cluster, err := controlplane.StartAPIServer(ctx, controlplane.Options{Dir: dir, Audit: true, Progress: t.Output()})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	admin := kubernetes.NewForConfigOrDie(cluster.Config).CoreV1()

	// The log trails the response, so a test waits for the entries it expects.
	awaitWrites := func(mark audit.Mark, want ...string) {
		t.Helper()
		var got []string
		err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			writes, err := cluster.Audit.Since(mark)
			got = nil
			for _, write := range writes {
				got = append(got, write.String())
			}
			return len(got) >= len(want), err
		})
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("audited %q (%v), want %q", got, err, want)
		}
	}

	_, err = admin.ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "nobody"}}, metav1.CreateOptions{})
	must(t, err)
	awaitWrites(audit.Mark{}, "create serviceaccounts default/nobody by admin (201)")
	mark, err := cluster.Audit.Mark()
	must(t, err)

	config, err := cluster.ServiceAccountConfig(ctx, "default", "nobody")
	must(t, err)
	nobody := kubernetes.NewForConfigOrDie(config).CoreV1()
	if _, err := nobody.Secrets("default").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing Secrets with no role gave %v, want Forbidden", err)
	}
	if err := nobody.Pods("default").Delete(ctx, "p", metav1.DeleteOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("deleting a pod with no role gave %v, want Forbidden", err)
	}
	awaitWrites(mark, "delete pods default/p by system:serviceaccount:default:nobody (403)")

	if _, err := controlplane.StartAPIServer(ctx, controlplane.Options{Dir: dir}); err == nil {
		t.Error("a second cluster started in the same folder")
	}
	if _, err := os.Stat(cluster.Kubeconfig); err != nil {
		t.Errorf("the refused cluster damaged the first: %v", err)
	}

	must(t, cluster.Stop())
	if err := cluster.Restart(ctx); err == nil {
		t.Error("a stopped cluster restarted")
	}
	if _, err := admin.Namespaces().List(ctx, metav1.ListOptions{}); err == nil {
		t.Error("the API server outlived Stop")
	}
	if _, err := os.Stat(cluster.Kubeconfig); !os.IsNotExist(err) {
		t.Errorf("the state outlived Stop: %v", err)
	}
	if _, err := os.Stat(filepath.Join(dir, "logs", "cluster-kube-apiserver.log")); err != nil {
		t.Errorf("the log is gone: %v", err)
	}
}

func TestFailedStartQuotesTheLog(t *testing.T) {
	bin, dir := t.TempDir(), t.TempDir()
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"} {
		must(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\necho unknown flag\nexit 2\n"), 0o700))
	}
	t.Setenv(binaries.KubernetesBinEnv, bin)

	_, err := controlplane.Start(t.Context(), controlplane.Options{Name: "eu-1", Dir: dir, Progress: t.Output()})
	if err == nil || !strings.Contains(err.Error(), "eu-1's kube-apiserver exited") || strings.Count(err.Error(), "unknown flag") != 1 {
		t.Errorf("got %v, want the program's name and, once, its output", err)
	}
	if left, _ := os.ReadDir(filepath.Join(dir, "state")); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
}
