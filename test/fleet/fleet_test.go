package fleet_test

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/test/fleet"
	"github.com/flotilla-fleet/flotilla/test/fleet/audit"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestBadSpokeNamesAreRefused(t *testing.T) {
	for name, want := range map[string]string{"hub": "is taken", "a": "is taken", "../b": "RFC 1123"} {
		_, err := fleet.Start(t.Context(), fleet.Options{Spokes: []fleet.SpokeSpec{{Name: "a"}, {Name: name}}})
		wantError(t, err, want)
	}
}

func TestFleet(t *testing.T) {
	ctx := t.Context()
	f, err := fleet.Start(ctx, fleet.Options{Spokes: fleet.DefaultSpokes()[:1], Audit: true, Progress: t.Output()})
	must(t, err)
	t.Cleanup(func() { _ = f.Stop() })
	spoke := f.Spoke("eu-1")

	t.Run("kubectl reaches each cluster and the plugin", func(t *testing.T) {
		for args, want := range map[string]string{
			"get remoteclusters -l region=eu -o name": "eu-1",
			"--context eu-1 get nodes -o name":        "eu-1-node-3",
			"flotilla clusters":                       "eu-1",
		} {
			if out, err := f.Kubectl(ctx, "", strings.Fields(args)...); err != nil || !strings.Contains(out, want) {
				t.Errorf("kubectl %s printed %q (%v), want %q in it", args, out, err, want)
			}
		}
		_, err := f.Kubectl(ctx, "", "get", "namespace", "absent")
		wantError(t, err, "NotFound")
	})

	t.Run("programs run as their service accounts", func(t *testing.T) {
		writes, err := f.Hub.Audit.Since(audit.Mark{})
		must(t, err)
		for _, user := range []string{fleet.HubUser, spoke.UserAtHub()} {
			if len(writes.By(user)) == 0 {
				t.Errorf("nothing was written as %s", user)
			}
		}
		config, err := spoke.Agent.Config(ctx)
		must(t, err)
		err = kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().Delete(ctx, "absent", metav1.DeleteOptions{})
		if !apierrors.IsForbidden(err) {
			t.Errorf("deleting a node as the agent gave %v, want Forbidden", err)
		}
	})

	t.Run("the agent reaches the hub only through its relay", func(t *testing.T) {
		wantError(t, f.Cut("eu-9"), "the spokes are eu-1")
		must(t, f.Cut("eu-1"))
		err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			var cluster v1alpha1.RemoteCluster
			err := f.Hub.Client.Get(ctx, client.ObjectKey{Name: "eu-1"}, &cluster)
			return !meta.IsStatusConditionTrue(cluster.Status.Conditions, "Ready"), err
		})
		must(t, err)
		must(t, f.Heal("eu-1"))
		must(t, install.WaitReady(ctx, f.Hub.Config, "eu-1"))
	})

	t.Run("programs restart", func(t *testing.T) {
		replica, err := f.Hub.NewReplica()
		must(t, err)
		must(t, replica.Start(ctx))
		for _, program := range []*fleet.Program{f.Hub.Controller, spoke.Agent} {
			wantError(t, program.Start(ctx), "already running")
			must(t, program.Stop())
			wantError(t, program.Start(ctx, "--no-such-flag"), "no-such-flag")
			must(t, program.Start(ctx))
			program.Kill()
			must(t, program.Revive(ctx))
			must(t, program.Revive(ctx))
		}
		must(t, replica.Stop())
		must(t, f.Err())
	})

	t.Run("the hub is restored and rebuilt", func(t *testing.T) {
		snapshot, err := f.Hub.Snapshot(ctx)
		must(t, err)
		_, err = f.Kubectl(ctx, "", "create", "namespace", "later")
		must(t, err)
		must(t, f.Hub.Restore(ctx, snapshot))
		_, err = f.Kubectl(ctx, "", "get", "namespace", "later")
		wantError(t, err, "NotFound")

		must(t, f.Hub.Rebuild(ctx))
		_, err = f.Kubectl(ctx, "", "get", "remotecluster", "eu-1")
		wantError(t, err, "NotFound")
		must(t, spoke.Join(ctx, spoke.JoinOptions()))
	})

	t.Run("a spoke is rebuilt and keeps its holds", func(t *testing.T) {
		must(t, spoke.Gate.Hold(ctx, "default"))
		must(t, spoke.Rebuild(ctx))
		_, err = f.Kubectl(ctx, "", "--context=eu-1", "get", "namespace", "flotilla-agent")
		wantError(t, err, "NotFound")
		_, err = f.Kubectl(ctx, "", "--context=eu-1", "run", "app", "--image=example.com/app")
		must(t, err)
		_, err = spoke.Gate.ReleaseOne(ctx, "default")
		must(t, err)
	})

	t.Run("a crash and a data race are reported", func(t *testing.T) {
		pid := f.Hub.Controller.PID()
		if pid == 0 {
			t.Fatal("the hub is not running")
		}
		must(t, syscall.Kill(pid, syscall.SIGKILL))
		must(t, wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			return f.Err() != nil, nil
		}))
		// A run that is killed while the race detector reports leaves nothing but its log.
		spoke.Agent.Kill()
		must(t, os.WriteFile(spoke.Agent.Log, []byte("WARNING: DATA RACE\nWrite at 0x1\n"), 0o600))
		err := f.Stop()
		wantError(t, err, "flotilla-hub exited by itself")
		wantError(t, err, "eu-1-flotilla-agent has a data race")
	})
}
