package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/cli/manifest"
)

// parseError returns "" if the source is accepted.
func parseError(source string) string {
	if _, err := manifest.Parse("f", strings.NewReader(source)); err != nil {
		return err.Error()
	}
	return ""
}

func TestNearMissesOfATypeAreRefused(t *testing.T) {
	for given, want := range map[string]string{
		"v1 CONFIGMAP":                                "f:2: CONFIGMAP a: there is no such kind; did you mean ConfigMap?",
		"v1 configmap":                                "f:2: configmap a: there is no such kind; did you mean ConfigMap?",
		"v1 Secrets":                                  "f:2: Secrets a: there is no such kind; did you mean Secret?",
		"v1 LIST":                                     "f:2: LIST a: there is no such kind; did you mean List?",
		"v1 Widget":                                   "f:2: Widget a: Kubernetes has no such kind in v1",
		"apps/v1 Deploymnet":                          "f:2: Deploymnet a: there is no such kind; did you mean Deployment?",
		"ate.dev/v1 Workerpool":                       "f:2: Workerpool a: there is no such kind; did you mean WorkerPool?",
		"keda.sh/v1alpha1 ScaledObjects":              "f:2: ScaledObjects a: there is no such kind; did you mean ScaledObject?",
		"flotilla.dev/v1alpha1 Remotecluster":         "f:2: Remotecluster a: Flotilla has no such kind; did you mean RemoteCluster?",
		"v1 'List '":                                  "f:2: kind must be one word with a capital, as in ConfigMap",
		"example.com/v1 widget":                       "f:2: kind must be one word with a capital, as in ConfigMap",
		"v2 ConfigMap":                                "f:1: ConfigMap a: unknown apiVersion; use v1",
		"core/v1 Secret":                              "f:1: Secret a: unknown apiVersion; use v1",
		"v1 Deployment":                               "f:1: Deployment a: unknown apiVersion; use apps/v1",
		"apps Deployment":                             "f:1: Deployment a: unknown apiVersion; use apps/v1",
		"extensions/v1beta1 Deployment":               "f:1: Deployment a: unknown apiVersion; use apps/v1",
		"batch/v1beta1 CronJob":                       "f:1: CronJob a: unknown apiVersion; use batch/v1",
		"rbac.authorization.k8.io/v1 Role":            "f:1: Role a: unknown apiVersion; use rbac.authorization.k8s.io/v1",
		"rbac.authorization.k8s.io/v1 ServiceAccount": "f:1: ServiceAccount a: unknown apiVersion; use v1",
		"flotila.dev/v1alpha1 RemoteCluster":          "f:1: RemoteCluster a: unknown apiVersion; use flotilla.dev/v1alpha1",
		"flotilla.dev/v1 Runner":                      "f:1: Runner a: unknown apiVersion; use flotilla.dev/v1alpha1",
		"ate.devv/v1 WorkerPool":                      "f:1: WorkerPool a: unknown apiVersion; use ate.dev/v1",

		"autoscaling/v1 HorizontalPodAutoscaler":   "",
		"events.k8s.io/v1 Event":                   "",
		"apiregistration.k8s.io/v1 APIService":     "",
		"networking.k8s.io/v1alpha1 FutureKind":    "",
		"serving.knative.dev/v1 Service":           "",
		"apps.kruise.io/v1beta1 StatefulSet":       "",
		"keda.sh/v1alpha1 ScaledJob":               "",
		"cluster.ytsaurus.tech/v1 RemoteDataNodes": "",
		"ate.dev/v9 WorkerPool":                    "",
	} {
		apiVersion, kind, _ := strings.Cut(given, " ")
		if got := parseError(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: a}\n", apiVersion, kind)); got != want {
			t.Errorf("%s gives %q, want %q", given, got, want)
		}
	}
}

func TestEveryObjectNeedsAName(t *testing.T) {
	for metadata, want := range map[string]string{
		"":                                      "f:1: Widget: metadata.name is missing",
		"metadata: a":                           "f:3: Widget: metadata.name is missing",
		"metadata:\n  Name: a":                  "f:3: Widget: metadata.name is missing",
		"metadata:\n  name:":                    "f:4: Widget: metadata.name is missing",
		"metadata:\n  name: ''":                 "f:4: Widget: metadata.name is missing",
		"metadata:\n  name: 7":                  "f:4: Widget: metadata.name must be text; put it in quotes",
		"metadata:\n  name: a/b":                "f:4: Widget a/b: metadata.name may not contain '/'",
		"metadata:\n  name: a\n  namespace: no": "f:5: Widget a: metadata.namespace must be text; put it in quotes",
		"metadata:\n  name: a\n  namespace: ..": "f:5: Widget a: metadata.namespace may not be '..'",
		"metadata:\n  generateName: a-":         "",
	} {
		if got := parseError("apiVersion: example.com/v1\nkind: Widget\n" + metadata); got != want {
			t.Errorf("%q gives %q, want %q", metadata, got, want)
		}
	}
}
