package wrap_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/cli/wrap"
)

// exported adds what every API server does.
func exported(object string) string {
	return "{status: {phase: Any}, " + strings.Replace(object[1:], "metadata: {", `metadata: {uid: u, resourceVersion: "7", generation: 2, creationTimestamp: "2026-01-01T00:00:00Z", `, 1)
}

func TestAnExportLosesWhatItsClusterAssigned(t *testing.T) {
	const template = `template: {metadata: {creationTimestamp: null, annotations: {kubectl.kubernetes.io/restartedAt: now}}, spec: {dnsPolicy: ClusterFirst, containers: [{name: a, image: a, resources: {}}]}}`
	// The parts between < and > must go.
	for key, object := range map[string]string{
		"deployment.apps/web": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, annotations: {team: a<, deployment.kubernetes.io/revision: "4",
			kubectl.kubernetes.io/last-applied-configuration: "{}">}}, spec: {<replicas: 2, >` + template + `}}`,
		"service/balanced": `{apiVersion: v1, kind: Service, metadata: {name: balanced<, finalizers: [service.kubernetes.io/load-balancer-cleanup]>}, spec: {type: LoadBalancer,
			<clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ipFamilies: [IPv4], healthCheckNodePort: 30002, >ports: [{port: 80<, nodePort: 30001>}]}}`,
		"service/headless": `{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None<, clusterIPs: [None]>}}`,
		"service/applied": `{apiVersion: v1, kind: Service, metadata: {name: applied<, annotations: {kubectl.kubernetes.io/last-applied-configuration:
			'{"spec":{"ports":[{"port":80,"nodePort":30080},{"port":81}]}}'}>}, spec: {ports: [{port: 80, nodePort: 30080}, {port: 81<, nodePort: 30001>}]}}`,
		"service/managed": `{apiVersion: v1, kind: Service, metadata: {name: managed<, managedFields: [{fieldsV1: {"f:spec": {"f:ports": {'k:{"port":80,"protocol":"TCP"}': {"f:nodePort": {}}}}}}]>},
			spec: {ports: [{port: 80, protocol: TCP, nodePort: 30080}, {port: 80, protocol: UDP<, nodePort: 30001>}]}}`,
		"persistentvolumeclaim/data": `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data<, annotations: {pv.kubernetes.io/bind-completed: "yes",
			volume.kubernetes.io/selected-node: n1}>}, spec: {storageClassName: fast<, volumeName: pvc-1>}}`,
		"job.batch/once": `{apiVersion: batch/v1, kind: Job, metadata: {name: once<, labels: {job-name: once, controller-uid: u}>}, spec: {<selector: {matchLabels: {batch.kubernetes.io/controller-uid: u}}, >
			template: {metadata: {labels: {app: a<, batch.kubernetes.io/controller-uid: u, batch.kubernetes.io/job-name: once>}}}}}`,
		"job.batch/manual": `{apiVersion: batch/v1, kind: Job, metadata: {name: manual}, spec: {manualSelector: true, selector: {matchLabels: {job-name: a}}, template: {metadata: {labels: {job-name: a}}}}}`,
	} {
		var kept strings.Builder
		for i, part := range strings.FieldsFunc(object, func(r rune) bool { return r == '<' || r == '>' }) {
			if i%2 == 0 {
				kept.WriteString(part)
			}
		}
		r := mustWrap(t, wrap.Options{Volumes: v1alpha1.VolumesPinned}, exported(strings.NewReplacer("<", "", ">", "").Replace(object)))
		wantObject(t, r, key, kept.String())
		wantPhrases(t, r.Notes, "flotilla.dev/adopt=true")
		if unsure := strings.Contains(fmt.Sprint(r.Notes), "nodePort 30001"); unsure != (key == "service/balanced") {
			t.Errorf("%s has the notes %q", key, r.Notes)
		}
	}
}

func TestWhatPeopleWroteStays(t *testing.T) {
	const service = "{apiVersion: v1, kind: Service, metadata: {name: s, finalizers: [example.com/f]}, spec: {clusterIP: 10.0.0.10, ports: [{port: 80, nodePort: 30080}]}}"
	wantObject(t, mustWrap(t, wrap.Options{}, service), "service/s", service)
}

func TestAnExportLosesWhatEachClusterMakes(t *testing.T) {
	core := func(kind, name, rest string) string {
		return exported(fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}, %s}", kind, name, rest))
	}
	r := mustWrap(t, wrap.Options{Volumes: v1alpha1.VolumesDisposable},
		exported(strings.Replace(db, "replicas: 2", "volumeClaimTemplates: [{metadata: {name: data}}]", 1)),
		core("Pod", "db-0, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: u, controller: true}]", ""),
		core("PersistentVolumeClaim", "data-db-0", ""), core("PersistentVolumeClaim", "data-db-backup", ""),
		core("Service", "db", "spec: {selector: {app: db}}"), core("Endpoints", "db", ""),
		core("Service", "external", "spec: {}"), core("Endpoints", "external", ""),
		core("Service", "kubernetes", ""), core("ConfigMap", "kube-root-ca.crt", ""), core("ServiceAccount", "default", ""), core("Event", "e", ""),
		core("Secret", "token", "type: kubernetes.io/service-account-token"), core("Secret", "release", "type: helm.sh/release.v1"),
		core("Secret", "password, annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}", "type: Opaque"),
	)
	wantKeys(t, r, "endpoints/external persistentvolumeclaim/data-db-backup service/db service/external statefulset.apps/db")
	wantPhrases(t, r.Notes, "pod/db-0, persistentvolumeclaim/data-db-0, endpoints/db: controllers", "Left out secret/token", "Left out secret/release")
	if len(r.Secrets) != 1 || len(r.Secrets[0].GetAnnotations()) > 0 || r.Secrets[0].GetUID() != "" {
		t.Errorf("the Secrets are %v", r.Workload.Spec.Secrets)
	}
}
