package install

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/flotilla-fleet/flotilla/internal/auth/credentials"
	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// testOCM uses OCM's real CRDs, and plays its work agent.
func (p hubAndSpoke) testOCM(t *testing.T) {
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "open-cluster-management.io/api").Output()
	must(t, err)
	for _, pattern := range []string{"cluster/v1/*_managedclusters.crd.yaml", "work/v1/*_manifestworks.crd.yaml"} {
		files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), pattern))
		must(t, err)
		for _, file := range files {
			crd, err := os.ReadFile(file)
			must(t, err)
			p.hub.applyYAML(t, string(crd))
		}
	}
	p.hub.applyYAML(t, `[{apiVersion: v1, kind: Namespace, metadata: {name: eu-1}},
		{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, metadata: {name: eu-1}, spec: {hubAcceptsClient: true}}]`)

	_ = t.Run("a repeat keeps the settings", p.testOCMRepeat) &&
		t.Run("leave waits for the work agent, and a repeat finishes", p.testOCMLeave) &&
		t.Run("a join after an unfinished leave keeps its agent", p.testOCMTakeover)
}

func (p hubAndSpoke) joinOCM(t *testing.T, options JoinOptions) {
	t.Helper()
	options.Name = "eu-1"
	must(t, JoinOCM(t.Context(), p.hub.Config, options))
}

// work returns nil if there is no ManifestWork.
func (p hubAndSpoke) work(t *testing.T) *workv1.ManifestWork {
	t.Helper()
	stored, err := p.hub.manifestWorks("eu-1").Get(t.Context(), names.Agent, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	must(t, err)
	work, err := decode[workv1.ManifestWork](stored)
	must(t, err)
	return work
}

func manifestOf[T any](t *testing.T, work *workv1.ManifestWork, kind string) *T {
	t.Helper()
	object := new(T)
	for _, manifest := range work.Spec.Workload.Manifests {
		var is metav1.TypeMeta
		if must(t, json.Unmarshal(manifest.Raw, &is)); is.Kind == kind {
			must(t, json.Unmarshal(manifest.Raw, object))
		}
	}
	return object
}

func (p hubAndSpoke) patchWork(t *testing.T, patch string, subresource ...string) {
	t.Helper()
	_, err := p.hub.manifestWorks("eu-1").Patch(t.Context(), names.Agent, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	must(t, err)
}

// reportApplied answers the ManifestWork's present generation, as the work agent does.
func (p hubAndSpoke) reportApplied(t *testing.T, status metav1.ConditionStatus) {
	t.Helper()
	applied := fmt.Sprintf(`"conditions":[{"type":"Applied","status":%q,"observedGeneration":%d,"reason":"Tested","message":"hunter2",
		"lastTransitionTime":"2026-01-01T00:00:00Z"}]`, status, p.work(t).Generation)
	p.patchWork(t, `{"status":{`+applied+`,"resourceStatus":{"manifests":[{"resourceMeta":{"ordinal":0,"kind":"Secret","name":"flotilla-hub"},`+applied+`}]}}}`, "status")
}

// impatientUser interrupts a command once it says that it waits for OCM.
type impatientUser struct{ interrupt context.CancelFunc }

func (u impatientUser) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "Waiting for OCM") {
		u.interrupt()
	}
	return len(line), nil
}

func impatiently(t *testing.T) (context.Context, io.Writer) {
	ctx, interrupt := context.WithCancel(t.Context())
	t.Cleanup(interrupt)
	return ctx, impatientUser{interrupt}
}

func (p hubAndSpoke) leave(ctx context.Context, progress io.Writer) error {
	_, err := Leave(ctx, p.hub.Config, nil, LeaveOptions{Name: "eu-1", Progress: progress})
	return err
}

