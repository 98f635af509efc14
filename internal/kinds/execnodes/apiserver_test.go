package execnodes_test

import (
	"encoding/json"
	"strings"
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/test/fleet/controlplane"
)

// server has the two CRDs, and refuses unknown fields as it does for kubectl.
type server struct{ client.Client }

func TestOnAnAPIServer(t *testing.T) {
	cluster, err := controlplane.StartAPIServer(t.Context(), controlplane.Options{Progress: t.Output()})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	const crds = "../../../deploy/hub/crds/flotilla.dev_"
	_, err = envtest.InstallCRDs(cluster.Config, envtest.CRDInstallOptions{
		Paths: []string{crds + "remoteexecnodes.yaml", crds + "remoteytsaurus.yaml"}, ErrorIfPathMissing: true,
	})
	must(t, err)
	types := runtime.NewScheme()
	must(t, scheme.AddToScheme(types))
	must(t, v1alpha1.AddToScheme(types))
	c, err := client.New(cluster.Config, client.Options{Scheme: types})
	must(t, err)
	s := server{client.WithFieldValidation(c, metav1.FieldValidationStrict)}

	t.Run("RemoteExecNodes are validated", s.validatesNodes)
	t.Run("RemoteYtsaurus is validated", s.validatesYtsaurus)
	t.Run("defaults and scale", s.defaultsAndScale)
	t.Run("Kubernetes accepts what is rendered", s.acceptsRendered)
	t.Run("the operator's samples need only another apiVersion", s.acceptsUpstream)
	t.Run("the manual's examples work", s.acceptsManual)
}

func manifest(t *testing.T, kind, spec string) *unstructured.Unstructured {
	t.Helper()
	u := kindtest.Parse[*unstructured.Unstructured](t, `{apiVersion: flotilla.dev/v1alpha1, kind: `+kind+`, metadata: {name: nodes, namespace: default}}`)
	u.Object["spec"] = kindtest.Parse[map[string]any](t, spec)
	return u
}

// expect creates u as a dry run. It wants an error that contains refusal, or no error if refusal is empty.
func (s server) expect(t *testing.T, u *unstructured.Unstructured, what, refusal string) {
	t.Helper()
	err := s.Create(t.Context(), u, client.DryRunAll)
	if (err == nil) != (refusal == "") || (err != nil && !strings.Contains(err.Error(), refusal)) {
		t.Errorf("%s\n got %v\nwant %q", what, err, refusal)
	}
}

func (s server) validatesNodes(t *testing.T) {
	for _, c := range append([]specCase{
		{everything, ""},
		{`{coreImage: null, image: i}`, ""},
		{`nativeTransport: {tlsInsecure: true}`, ""},
		{`structuredLoggers: [{name: a, category: A, enableDelivery: false}]`, ""},
		{`instanceCount: -1`, "spec.instanceCount"},
		{`instanceCount: 100001`, "spec.instanceCount"},
		{`minReadyInstanceCount: -1`, "spec.minReadyInstanceCount"},
		{`remoteClusterSpec: null`, "spec.remoteClusterSpec"},
		{`locations: null`, "spec.locations"},
		{`name: Upper`, "spec.name"},
		{`replicas: 1`, `unknown field "spec.replicas"`},
		{`clusterMaintenance: {shutdown: Some}`, "spec.clusterMaintenance.shutdown"},
		{thirdLocation(`Cache, path: /yt/a`), "spec.locations[2].locationType"},
		{thirdLocation(`Slots, path: /yt/a, quota: lots`), "spec.locations[2].quota"},
		{thirdLocation(`Slots, path: /yt/a, maxTrashMilliseconds: 1`), "spec.locations[2].maxTrashMilliseconds"},
		{`loggers: [{name: a, writerType: file, minLogLevel: loud}]`, "spec.loggers[0].minLogLevel"},
		{`jobEnvironment: {cri: {criService: docker}}`, "spec.jobEnvironment.cri.criService"},
		{`jobProxyLogManager: {directoryTraversalConcurrency: 9}`, "spec.jobProxyLogManager.directoryTraversalConcurrency"},
		{`monitoringPort: 0`, "spec.monitoringPort"},
	}, ruleViolations...) {
		s.expect(t, manifest(t, "RemoteExecNodes", asYAML(t, layered(t, c.change))), c.change, c.want)
	}
	long := manifest(t, "RemoteExecNodes", minimal)
	long.SetName(strings.Repeat("a", 64))
	s.expect(t, long, "a long name", "metadata.name")
}

