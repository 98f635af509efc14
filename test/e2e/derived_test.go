package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/test/internal/check"
)

// specEdit is an object's kind, and its spec before and after an edit.
type specEdit struct{ kind, before, after string }

// derivedFieldEdits change a field from which the API server derives another. They are keyed by the object's name.
func derivedFieldEdits() map[string]specEdit {
	const (
		deploy, set, daemons = "apps/v1 Deployment", "apps/v1 StatefulSet", "apps/v1 DaemonSet"
		service              = "v1 Service"
		plain                = "containers: [{name: c, image: 'app:1'}]"
		port                 = "selector: {app: x}, ports: [{port: 80}]"
	)
	pods := func(spec string) string {
		return "selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}, spec: {nodeSelector: {pool: none}, " + spec + "}}"
	}
	idle := func(spec string) string { return "replicas: 0, " + pods(spec) }
	container := func(fields string) string { return idle("containers: [{name: c, image: 'app:1', " + fields + "}]") }
	cron := func(spec string) string {
		return "schedule: '@yearly', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, " + spec + "}}}}"
	}
	const hostPorts = "containers: [{name: c, image: 'app:1', ports: [{containerPort: 80}]}]"
	return map[string]specEdit{
		"account":       {deploy, idle(plain + ", serviceAccountName: a"), idle(plain)},
		"alias-removed": {deploy, idle(plain + ", serviceAccount: a"), idle(plain)},
		"alias-changed": {set, idle(plain + ", serviceAccount: a"), idle(plain + ", serviceAccount: b")},
		"cron":          {"batch/v1 CronJob", cron("containers: [{name: c, image: app}], serviceAccountName: a"), cron(plain)},
		"to-latest": {
			deploy, idle(plain + ", initContainers: [{name: i, image: 'app:1'}]"),
			idle("containers: [{name: c, image: 'app:latest'}], initContainers: [{name: i, image: app}]"),
		},
		"from-latest":    {daemons, pods("containers: [{name: c, image: app}]"), pods(plain)},
		"host-network":   {deploy, idle(hostPorts + ", hostNetwork: true"), idle(hostPorts)},
		"limits":         {deploy, container("resources: {limits: {cpu: 1}}"), container("resources: {limits: {cpu: 2}}")},
		"probe":          {deploy, container("readinessProbe: {httpGet: {port: 80}}"), container("readinessProbe: {grpc: {port: 80}}")},
		"default-volume": {deploy, idle(plain + ", volumes: [{name: v}]"), idle(plain + ", volumes: [{name: v, configMap: {name: c}}]")},
		"volume":         {deploy, idle(plain + ", volumes: [{name: v, configMap: {name: c}}]"), idle(plain + ", volumes: [{name: v, secret: {secretName: s}}]")},
		"recreate":       {deploy, idle(plain), idle(plain) + ", strategy: {type: Recreate}"},
		"set-on-delete":  {set, idle(plain), idle(plain) + ", updateStrategy: {type: OnDelete}"},
		"set-rolling":    {set, idle(plain), idle(plain) + ", updateStrategy: {type: RollingUpdate}"},
		"on-delete":      {daemons, pods(plain), pods(plain) + ", updateStrategy: {type: OnDelete}"},
		"gains-egress":   {"networking.k8s.io/v1 NetworkPolicy", "podSelector: {}", "podSelector: {}, egress: [{ports: [{port: 53}]}]"},
		"loses-egress":   {"networking.k8s.io/v1 NetworkPolicy", "podSelector: {}, egress: [{ports: [{port: 53}]}]", "podSelector: {}"},
		"target-port":    {service, "selector: {app: x}, ports: [{port: 80, targetPort: 81}]", port},
		"port":           {service, "selector: {app: x}, ports: [{port: 81}]", port},
		"affinity":       {service, port + ", sessionAffinity: ClientIP", port},
		"balancer":       {service, port + ", type: LoadBalancer, externalTrafficPolicy: Local", port},
		"node-ports":     {service, port + ", type: LoadBalancer", port + ", type: LoadBalancer, allocateLoadBalancerNodePorts: false"},
		"external-name":  {service, port, "type: ExternalName, externalName: example.com"},
		"families":       {service, port + ", ipFamilyPolicy: PreferDualStack", port},
		"gains-selector": {service, "clusterIP: None", port + ", clusterIP: None"},
		"loses-selector": {service, port + ", clusterIP: None", "clusterIP: None"},
	}
}