func (p hubAndSpoke) testOCMRepeat(t *testing.T) {
	want := func(settings string) {
		t.Helper()
		work := p.work(t)
		creds, err := credentials.FromSecret(manifestOf[corev1.Secret](t, work, "Secret"))
		must(t, err)
		agent := manifestOf[appsv1.Deployment](t, work, "Deployment").Spec.Template.Spec.Containers[0]
		labels := manifestOf[corev1.ConfigMap](t, work, "ConfigMap").Data["labels"]
		if got := fmt.Sprintf("%s [%s] %s %s [%s]", creds.Server, creds.Proxy, agent.Image, agent.Args[len(agent.Args)-1], labels); got != settings {
			t.Errorf("the ManifestWork has %q, want %q", got, settings)
		}
	}
	server := p.hub.Config.Host + "/chosen"
	p.joinOCM(t, JoinOptions{
		HubURL: server, HubProxy: new("http://localhost:3128"), SkipHubCheck: true,
		Image: "mirror.example/flotilla:v1", AllowNamespaces: []string{"ci"}, NamespaceLabels: new("mesh=on"),
	})
	p.joinOCM(t, JoinOptions{SkipHubCheck: true})
	want(server + " [http://localhost:3128] mirror.example/flotilla:v1 --allow-namespaces=ci [mesh=on]")
	p.joinOCM(t, JoinOptions{HubURL: p.hub.Config.Host, HubProxy: new(""), AllowNamespaces: []string{"*"}, NamespaceLabels: new("")})
	want(p.hub.Config.Host + " [] mirror.example/flotilla:v1 --allow-namespaces=* []")
}

func (p hubAndSpoke) testOCMLeave(t *testing.T) {
	p.joinOCM(t, JoinOptions{})
	p.reportApplied(t, metav1.ConditionTrue)
	wantError(t, p.leave(impatiently(t)), "work agent hasn't answered", "every Secret", "leave eu-1", "--spoke-context")
	if rc, err := p.hub.findRemoteCluster(t.Context(), "eu-1"); rc != nil || err != nil || p.work(t) == nil {
		t.Fatalf("got RemoteCluster %v and %v, want only the ManifestWork to remain", rc, err)
	}

	p.reportApplied(t, metav1.ConditionFalse)
	err := p.leave(impatiently(t))
	if wantError(t, err, "failed to apply Secret flotilla-hub"); strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Errorf("the error quotes the work agent, which may quote the Secret: %v", err)
	}

	p.reportApplied(t, metav1.ConditionTrue)
	p.patchWork(t, `{"metadata":{"finalizers":["`+workv1.ManifestWorkFinalizer+`"]}}`)
	must(t, p.leave(t.Context(), nil))
	if work := p.work(t); work.DeletionTimestamp == nil || work.Spec.DeleteOption.PropagationPolicy != workv1.DeletePropagationPolicyTypeForeground {
		t.Errorf("the ManifestWork is deleted at %v, with %+v", work.DeletionTimestamp, work.Spec.DeleteOption)
	}
	wantError(t, JoinOCM(t.Context(), p.hub.Config, JoinOptions{Name: "eu-1"}), "is being deleted")
	p.patchWork(t, `{"metadata":{"finalizers":null}}`)
	wantError(t, p.leave(t.Context(), nil), "there is no RemoteCluster")
}

func (p hubAndSpoke) testOCMTakeover(t *testing.T) {
	p.joinOCM(t, JoinOptions{})
	wantError(t, p.leave(impatiently(t)), "work agent hasn't answered")
	// The work agent returns, and becomes the owner of the agent's objects.
	p.reportApplied(t, metav1.ConditionTrue)
	ctx, progress := impatiently(t)
	wantError(t, p.join(ctx, JoinOptions{Progress: progress}), "work agent hasn't answered", "would remove the agent")
	if policy := p.work(t).Spec.DeleteOption.PropagationPolicy; policy != workv1.DeletePropagationPolicyTypeOrphan {
		t.Errorf("the delete policy is %s", policy)
	}
	p.reportApplied(t, metav1.ConditionTrue)
	must(t, p.join(t.Context(), JoinOptions{}))
	if p.work(t) != nil {
		t.Error("the ManifestWork remains")
	}
}