func (s server) validatesYtsaurus(t *testing.T) {
	const primary = `primaryMaster: {cellTag: 1, hostAddresses: [a]}`
	for spec, refusal := range map[string]string{
		primary: "",
		`cellTag: 61440, hostAddresses: [a, a, 10.0.0.1, "[fd00::1]"], cellTagMasterCaches: 1`:           "",
		primary + `, cellTag: 1, masterCaches: {}, secondaryMasters: [{cellTag: 2, hostAddresses: [b]}]`: "",
		`hostAddresses: [a]`:                                 "spec.primaryMaster: Required",
		`cellTag: 1`:                                         "spec.hostAddresses: Required",
		`cellTag: 61441, hostAddresses: [a]`:                 "spec.cellTag",
		`cellTag: 1, hostAddresses: ["a:9010"]`:              "spec.hostAddresses[0]",
		primary + `, cellTag: 2`:                             "spec.cellTag",
		primary + `, cellID: 1-2-3`:                          "spec.cellID",
		`primaryMaster: {cellTag: 0, hostAddresses: [a]}`:    "spec.primaryMaster.cellTag",
		`primaryMaster: {cellTag: 1, hostAddresses: []}`:     "spec.primaryMaster.hostAddresses",
		`primaryMaster: {cellTag: 1, hostAddresses: [a, a]}`: "spec.primaryMaster.hostAddresses[1]: Duplicate",
		`primaryMaster: {cellTag: 1, cellID: 1-2-3-4, hostAddresses: [a]}, cellID: 1-2-3-5`:    "spec.cellID",
		primary + `, secondaryMasters: [{cellTag: 1, hostAddresses: [b]}]`:                     "spec.secondaryMasters",
		primary + `, secondaryMasters: [&b {cellTag: 2, hostAddresses: [b]}, *b]`:              "spec.secondaryMasters[1]: Duplicate",
		`cellTag: 1, hostAddresses: [a], secondaryMasters: [{cellTag: 1, hostAddresses: [b]}]`: "spec.secondaryMasters",
	} {
		s.expect(t, manifest(t, "RemoteYtsaurus", "{"+spec+"}"), spec, refusal)
	}
	for proxy, refusal := range map[string]string{
		`url: "https://yt.example.com", tokenSecretName: t, caConfigMapName: c`: "",
		`url: "http://[fd00::1]:80/yt/", tokenSecretName: t`:                    "",
		`url: yt.example.com, tokenSecretName: t`:                               "spec.httpProxy.url",
		`url: "https://user:password@yt.example.com", tokenSecretName: t`:       "spec.httpProxy.url",
		`url: "https://yt.example.com"`:                                         "spec.httpProxy.tokenSecretName",
	} {
		s.expect(t, manifest(t, "RemoteYtsaurus", "{"+primary+", httpProxy: {"+proxy+"}}"), proxy, refusal)
	}
	s.accepts(t, renderIn(t, withProxy(t, "caConfigMapName: ca, sidecarImage: mine"), specWith(t, withCRI)))
}

// admit returns u as the API server would store it.
func admit[T any](t *testing.T, s server, u *unstructured.Unstructured) *T {
	t.Helper()
	u.SetAPIVersion(v1alpha1.GroupVersion.String())
	u.SetNamespace(metav1.NamespaceDefault)
	must(t, s.Create(t.Context(), u, client.DryRunAll))
	data, err := u.MarshalJSON()
	must(t, err)
	stored := new(T)
	must(t, json.Unmarshal(data, stored))
	return stored
}

func (s server) defaultsAndScale(t *testing.T) {
	const sparse = `{loggers: [{name: a, writerType: file}], jobProxyLogManager: {}, jobEnvironment: {cri: {}, runtime: {nvidia: {}}}}`
	w := admit[v1alpha1.RemoteExecNodes](t, s, manifest(t, "RemoteExecNodes", asYAML(t, layered(t, sparse))))
	kindtest.Equal(t, w.Status.ObservedGeneration, `-1`)
	kindtest.Equal(t, w.Spec.Locations[0].Medium, `default`)
	// Render doesn't depend on the API server's defaults. The exception is medium, which YTsaurus defaults in the same way.
	for i := range w.Spec.Locations {
		w.Spec.Locations[i].Medium = ""
	}
	if asYAML(t, renderIn(t, onCluster(), w.Spec.RemoteExecNodesFields).Output) != asYAML(t, renderWith(t, sparse).Output) {
		t.Errorf("the schema's defaults aren't Render's:\n%s", asYAML(t, w.Spec))
	}

	w.ObjectMeta = metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "scaled"}
	must(t, s.Create(t.Context(), w))
	scale := &autoscalingv1.Scale{}
	must(t, s.SubResource("scale").Get(t.Context(), w, scale))
	scale.Spec.Replicas += 7
	must(t, s.SubResource("scale").Update(t.Context(), w, client.WithSubResourceBody(scale)))
	must(t, s.Get(t.Context(), client.ObjectKeyFromObject(w), w))
	kindtest.Equal(t, w.Spec.InstanceCount, `7`)
}

