package manifests_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/manifests"
)

const (
	pod = `template: {spec: {containers: [{name: c, image: v1}]}}`
	web = `deployment.apps/web: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {` + pod + `}}`
)

func database(more string) string {
	return `statefulset.apps/db: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {` + pod + `, volumeClaimTemplates: [{}], ` + more + `}}`
}

func TestCheck(t *testing.T) {
	var many []string
	for i := range 129 {
		many = append(many, fmt.Sprintf(`configmap/c%d: {apiVersion: v1, kind: ConfigMap, metadata: {name: c%[1]d}}`, i))
	}
	scaler := func(kind, target string) string {
		return strings.ToLower(kind) + `.example.com/s: {apiVersion: example.com/v1, kind: ` + kind + `, metadata: {name: s}, spec: {scaleTargetRef: {` + target + `}}}`
	}
	const divided = "divide: deployment.apps/web"
	for name, c := range map[string]struct{ objects, spec, want string }{
		"a Deployment":            {web, divided, ""},
		"its own namespace":       {`service/a: {apiVersion: v1, kind: Service, metadata: {name: a, namespace: team}}`, "", ""},
		"a name with a colon":     {`"clusterrole.rbac.authorization.k8s.io/a:b": {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "a:b"}}`, "", ""},
		"a kind that ends so":     {`allowlist.example.com/a: {apiVersion: example.com/v1, kind: AllowList, metadata: {name: a}}`, "", ""},
		"another's autoscaler":    {web + ", " + scaler("HorizontalPodAutoscaler", "kind: Deployment, name: redis"), divided, ""},
		"nothing":                 {``, "", "spec.objects: Invalid value: 0: should have at least 1"},
		"a Secret":                {`secret/a: {apiVersion: v1, kind: Secret, metadata: {name: a}}`, "", "spec.objects[secret/a]: Invalid value: a Secret can't be inline"},
		"a Namespace":             {`namespace/a: {apiVersion: v1, kind: Namespace, metadata: {name: a}}`, "", "spec.objects[namespace/a]: Forbidden"},
		"another namespace":       {`service/a: {apiVersion: v1, kind: Service, metadata: {name: a, namespace: b}}`, "", "spec.objects[service/a].metadata.namespace"},
		"Flotilla's own":          {`runner.flotilla.dev/a: {apiVersion: flotilla.dev/v1alpha1, kind: Runner, metadata: {name: a}}`, "", "Flotilla's own kinds"},
		"a wrong key":             {`service/b: {apiVersion: v1, kind: Service, metadata: {name: a}}`, "", "key must be service/a"},
		"a list":                  {`podlist/a: {apiVersion: v1, kind: PodList, metadata: {name: a}, items: []}`, "", "a List"},
		"no name":                 {`job.batch/: {apiVersion: batch/v1, kind: Job, metadata: {generateName: a-}}`, "", "metadata.name: Required"},
		"a path for a name":       {`service/../a: {apiVersion: v1, kind: Service, metadata: {name: ../a}}`, "", "metadata.name: Invalid"},
		"a path for a version":    {`service/a: {apiVersion: "v1?x", kind: Service, metadata: {name: a}}`, "", "apiVersion: Invalid"},
		"a number for a label":    {`service/a: {apiVersion: v1, kind: Service, metadata: {name: a, labels: {version: 1.5}}}`, "", "metadata.labels.version"},
		"an owner":                {`service/a: {apiVersion: v1, kind: Service, metadata: {name: a, ownerReferences: [{name: b}]}}`, "", "ownerReferences"},
		"the applier's binding":   {`rolebinding.rbac.authorization.k8s.io/flotilla-applier: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: flotilla-applier}}`, "", "the agent uses"},
		"a divide that isn't in":  {web, "divide: deployment.apps/other", "spec.divide"},
		"its autoscaler":          {web + ", " + scaler("HorizontalPodAutoscaler", "kind: Deployment, name: web"), divided, "it scales deployment.apps/web"},
		"KEDA's":                  {web + ", " + scaler("ScaledObject", "name: web"), divided, "it scales deployment.apps/web"},
		"an unreadable pod":       {strings.Replace(web, "image: v1", `securityContext: {privileged: "true"}`, 1), "", "containers[0].securityContext.privileged"},
		"a huge quantity":         {strings.Replace(web, "image: v1", `resources: {limits: {cpu: "1e-999999999"}}`, 1), "", "out of range"},
		"too many":                {strings.Join(many, ", "), "", "at most 128"},
		"too large":               {web + `, configmap/big: {data: {a: ` + strings.Repeat("x", 513<<10) + `}}`, "", "the largest is configmap/big"},
		"markup":                  {`configmap/a: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: "` + strings.Repeat("<", 200<<10) + `"}}`, "", ""},
		"too much markup":         {`configmap/a: {data: {a: "` + strings.Repeat("<", 240<<10) + `"}}`, "", "takes 241 KiB, but 1441 KiB as Kubernetes stores it"},
		"a claim":                 {`persistentvolumeclaim/a: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}}`, "", "spec.volumes: Required value: persistentvolumeclaim/a"},
		"an ephemeral claim":      {strings.Replace(web, "containers:", "volumes: [{name: v, ephemeral: {}}], containers:", 1), "", "spec.volumes: Required"},
		"claim templates":         {database(""), "", "spec.volumes: Required value: statefulset.apps/db"},
		"pinned":                  {database(""), "volumes: Pinned", ""},
		"pinned, and deleted":     {database("persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"), "volumes: Pinned", "would delete its claims"},
		"disposable, and deleted": {database("persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"), "volumes: Disposable", ""},
	} {
		w := kindtest.Parse[*v1alpha1.ManifestWorkload](t, `{metadata: {namespace: team}, spec: {objects: {`+c.objects+`}, `+c.spec+`}}`)
		if err := manifests.Check(w); (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %.300v, want %q", name, err, c.want)
		}
	}
}

