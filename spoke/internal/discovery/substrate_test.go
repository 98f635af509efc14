package discovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/spoke/internal/connection"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

func TestSubstrateIsDiscoveredWithNoRightToReadCRDs(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := controlplane.StartAPIServer(t.Context(), controlplane.Options{Progress: t.Output()})
	must(err)
	t.Cleanup(func() { must(cluster.Stop()) })
	admin, err := client.New(cluster.Config, client.Options{})
	must(err)
	nobody := *cluster.Config
	nobody.Impersonate.UserName = "nobody"
	ctx, disconnect := context.WithCancelCause(t.Context())
	conn, err := connection.Dial(ctx, disconnect, &nobody)
	must(err)
	a := &APIs{conn: conn}

	// define gives a kind of ate.dev those versions and spec fields.
	define := func(kind, versions, fields string) {
		t.Helper()
		var entries []string
		for i, version := range strings.Fields(versions) {
			entries = append(entries, fmt.Sprintf(`{name: %s, served: true, storage: %t,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`, version, i == 0, fields))
		}
		crd := &unstructured.Unstructured{}
		must(yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %ss.ate.dev},
  spec: {group: ate.dev, scope: Namespaced, names: {plural: %[1]ss, kind: %s}, versions: [%s]}}`, strings.ToLower(kind), kind, strings.Join(entries, ", ")), crd))
		must(admin.Apply(ctx, client.ApplyConfigurationFromUnstructured(crd), client.FieldOwner("test")))
	}
	// serves also waits until the spoke shows the wanted version and fields.
	serves := func(kind, versions, fields, wantVersion, wantFields string) {
		t.Helper()
		define(kind, versions, fields)
		err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (done bool, err error) {
			a.PoolVersion, err = a.servedPoolVersion(ctx)
			a.refreshPoolSchema(ctx)
			return a.PoolVersion == wantVersion && slices.Equal(a.poolSchema.fields, strings.Fields(wantFields)), err
		})
		if err != nil {
			t.Fatalf("with %s in %s, the agent sees %+v: %v", kind, versions, a.WorkerPoolAPI(), err)
		}
	}
	const classes = `sandboxClasses: {type: array, items: {type: object, properties: {name: {type: string}}}}`
	serves("ActorTemplate", "v1alpha1 v2", `other: {type: string}`, "", "")
	serves("WorkerPool", "v1beta1 v1", `workerImage: {type: string}`, "v1", "workerImage")
	serves("WorkerPool", "v1beta1 v1", classes, "v1", "sandboxClasses sandboxClasses.name")
	serves("WorkerPool", "v1beta1 v1 v1alpha1", `ateomImage: {type: string}`, "v1alpha1", "ateomImage")

	if _, _, err := a.readPoolFields(ctx, a.poolSchema.etag); !errors.Is(err, errNotModified) {
		t.Errorf("an unchanged schema was sent again: %v", err)
	}

	must(a.probeSubstrate(ctx))
	define("WorkerPool", "v1beta1 v1 v1alpha1", `workerImage: {type: string}`)
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		return slices.Contains(a.WorkerPoolAPI().Fields, "workerImage"), a.probeSubstrate(ctx)
	})
	if cause := context.Cause(ctx); cause == nil || !strings.Contains(cause.Error(), "fields") {
		t.Errorf("new fields in the same version ended the connection with %v", cause)
	}
}
