package revision_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/protocol/capacity"
)

const runnerWithVolumes = `image: r, volumes: [{name: work, emptyDir: {}}, {name: tmp, emptyDir: {}}],
	volumeMounts: [{name: work, mountPath: /work}, {name: tmp, mountPath: /tmp}],
	initContainers: [{name: first, image: a, args: [go]}, {name: second, image: b}]`

func renderedPod(t *testing.T, rev *revision.Revision, target revision.Target) (pod corev1.PodSpec, privileges string) {
	t.Helper()
	rendered, err := rev.Render(target)
	must(t, err)
	template, err := revision.Pod(rendered)
	must(t, err)
	privileges, err = revision.Privileges(rendered)
	must(t, err)
	return template.Spec, privileges
}

func TestAnOverrideMergesARunnersListsByKey(t *testing.T) {
	rev := newHub(t).build(workload(t, "Runner", runnerWithVolumes+`, lifecycle: {preStop: {sleep: {seconds: 5}}}, overrides: [{`+inUS+`, patch: {
		lifecycle: {preStop: {$patch: replace, exec: {command: [stop]}}},
		volumes: [{name: work, $retainKeys: [name, persistentVolumeClaim], persistentVolumeClaim: {claimName: work}}],
		volumeMounts: [{mountPath: /work, readOnly: true}], initContainers: [{name: first, image: mirror/a}]}}]`))
	pod, _ := renderedPod(t, rev, us)
	kindtest.Equal(t, pod.Volumes, `[{name: work, persistentVolumeClaim: {claimName: work}}, {name: tmp, emptyDir: {}}]`)
	kindtest.Equal(t, pod.Containers[0].VolumeMounts, `[{name: work, mountPath: /work, readOnly: true}, {name: tmp, mountPath: /tmp}]`)
	kindtest.Equal(t, pod.Containers[0].Lifecycle, `preStop: {exec: {command: [stop]}}`)
	kindtest.Equal(t, pod.InitContainers, `[{name: first, image: mirror/a, args: [go]}, {name: second, image: b}]`)
}

func TestAnOverrideThatBreaksARunnersPodIsNamed(t *testing.T) {
	for patch, want := range map[string]string{
		`volumes: [{name: work, $patch: delete}]`:       "spec.volumeMounts[/work].name",
		`volumes: [{name: work, hostPath: {path: /w}}]`: "add $retainKeys",
		`initContainers: [{name: frist, args: [stop]}]`: "spec.initContainers: Required value: every container needs an image, and frist has none",
		`initContainers: [{name: runtime, image: i}]`:   "the name runtime is the main container's",
	} {
		_, err := newHub(t).try(workload(t, "Runner", runnerWithVolumes+`, overrides: [{`+inUS+`, patch: {`+patch+`}}]`))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "overrides[0]") {
			t.Errorf("%s: got %v, want the override and %q", patch, err, want)
		}
	}
}

func TestPodSecurityChecksARunnersFields(t *testing.T) {
	for patch, want := range map[string]string{
		`volumes: [{name: host, hostPath: {path: /data}}]`:                     "hostPath",
		`securityContext: {privileged: true}`:                                  `"runtime"`,
		`initContainers: [{name: first, securityContext: {privileged: true}}]`: `"first"`,
		`podSecurityContext: {seccompProfile: {type: Unconfined}}`:             "seccompProfile",
		`lifecycle: {preStop: {httpGet: {host: elsewhere.example, port: 80}}}`: "lifecycle",
	} {
		rev := newHub(t).build(workload(t, "Runner", runnerWithVolumes+`, overrides: [{`+inUS+`, patch: {`+patch+`}}]`))
		_, plain := renderedPod(t, rev, eu)
		if _, got := renderedPod(t, rev, us); plain != "" || !strings.Contains(got, want) {
			t.Errorf("%s: got %q with the override and %q without, want %s with it", patch, got, plain, want)
		}
	}
}

func TestARunnersVolumesAndInitContainersBringTheirConfig(t *testing.T) {
	h := newHub(t)
	h.configMap("settings", "true", "a")
	h.secret("key", "true", "a")
	h.secret("token", "true", "a")
	u := workload(t, "Runner", `image: r, initContainers: [{name: register, image: i, envFrom: [{secretRef: {name: token}}]}],
		volumes: [{name: a, configMap: {name: settings}}, {name: b, secret: {secretName: key}}]`)
	copyNames := func() []string {
		pod, _ := renderedPod(t, h.build(u), eu)
		return []string{pod.Volumes[0].ConfigMap.Name, pod.Volumes[1].Secret.SecretName, pod.InitContainers[0].EnvFrom[0].SecretRef.Name}
	}
	before := copyNames()
	h.configMap("settings", "true", "b")
	h.secret("key", "true", "b")
	h.secret("token", "true", "b")
	for i, name := range copyNames() {
		if name == before[i] {
			t.Errorf("the pod still names %s after an edit", name)
		}
	}
}

func TestFitCountsARunnersInitContainers(t *testing.T) {
	pod, _ := renderedPod(t, newHub(t).build(workload(t, "Runner", `image: r, resources: {requests: {cpu: 1, memory: 1Gi}}, initContainers: [
		{name: unpack, image: i, resources: {limits: {memory: 4Gi}}},
		{name: cache, image: i, restartPolicy: Always, resources: {requests: {cpu: 500m}}}]`)), eu)
	kindtest.Equal(t, capacity.Requests(&pod), `{cpu: 1500, memory: 4294967296, pods: 1}`)
}