func TestPatch(t *testing.T) {
	const base = `{divide: deployment.apps/web, objects: {` + web + `, widget.example.com/a: {apiVersion: example.com/v1, kind: Widget, spec: {parts: [{name: a}], size: 1}}}}`
	for name, c := range map[string]struct{ patch, key, want string }{
		"a built-in list merges": {`objects: {deployment.apps/web: {spec: {template: {spec: {containers: [{name: c, tty: true}]}}}}}`,
			"deployment.apps/web", `{template: {spec: {containers: [{name: c, image: v1, tty: true}]}}}`},
		"another list is replaced": {`objects: {widget.example.com/a: {spec: {parts: [{name: b}], size: null}}}`, "widget.example.com/a", `{parts: [{name: b}]}`},
		"a new key":                {`objects: {service/a: {spec: {}}}`, "", "can't add an object"},
		"a null":                   {`objects: {deployment.apps/web: null}`, "", "can't remove an object"},
		"a directive to delete":    {`objects: {deployment.apps/web: {$patch: delete}}`, "", "can't remove an object"},
		"the count":                {`objects: {deployment.apps/web: {spec: {replicas: 2}}}`, "", "the hub divides"},
		"another field":            {`divide: deployment.apps/other`, "", "only patch entries of objects"},
	} {
		fields := kindtest.Parse[map[string]any](t, base)
		patched, err := manifests.Patch(fields, kindtest.Parse[map[string]any](t, "{"+c.patch+"}"))
		kindtest.Equal(t, fields, base)
		if c.key == "" {
			if !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%s: got %v, want %q", name, err, c.want)
			}
			continue
		}
		objects, _ := patched["objects"].(map[string]any)
		object, _ := objects[c.key].(map[string]any)
		kindtest.Equal(t, object["spec"], c.want)
	}
}
