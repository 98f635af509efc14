package apply

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

func parse[T any](t *testing.T, text string) (parsed T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &parsed); err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestServiceLoss(t *testing.T) {
	want := parse[corev1.ServiceSpec](t, "type: ClusterIP, ports: [{port: 80}, {port: 81, protocol: TCP}]")
	for live, loss := range map[string]string{
		"type: ClusterIP, ports: [{port: 80, protocol: TCP}]":    "",
		"type: LoadBalancer, ports: [{port: 80, protocol: TCP}]": "it has type LoadBalancer, and would become ClusterIP",
		"type: NodePort":     "it has type NodePort, and would become ClusterIP",
		"type: ExternalName": "it has type ExternalName, and would become ClusterIP",
		"type: ClusterIP, ports: [{port: 443, protocol: TCP}]": "it would lose port 443/TCP",
		"type: ClusterIP, ports: [{port: 80, protocol: UDP}]":  "it would lose port 80/UDP",
		"type: ClusterIP, externalIPs: [192.0.2.1]":            "it would lose its externalIPs",
		"type: ClusterIP, clusterIP: None":                     "only one of the two is headless",
	} {
		if got := serviceLoss(new(parse[corev1.ServiceSpec](t, live)), &want); got != loss {
			t.Errorf("%s: got %q, want %q", live, got, loss)
		}
	}
}

func TestAJobThatIsGoneRunsAgainOnlyIfItWasSeenUnfinished(t *testing.T) {
	job := func(hash, condition string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: parse[map[string]any](t,
			`metadata: {annotations: {`+hashAnnotation+`: `+hash+`}}, status: {conditions: [{type: `+condition+`, status: "True", message: why}]}`)}
	}
	started, finished := v1alpha1.JobRun{Hash: "a"}, v1alpha1.JobRun{Hash: "a", Finished: true}
	failed := v1alpha1.JobRun{Hash: "a", Finished: true, Failure: "why"}
	for name, c := range map[string]struct {
		run  v1alpha1.JobRun
		last *unstructured.Unstructured
		want *v1alpha1.JobRun
	}{
		"completed":               {started, job("a", "Complete"), &finished},
		"failed":                  {started, job("a", "Failed"), &failed},
		"failed before a restart": {failed, nil, &failed},
		"unseen":                  {started, nil, &started},
		"only its predecessor":    {started, job("b", "Failed"), &started},
		"deleted while running":   {started, job("a", "Suspended"), nil},
	} {
		if diff := cmp.Diff(c.want, afterDeletion(c.run, c.last)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestCouldMakeUnseenPods(t *testing.T) {
	for ref, want := range map[v1alpha1.ObjectReference]bool{
		{APIVersion: "apps/v1", Kind: "Deployment"}:                                           false,
		{APIVersion: "v1", Kind: "ServiceAccount"}:                                            false,
		{APIVersion: "policy/v1", Kind: "PodDisruptionBudget"}:                                false,
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding"}:                     true,
		{APIVersion: "admissionregistration.k8s.io/v1", Kind: "MutatingWebhookConfiguration"}: true,
		{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout"}:                                 true,
		{APIVersion: "apps/v2", Kind: "Deployment"}:                                           true,
	} {
		if got := couldMakeUnseenPods(&object{ObjectReference: ref}); got != want {
			t.Errorf("%s of %s: got %t", ref.Kind, ref.APIVersion, got)
		}
	}
}
