package manual

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/hub"
	"github.com/flotilla-fleet/flotilla/internal/cli/install"
	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
	"github.com/flotilla-fleet/flotilla/internal/kinds"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

const execNodes = `{apiVersion: flotilla.dev/v1alpha1, kind: RemoteYtsaurus, metadata: {name: home}, spec: {primaryMaster: {cellTag: 1, hostAddresses: [master]}}}
---
apiVersion: flotilla.dev/v1alpha1
kind: RemoteExecNodes
metadata: {name: nodes}
spec:
  remoteClusterSpec: {name: home}
  coreImage: example.com/ytsaurus:25.2
  resources: {limits: {cpu: 1, memory: 2Gi}}
  locations: [{locationType: ChunkCache, path: /yt/chunks}, {locationType: Slots, path: /yt/slots}, {locationType: ImageCache, path: /yt/images}]
  volumes: [{name: data, emptyDir: {sizeLimit: 20Gi}}]
  volumeMounts: [{name: data, mountPath: /yt}]
`

// surroundings complete the blocks that show only part of a manifest, by page. Such a block goes last, with that indent.
var surroundings = map[string]struct{ before, indent string }{
	"docs/config.md":     {"apiVersion: flotilla.dev/v1alpha1\nkind: PodSpecWorkload\nmetadata: {name: shop}\n", ""},
	"docs/exec-nodes.md": {execNodes, "  "},
	"docs/ytsaurus-network.md": {
		execNodes + "  configOverrides: {name: patches}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: patches}\ndata:\n", "  ",
	},
}

func TestEveryManifestPassesTheAPIServerAndTheHub(t *testing.T) {
	h := startHub(t)
	for _, path := range filesIn(t, "examples", ".yaml", ".yml", ".json") {
		t.Run(path, func(t *testing.T) { must(t, h.check(t.Context(), read(t, path))) })
	}
	for _, p := range pages(t) {
		for _, b := range p.blocks {
			if b.language == "yaml" || b.language == "yml" {
				t.Run(fmt.Sprintf("%s:%d", p.path, b.line), func(t *testing.T) { must(t, h.check(t.Context(), complete(t, p, b))) })
			}
		}
	}

	const runner = "apiVersion: flotilla.dev/v1alpha1\nkind: Runner\nmetadata: {name: ci}\nspec: {image: a, %s}"
	for fault, want := range map[string]string{"replica: 2": "spec.replica", "overrides: [{patch: {imag: b}}]": v1alpha1.ReasonInvalidSpec} {
		if err := h.check(t.Context(), fmt.Sprintf(runner, fault)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the check should catch %q, and gives: %v", fault, err)
		}
	}
}

func complete(t *testing.T, p page, b block) string {
	t.Helper()
	var first metav1.TypeMeta
	must(t, yaml.Unmarshal([]byte(b.text), &first))
	if first.Kind != "" {
		return b.text
	}
	around, known := surroundings[p.path]
	if !known {
		t.Fatal("the block has no kind: make it a whole manifest, or add its page to surroundings")
	}
	return around.before + around.indent + strings.ReplaceAll(b.text, "\n", "\n"+around.indent)
}

// hubWithoutSpokes has no spokes, so it judges each workload and starts no pod.
type hubWithoutSpokes struct{ client.Client }

func startHub(t *testing.T) hubWithoutSpokes {
	t.Helper()
	log.SetLogger(logr.Discard())
	cluster, err := controlplane.StartAPIServer(t.Context(), controlplane.Options{Progress: t.Output()})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	must(t, install.Hub(t.Context(), cluster.Config, install.HubOptions{}))
	ended := make(chan error, 1)
	go func() { ended <- hub.Run(t.Context(), cluster.Config, hub.Options{}) }()
	t.Cleanup(func() { must(t, <-ended) })
	c, err := client.New(cluster.Config, client.Options{FieldValidation: metav1.FieldValidationStrict})
	must(t, err)
	return hubWithoutSpokes{c}
}

// check creates the manifests in a namespace of their own, and returns the API server's or the hub's objection.
func (h hubWithoutSpokes) check(ctx context.Context, manifests string) error {
	documents, err := manifest.Parse("manifest", strings.NewReader(manifests))
	if err != nil {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "manual-"}}
	if err := h.Create(ctx, namespace); err != nil {
		return err
	}
	for _, document := range documents {
		object := document.Object
		object.SetNamespace(namespace.Name)
		if err := h.Create(ctx, object.DeepCopy(), client.DryRunAll); err != nil {
			return err
		}
		// Without Open Cluster Management, the hub would stop at this field and check no other.
		unstructured.RemoveNestedField(object.Object, "spec", "placement", "ocmPlacement")
		if err := h.Create(ctx, object); err != nil {
			return err
		}
	}
	for _, document := range documents {
		kind := document.Object.GetKind()
		if _, isWorkload := kinds.Named(kind); isWorkload || kind == "ResourceBundleState" {
			if err := h.verdict(ctx, document.Object); err != nil {
				return fmt.Errorf("%s %s: %w", kind, document.Object.GetName(), err)
			}
		}
	}
	return nil
}

// verdict waits for the Stalled condition. A missing input may only not have reached the hub's cache yet.
func (h hubWithoutSpokes) verdict(ctx context.Context, object *unstructured.Unstructured) error {
	fault := errors.New("the hub hasn't judged it")
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 90*time.Second, true, func(ctx context.Context) (bool, error) {
		if err := h.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
			return false, err
		}
		conditions, _, err := unstructured.NestedSlice(object.Object, "status", "conditions")
		for _, item := range conditions {
			if c, _ := item.(map[string]any); c["type"] == v1alpha1.ConditionStalled {
				if fault = nil; c["status"] != string(metav1.ConditionFalse) {
					fault = fmt.Errorf("%s: %s", c["reason"], c["message"])
				}
				return c["reason"] != v1alpha1.ReasonMissingInput, nil
			}
		}
		return false, err
	})
	return errors.Join(fault, err)
}