func objectYAML(kind, name, spec string) string {
	apiVersion, kind, _ := strings.Cut(kind, " ")
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}", apiVersion, kind, name, spec)
}

// matchesFreshCreate is nil if an object on eu-1 has the spec that the API server would give it in a create.
func (e *testEnv) matchesFreshCreate(manifest string) error {
	e.Helper()
	fresh := &unstructured.Unstructured{}
	e.Must(yaml.Unmarshal([]byte(manifest), &fresh.Object))
	live := fresh.DeepCopy()
	if err := e.spoke(eu1).Get(e.ctx, e.key(fresh.GetName()), live); err != nil {
		return err
	}
	fresh.SetNamespace(e.ns)
	fresh.SetName("fresh")
	e.Must(e.spoke(eu1).Create(e.ctx, fresh, client.DryRunAll))
	for _, obj := range []*unstructured.Unstructured{live, fresh} {
		unstructured.RemoveNestedField(obj.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(obj.Object, "spec", "clusterIPs")
	}
	if err := check.Equal(live.Object["spec"], fresh.Object["spec"]); err != nil {
		return fmt.Errorf("%s: %w", live.GetName(), err)
	}
	return nil
}

func TestAnEditedManifestEqualsAFreshOne(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	var before, after []string
	for name, edit := range derivedFieldEdits() {
		before, after = append(before, objectYAML(edit.kind, name, edit.before)), append(after, objectYAML(edit.kind, name, edit.after))
	}
	// Nothing gives a LoadBalancer an address here, so the workload never turns ready.
	w := e.applyManifests(onEU1, before...)
	w.awaitProblem(eu1, v1alpha1.ProblemObjectUnhealthy)
	e.applyManifests(onEU1, after...)
	pending := slices.Clone(after)
	e.Eventually("each object is as if it were new", func() (errs error) {
		pending = slices.DeleteFunc(pending, func(manifest string) bool {
			err := e.matchesFreshCreate(manifest)
			errs = errors.Join(errs, err)
			return err == nil
		})
		return errs
	})

	// The API server would accept this edit, and leave the Service headless.
	e.applyManifests(onEU1, objectYAML("v1 Service", "gains-selector", "selector: {app: x}, ports: [{port: 80}]"))
	w.awaitProblem(eu1, v1alpha1.ProblemImmutableField, "Service gains-selector", "spec.clusterIP")
}

func TestAnEditedRunnerLosesItsAccountAndPullPolicy(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	e.openNamespace(eu1)
	e.applyOn(eu1, runnerAccount)
	w := e.create("Runner", "w", "image: v1, serviceAccountName: runner, initContainers: [{name: i, image: 'app:latest'}], "+onEU1)
	w.awaitReady(shares{eu1: 1})
	w.edit("serviceAccountName: null, initContainers: [{name: i, image: 'app:1'}]")
	w.awaitReady(shares{eu1: 1})
	pod := w.pods(eu1)[0].Spec
	e.Must(check.Equal(pod.ServiceAccountName, "default"), check.Equal(pod.InitContainers[0].ImagePullPolicy, "IfNotPresent"))

	// Release 1 left the old values, with no manager. They are reported, and only an edit may restart pods for them.
	e.editDeployment(`{"spec":{"template":{"spec":{"serviceAccountName":"runner","initContainers":[{"name":"i","imagePullPolicy":"Always"}]}}}}`)
	e.Eventually("the fields have no manager", func() error {
		d := get[appsv1.Deployment](e, e.spoke(eu1), "w")
		d.ManagedFields = slices.DeleteFunc(d.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "someone" })
		return e.spoke(eu1).Update(e.ctx, d)
	})
	stale := get[appsv1.Deployment](e, e.spoke(eu1), "w").Spec.Template
	w.edit("replicas: 2")
	w.awaitReady(shares{eu1: 2})
	w.awaitAddedFields("w: serviceAccountName")
	e.Must(check.Equal(get[appsv1.Deployment](e, e.spoke(eu1), "w").Spec.Template, stale))

	w.edit("image: v2")
	w.awaitReady(shares{eu1: 2})
	w.awaitAddedFields()
	pod = w.pods(eu1)[0].Spec
	e.Must(check.Equal(pod.ServiceAccountName, "default"), check.Equal(pod.InitContainers[0].ImagePullPolicy, "IfNotPresent"))
}