// accepts dry-runs the objects, and the StatefulSet's pod, which the API server validates more strictly.
func (s server) accepts(t *testing.T, r result) {
	t.Helper()
	set := r.statefulSet()
	pod := &corev1.Pod{ObjectMeta: *set.Spec.Template.ObjectMeta.DeepCopy(), Spec: *set.Spec.Template.Spec.DeepCopy()}
	pod.Name = set.Name + "-99999"
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
	for _, claim := range set.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name})
	}
	for _, o := range append(r.Objects, pod) {
		o.SetNamespace(metav1.NamespaceDefault)
		must(t, s.Create(t.Context(), o, client.DryRunAll))
	}
}

func (s server) acceptsRendered(t *testing.T) {
	for _, change := range []string{
		minimal, everything,
		`{hostNetwork: true, jobEnvironment: {cri: {criService: crio}, runtime: {nvidia: {}}}, resources: {limits: {nvidia.com/gpu: 1}}}`,
		`{jobEnvironment: {cri: {}, isolated: false}, resources: {limits: {cpu: 1}}, jobResources: {requests: {cpu: 4}}}`,
		`{volumeMounts: [{name: data, mountPath: /yt, mountPropagation: Bidirectional}], jobEnvironment: {cri: {}}}`,
		`sidecars: ["{name: a, image: i, securityContext: {allowPrivilegeEscalation: false}}"]`,
	} {
		ctx := withPatches()
		ctx.Workload.Name = "1." + strings.Repeat("a", 61)
		s.accepts(t, renderIn(t, ctx, specWith(t, change)))
	}
}

// acceptsManifests takes a RemoteYtsaurus and its nodes through the API server, Render and the API server again.
func (s server) acceptsManifests(t *testing.T, documents []string) {
	t.Helper()
	ctx := onCluster()
	var all []*v1alpha1.RemoteExecNodes
	for _, document := range documents {
		switch u := kindtest.Parse[*unstructured.Unstructured](t, document); u.GetKind() {
		case "RemoteYtsaurus":
			ctx.Inputs.Ytsaurus[u.GetName()] = admit[v1alpha1.RemoteYtsaurus](t, s, u).Spec
		case "ConfigMap":
			ctx.Inputs.ConfigMaps = map[string]map[string]string{u.GetName(): kindtest.Parse[corev1.ConfigMap](t, document).Data}
		default:
			all = append(all, admit[v1alpha1.RemoteExecNodes](t, s, u))
		}
	}
	if len(all) == 0 {
		t.Error("found no RemoteExecNodes")
	}
	for _, w := range all {
		ctx.Workload.Name = w.Name
		s.accepts(t, renderIn(t, ctx, w.Spec.RemoteExecNodesFields))
	}
}

func (s server) acceptsUpstream(t *testing.T) {
	var samples []string
	for _, file := range upstream(t, "samples/*.yaml") {
		samples = append(samples, readFile(t, file))
	}
	s.acceptsManifests(t, samples)
	for _, file := range upstream(t, "golden/objects-*/input.yaml") {
		// This sample names a RuntimeClass, which must exist before a pod can use it.
		input := strings.Replace(readFile(t, file), "  runtimeClassName: global-runtime-class\n", "", 1)
		s.acceptsManifests(t, strings.Split(input, "\n---\n"))
	}
}

func (s server) acceptsManual(t *testing.T) {
	var documents []string
	for block := range strings.SplitSeq(readFile(t, "../../../docs/exec-nodes.md"), "```") {
		if source, ok := strings.CutPrefix(block, "yaml\napiVersion:"); ok {
			documents = append(documents, strings.Split("apiVersion:"+source, "\n---\n")...)
		}
	}
	s.acceptsManifests(t, documents)
}
