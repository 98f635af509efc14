package execnodes_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

// outline gives each container's name, privileged setting, extra variables and mounts.
func (r result) outline() []string {
	var lines []string
	for _, containers := range [][]corev1.Container{r.pod().InitContainers, r.pod().Containers} {
		for _, c := range containers {
			words := []string{c.Name}
			if p := c.SecurityContext.Privileged; p != nil && *p {
				words = append(words, "privileged")
			}
			for _, v := range c.Env {
				if !strings.HasPrefix(v.Name, "K8S_") {
					words = append(words, v.Name)
				}
			}
			for _, m := range c.VolumeMounts {
				words = append(words, m.MountPath)
			}
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return lines
}

func TestContainers(t *testing.T) {
	const (
		common = " /yt /config_template /config"
		tools  = " CONTAINERD_ADDRESS CONTAINERD_NAMESPACE CONTAINER_RUNTIME_ENDPOINT"
		roots  = " SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE"
	)
	unprivileged := func(rest ...string) []string {
		return append([]string{"prepare-locations" + common, "postprocess-config" + common}, rest...)
	}
	for source, want := range map[string][]string{
		`privileged: null`: {"prepare-locations privileged" + common, "postprocess-config privileged" + common, "ytserver privileged" + common},
		`jobEnvironment: {cri: {}, runtime: {nvidia: {}}}`: unprivileged(
			"ytserver"+tools+common, "jobs privileged YT_GPU_PROVIDER"+tools+common+" /config/containerd"),
		`jobEnvironment: {cri: {criService: crio, imagePullSecret: {name: p}}, isolated: false}`: unprivileged(
			"ytserver CONTAINER_RUNTIME_ENDPOINT" + common + " /config/image-pull-secret /config/crio"),
		`jobEnvironment: {cri: {criService: none}}`: unprivileged("ytserver" + common),
		`{caRootBundle: {name: r}, caBundle: {name: c}, nativeTransport: {tlsSecret: {name: s}, tlsClientSecret: {name: c}}}`: {
			"prepare-locations" + roots + common + " /etc/ssl/certs", "postprocess-config" + roots + common + " /etc/ssl/certs",
			"ytserver" + roots + common + " /etc/ssl/certs /tls/ca_bundle /tls/bus_secret /tls/bus_client_secret",
		},
	} {
		if diff := cmp.Diff(want, renderWith(t, `privileged: false`, source).outline()); diff != "" {
			t.Errorf("%s, -want +got:\n%s", source, diff)
		}
	}
}

func TestUsersContainers(t *testing.T) {
	r := renderWith(t, withCRI, `
initContainers: ["{name: first, image: i, volumeMounts: [{name: config, mountPath: /c}]}"]
sidecars:
- "{name: plain, image: i, env: [{name: CONTAINERD_NAMESPACE, value: 7}]}"
- "{name: own, image: i, securityContext: {privileged: false}}"
- "{name: modest, image: i, securityContext: {allowPrivilegeEscalation: false}}"`)
	lines := r.outline()
	const tools = " CONTAINERD_ADDRESS CONTAINERD_NAMESPACE CONTAINER_RUNTIME_ENDPOINT"
	want := []string{"first privileged /c", "plain privileged CONTAINERD_NAMESPACE CONTAINERD_ADDRESS CONTAINER_RUNTIME_ENDPOINT", "own" + tools, "modest" + tools}
	if diff := cmp.Diff(want, append(lines[:1], lines[5:]...)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	kindtest.Equal(t, r.container("plain").Env[0], `{name: CONTAINERD_NAMESPACE, value: "7"}`)
}

func TestCommandsAndPorts(t *testing.T) {
	r := renderWith(t, `
entrypointWrapper: [nice, "$(K8S_POD_NAME)"]
monitoringPort: 8000
readinessProbeParams: {periodSeconds: 3}
volumeMounts: [{name: data, mountPath: /yt, mountPropagation: Bidirectional}]
jobEnvironment: {cri: {criService: crio, monitoringPort: 8001, entrypointWrapper: [wrap]}}`)
	server, jobs := r.container("ytserver"), r.container("jobs")
	kindtest.Equal(t, server.Command, `[nice, "$(K8S_POD_NAME)", /usr/bin/ytserver-node, --config, /config/ytserver-exec-node.yson]`)
	kindtest.Equal(t, server.Ports, `[{name: metrics, containerPort: 8000, protocol: TCP}, {name: rpc, containerPort: 9029, protocol: TCP}]`)
	kindtest.Equal(t, server.ReadinessProbe, `{httpGet: {path: /orchid/service, port: metrics}, periodSeconds: 3}`)
	kindtest.Equal(t, server.VolumeMounts[0].MountPropagation, `Bidirectional`)
	kindtest.Equal(t, append(jobs.Command, jobs.Args...), `[wrap, crio, --config, /config/crio/crio.conf, --config-dir, ""]`)
	kindtest.Equal(t, jobs.VolumeMounts[0].MountPropagation, `HostToContainer`)
	kindtest.Equal(t, jobs.TerminationMessagePolicy, `FallbackToLogsOnError`)
	kindtest.Equal(t, r.service(false).Spec.Ports, `[
  {name: ytsaurus-metrics, protocol: TCP, port: 10000, targetPort: 8000}, {name: cri-metrics, protocol: TCP, port: 10026, targetPort: 8001}]`)

	r = renderWith(t, `jobEnvironment: {cri: {monitoringPort: 0}}`)
	jobs = r.container("jobs")
	kindtest.Equal(t, append(jobs.Command, jobs.Args...), `[tini, --, containerd, --config, /config/containerd/containerd.toml]`)
	if len(jobs.Ports) != 0 || len(r.service(false).Spec.Ports) != 1 {
		t.Errorf("port 0 left %v and %v", jobs.Ports, r.service(false).Spec.Ports)
	}
}

func TestResources(t *testing.T) {
	const node = `{requests: {cpu: 1}, limits: {cpu: 2, memory: 1Gi}}`
	for _, c := range []struct{ spec, container, want string }{
		{`jobResources: {requests: {cpu: 3}, limits: {cpu: 4, nvidia.com/gpu: 1}}`, "ytserver", `{requests: {cpu: 4}, limits: {cpu: 6, memory: 1Gi, nvidia.com/gpu: 1}}`},
		{`jobResources: {requests: {cpu: 3, memory: 4Gi}}`, "ytserver", `{requests: {cpu: 4, memory: 4Gi}, limits: {cpu: 5, memory: 5Gi}}`},
		{`jobResources: {limits: {cpu: 64}}`, "ytserver", `{requests: {cpu: 1}, limits: {cpu: 66, memory: 1Gi}}`},
		{`jobResources: {requests: {cpu: 1}}`, "ytserver", `{requests: {cpu: 2}, limits: {cpu: 2, memory: 1Gi}}`},
		{`{resources: {requests: {cpu: 4}}, jobResources: {limits: {cpu: 3}}}`, "ytserver", `{requests: {cpu: 4}, limits: {cpu: 7}}`},
		{`{resources: {requests: {a.io/b: 1}, limits: {a.io/b: 1}}, jobResources: {limits: {a.io/b: 2}}}`, "ytserver", `{requests: {a.io/b: 3}, limits: {a.io/b: 3}}`},
		{`{resources: {}, jobResources: {limits: {cpu: 3}}}`, "ytserver", `{limits: {cpu: 3}}`},
		{`{jobResources: {limits: {cpu: 3}}, jobEnvironment: {cri: {}, isolated: false}}`, "ytserver", `{requests: {cpu: 1}, limits: {cpu: 5, memory: 1Gi}}`},
		{`jobResources: {limits: {cpu: 3}}`, "prepare-locations", node},
		{`{jobResources: {limits: {cpu: 3}}, jobEnvironment: {cri: {}}}`, "ytserver", node},
		{`{jobResources: {limits: {cpu: 3}}, jobEnvironment: {cri: {}}}`, "jobs", `{limits: {cpu: 3}}`},
		{`jobEnvironment: {cri: {}}`, "jobs", `{requests: {cpu: 0, memory: 0}, limits: {cpu: 2, memory: 1Gi}}`},
	} {
		t.Run(c.spec, func(t *testing.T) {
			kindtest.Equal(t, renderWith(t, "resources: "+node, c.spec).container(c.container).Resources, c.want)
		})
	}
}

func TestCertificateSources(t *testing.T) {
	volumes := renderWith(t, `{caRootBundle: {name: r, key: all.pem}, caBundle: {kind: Secret, name: c, key: k, items: [{key: a, path: ca.crt}]}}`).pod().Volumes
	kindtest.Equal(t, volumes[3:], `
- {name: ca-root-bundle, configMap: {name: r, items: [{key: all.pem, path: ca-certificates.crt}]}}
- {name: ca-bundle, secret: {secretName: c, items: [{key: a, path: ca.crt}]}}`)
}

func TestMetadataAndNetwork(t *testing.T) {
	r := renderWith(t, `{name: gpu, hostNetwork: true, podLabels: {a: b}, podAnnotations: {both: pod}, extraPodAnnotations: {both: extra}}`)
	const selector = `yt_component: nodes-yt-exec-node-gpu, flotilla.dev/kind: RemoteExecNodes, flotilla.dev/name: nodes`
	set := r.statefulSet()
	kindtest.Equal(t, r.Selector, `{`+selector+`}`)
	kindtest.Equal(t, r.service(true).Spec, `{clusterIP: None, publishNotReadyAddresses: true, selector: {`+selector+`}}`)
	kindtest.Equal(t, set.Spec.Template.ObjectMeta, `{annotations: {both: pod}, labels: {a: b, `+selector+`, ytsaurus.tech/cluster-name: home,
  app.kubernetes.io/name: yt-exec-node, app.kubernetes.io/component: yt-exec-node-gpu, app.kubernetes.io/part-of: yt-home, app.kubernetes.io/managed-by: flotilla}}`)
	kindtest.Equal(t, set.Spec.PodManagementPolicy, `Parallel`)
	kindtest.Equal(t, set.Spec.Replicas, `null`)
	kindtest.Equal(t, set.Spec.Template.Spec.DNSPolicy, `ClusterFirstWithHostNet`)
	for _, o := range r.Objects {
		monitoring := o.GetLabels()["yt_metrics"] == "true"
		if (o.GetAnnotations()["both"] == "extra") == monitoring || o.GetNamespace() != "team" {
			t.Errorf("%s/%s has annotations %v", o.GetNamespace(), o.GetName(), o.GetAnnotations())
		}
	}
}

func TestPodLabelsMayNameAnotherManager(t *testing.T) {
	set := renderWith(t, `podLabels: {app.kubernetes.io/managed-by: Helm}`).statefulSet()
	kindtest.Equal(t, set.Spec.Template.Labels[v1alpha1.LabelManagedBy], `Helm`)
	kindtest.Equal(t, set.Labels[v1alpha1.LabelManagedBy], `flotilla`)
}

func TestRenderingIsPure(t *testing.T) {
	f := specWith(t, everything)
	before, first := asYAML(t, f), renderIn(t, withPatches(), f)
	want := asYAML(t, first.Output)
	// The hub rewrites references in place.
	for _, v := range first.pod().Volumes {
		if v.Secret != nil {
			v.Secret.SecretName = "copy"
		}
	}
	first.pod().ImagePullSecrets[0].Name = "copy"
	for range 10 {
		if diff := cmp.Diff(want, asYAML(t, renderIn(t, withPatches(), f).Output)); diff != "" || asYAML(t, f) != before {
			t.Fatalf("rendering changed the spec, or its own output:\n%s", diff)
		}
	}
}

func TestSummarize(t *testing.T) {
	const running, pending = v1alpha1.ReleaseRunning, v1alpha1.ReleasePending
	const allReady = `desiredReplicas: 4, replicas: 4, readyReplicas: 4, updatedReplicas: 4`
	for _, c := range []struct {
		minReady, status string
		want             v1alpha1.ReleaseStatus
	}{
		{"null", allReady, running},
		{"9", allReady, running},
		{"null", `desiredReplicas: 0`, running},
		{"0", `desiredReplicas: 4`, running},
		{"null", `desiredReplicas: 4, replicas: 4, readyReplicas: 3, updatedReplicas: 4`, pending},
		{"3", `desiredReplicas: 4, replicas: 3, readyReplicas: 3, updatedReplicas: 3`, running},
		{"2", `desiredReplicas: 4, replicas: 4, readyReplicas: 3, updatedReplicas: 2`, pending},
		{"2", `desiredReplicas: 4, replicas: 4, readyReplicas: 4, updatedReplicas: 2`, running},
		{"null", `desiredReplicas: 3, replicas: 4, readyReplicas: 4, updatedReplicas: 4`, pending},
		{"null", allReady + `, observedGeneration: -1`, pending},
		{"null", allReady + `, conditions: [{type: Stalled, status: "True"}]`, pending},
	} {
		w := kindtest.Parse[*v1alpha1.RemoteExecNodes](t, `{spec: {minReadyInstanceCount: `+c.minReady+`}, status: {releaseStatus: Running, `+c.status+`}}`)
		if execnodes.Summarize(w); w.Status.ReleaseStatus != c.want {
			t.Errorf("at least %s of {%s}: got %s", c.minReady, c.status, w.Status.ReleaseStatus)
		}
	}
}
