package revision_test

import (
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/engine/revision"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

func (h *hub) ytsaurus(name, master string) {
	h.RemoteYtsaurus[name] = kindtest.Parse[*v1alpha1.RemoteYtsaurus](h.T, `spec: {cellTag: 1, hostAddresses: [`+master+`]}`)
}

func execHub(t *testing.T) *hub {
	h := hubWithConfig(t)
	h.ytsaurus("yt", "ms-0")
	return h
}

func TestMissingInputIsNamed(t *testing.T) {
	for extra, want := range map[string]string{
		`configOverrides: {name: tuning}`: "ConfigMap team/tuning doesn't exist",
		`overrides: [{clusterNames: [nowhere], patch: {remoteClusterSpec: {name: other}}}]`: "RemoteYtsaurus team/other doesn't exist",
	} {
		_, err := execHub(t).try(workload(t, "RemoteExecNodes", kindtest.ExecNodes+`, `+extra))
		wantError[*revision.MissingError](t, err, want)
	}
}

func TestEditedInputRestartsOnlyItsPods(t *testing.T) {
	h := execHub(t)
	h.ytsaurus("other", "ms-1")
	u := workload(t, "RemoteExecNodes", kindtest.ExecNodes+`, overrides: [{`+inUS+`, patch: {remoteClusterSpec: {name: other}}}]`)
	before := h.build(u)
	h.ytsaurus("other", "ms-2")
	after := h.build(u)
	if !restarts(t, before, after, us) || restarts(t, before, after, eu) {
		t.Error("want a restart in the US only")
	}
	kindtest.Equal(t, before.ChangedInputs(&after.Content), `[RemoteYtsaurus/other]`)
}

func TestExecNodesDependOnTheClustersAddress(t *testing.T) {
	rev, elsewhere := execHub(t).build(workload(t, "RemoteExecNodes", kindtest.ExecNodes)), eu
	elsewhere.Cluster.Domain = "eu.example"
	if inputs := rev.ClusterInputs(eu); inputs == rev.ClusterInputs(us) || inputs == rev.ClusterInputs(elsewhere) {
		t.Error("the name or the domain is no input")
	}
	if len(rev.OnSpoke) > 0 {
		t.Errorf("the nodes' own config is expected on the spoke: %v", rev.OnSpoke)
	}
}

func TestPullSecretOfJobsUpdatesInPlace(t *testing.T) {
	rev := execHub(t).build(workload(t, "RemoteExecNodes", kindtest.ExecNodes+
		`, jobEnvironment: {cri: {criService: crio, imagePullSecret: {name: pull}}}`))
	if len(rev.PullSecrets) != 1 || len(rev.SecretVersions) != 0 {
		t.Errorf("got pull secrets %v and versions %v", rev.PullSecrets, rev.SecretVersions)
	}
}

func TestVolumesNameMakesNoPullSecret(t *testing.T) {
	const volume = `volumes: [{name: image-pull-secret, secret: {secretName: token}}]`
	for kind, spec := range map[string]string{
		"PodSpecWorkload": `podSpec: {containers: [{name: a, image: a}], ` + volume + `}`,
		"RemoteExecNodes": kindtest.ExecNodes + `, ` + volume,
	} {
		if rev := execHub(t).build(workload(t, kind, spec)); len(rev.PullSecrets) != 0 || len(rev.SecretVersions) != 1 {
			t.Errorf("%s: got pull secrets %v and versions %v", kind, rev.PullSecrets, rev.SecretVersions)
		}
	}
}

func TestOnlyEntriesThatExecNodesReadMakeARevision(t *testing.T) {
	const file = "ytserver-exec-node.yson"
	h, u := execHub(t), workload(t, "RemoteExecNodes", kindtest.ExecNodes+`, name: cpu, overrides: [
		{`+inUS+`, patch: {name: gpu}}, {patch: {configOverrides: {name: tuning}}}, {patch: {jobEnvironment: {cri: {criService: crio}}}}]`)
	h.configMap("tuning", "", "")
	before := h.build(u)
	for key, read := range map[string]bool{
		file: true, "yt-exec-node-gpu-config--" + file: true, "yt-exec-node-config-w--" + file: true,
		"crio.conf": true, "yt-exec-node-gpu-jobs-config--policy.json": true, "yt-exec-node-jobs-config-w--seccomp-privileged.json": true,
		"ytserver-master.yson": false, "yt-exec-node-other-config--" + file: false, "yt-exec-node-config-other--" + file: false,
	} {
		h.ConfigMaps["tuning"].Data = map[string]string{key: `{a = 1}`}
		if after := h.build(u); (after.ID != before.ID) != read || restarts(t, before, after, us) != read {
			t.Errorf("%s: revision %s became %s, want a restart: %t", key, before.ID, after.ID, read)
		}
	}
}

func TestSidecarStringIsPartOfThePod(t *testing.T) {
	rev := execHub(t).build(workload(t, "RemoteExecNodes", kindtest.ExecNodes+`, privileged: false, overrides: [{`+inUS+`, patch: {
		sidecars: ["{name: side, image: s, envFrom: [{secretRef: {name: token}}], securityContext: {privileged: true}}"]}}]`))
	if got, err := revision.Privileges(rendered(t, rev, eu)); got != "" || err != nil {
		t.Errorf("without the sidecar: %q, %v", got, err)
	}
	out := rendered(t, rev, us)
	if got, err := revision.Privileges(out); !strings.Contains(got, `container "side"`) || len(out.Secrets) != 1 {
		t.Errorf("with the sidecar: %q, %v, Secrets %v", got, err, out.Secrets)
	}
}

func TestReferenceThatOnlyACombinationMakesIsNotSilentlyDropped(t *testing.T) {
	rev := execHub(t).build(workload(t, "RemoteExecNodes", kindtest.ExecNodes+`, caRootBundle: {name: roots}, overrides: [
		{`+inUS+`, patch: {caRootBundle: {kind: Secret}}},
		{clusterNames: [eu-1], patch: {caRootBundle: {kind: ConfigMap}}},
		{patch: {caRootBundle: {name: token}}}]`))
	_, err := rev.Render(us)
	wantError[*revision.InvalidError](t, err, "spec.overrides[0] and spec.overrides[2] use Secret/token only when combined")
}

func TestConfigOverridesAreReadAtTheHubWithoutALabel(t *testing.T) {
	h, u := execHub(t), workload(t, "RemoteExecNodes", kindtest.ExecNodes+`, configOverrides: {name: tuning}`)
	h.configMap("tuning", "", "")
	h.ConfigMaps["tuning"].Data = nil
	before := h.build(u)
	h.ConfigMaps["tuning"].Data = map[string]string{"ytserver-exec-node.yson": `{rack="r1";}`}
	if after := h.build(u); !restarts(t, before, after, eu) || len(after.ConfigMaps) > 0 {
		t.Errorf("want a restart and no copy, got copies %v", after.ConfigMaps)
	}
}
