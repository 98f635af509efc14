package execnodes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

// A specCase is a change to the minimal spec, and the start of the error that it causes.
type specCase struct{ change, want string }

// ruleViolations break the CRD's rules. Both the API server and the hub must refuse them.
var ruleViolations = []specCase{
	{`coreImage: ""`, "spec.coreImage: Required"},
	{`locations: [{locationType: Slots, path: /yt/s}]`, "spec.locations"},
	{`locations: [{locationType: ChunkCache, path: /yt/c}]`, "spec.locations"},
	{`nativeTransport: {}`, "spec.nativeTransport.tlsSecret: Required"},
	{`nativeTransport: {tlsRequired: true, tlsInsecure: true}`, "spec.nativeTransport.tlsSecret: Required"},
	{`nativeTransport: {tlsRequired: true, tlsSecret: {name: s}}`, "spec.nativeTransport.tlsClientSecret: Required"},
	{`jobEnvironment: {runtime: {nvidia: {}, metax: {}}}`, "spec.jobEnvironment.runtime"},
	{`timbertruck: {}`, "spec.timbertruck: Forbidden"},
	{`structuredLoggers: [{name: a, category: A, enableDelivery: true}]`, "spec.structuredLoggers[0].enableDelivery: Forbidden"},
	{`structuredLoggers: [{name: a}]`, "spec.structuredLoggers[0].category"},
	{`structuredLoggers: [{name: a, category: A, categoriesFilter: {type: include, values: [B]}}]`, "spec.structuredLoggers[0].category"},
	{`volumes: [{name: data}, {name: data}]`, "spec.volumes[1]"},
	{`jobProxyLoggers: [{name: a, writerType: file}, {name: a, writerType: file}]`, "spec.jobProxyLoggers[1]"},
	{thirdLocation(`Logs, path: /yt/logs/`), "spec.locations[2].path"},
}

func thirdLocation(rest string) string {
	return "locations: [{locationType: ChunkCache, path: /yt/c}, {locationType: Slots, path: /yt/s}, {locationType: " + rest + "}]\n"
}

func secondMount(rest string) string {
	return "volumeMounts: [{name: data, mountPath: /yt/in}, {" + rest + "}]\n"
}

func TestErrorsNameTheirField(t *testing.T) {
	const cri = "jobEnvironment: {cri: {}}"
	for _, c := range append([]specCase{
		{`remoteClusterSpec: {name: gone}`, `spec.remoteClusterSpec.name: Not found: "gone"`},
		{`remoteClusterSpec: {name: hostless}`, "spec.remoteClusterSpec.name: Invalid"},
		{`remoteClusterSpec: {name: huge}`, "spec: Invalid value: can't write ytserver-exec-node.yson: longer than"},
		{`serviceAccountName: Nodes`, `spec.serviceAccountName: Invalid value: "Nodes"`},
		{`priorityClassName: High`, `spec.priorityClassName: Invalid value: "High"`},
		{`configOverrides: {name: gone}`, `spec.configOverrides.name: Not found: "gone"`},

		{thirdLocation(`Logs, path: /ytlogs`), `spec.locations[2].path: Invalid value: "/ytlogs": must lie in`},
		{thirdLocation(`Logs, path: /yt/../etc`), "spec.locations[2].path"},
		{thirdLocation(`Logs, path: "/yt/a\0"`), "spec.locations[2].path"},
		{thirdLocation(`Slots, path: /yt/t, quota: -1`), "spec.locations[2].quota"},
		{thirdLocation(`Slots, path: /yt/t, lowWatermark: "1e30"`), "spec.locations[2].lowWatermark"},
		{thirdLocation(`ImageCache, path: /yt/`+strings.Repeat("a", 88)) + cri, "spec.locations[2].path"},
		{thirdLocation(`ImageCache, path: "/yt/{K8S_POD_NAME}"`) + cri, "spec.locations[2].path"},
		{`volumeMounts: [{name: data, mountPath: /yt, readOnly: true}]`, "spec.locations[0].path"},

		{secondMount(`name: data, mountPath: /yt`), `spec.volumeMounts[1].mountPath: Invalid value: "/yt": hides the earlier mount at "/yt/in"`},
		{secondMount(`name: data, mountPath: /other/`), "spec.volumeMounts[1].mountPath"},
		{secondMount(`name: data, mountPath: other`), "spec.volumeMounts[1].mountPath"},
		{secondMount(`name: data, mountPath: /config`), "spec.volumeMounts[1].mountPath"},
		{secondMount(`name: typo, mountPath: /other`), "spec.volumeMounts[1].name"},
		{secondMount(`name: data, mountPath: /b, mountPropagation: Bidirectional`) + "privileged: false", "spec.volumeMounts[1].mountPropagation"},
		{`volumes: [{name: config}]`, "spec.volumes[0].name"},
		{`volumes: [{name: data, emptyDir: {}, hostPath: {path: /a}}]`, "spec.volumes[0]: Forbidden"},
		{`volumes: [{name: data, emptyDir: {sizeLimit: -1}}]`, "spec.volumes[0].emptyDir.sizeLimit"},
		{`volumes: [{name: data, ephemeral: {volumeClaimTemplate: {spec: {}}}}]`, "spec.volumes[0].ephemeral.volumeClaimTemplate.spec.accessModes"},
		{`volumeClaimTemplates: [{metadata: {name: a}, spec: {accessModes: [ReadWriteOnce]}}]`, "spec.volumeClaimTemplates[0].spec.resources.requests[storage]"},
		{`volumeClaimTemplates: [&a {metadata: {name: a}, spec: ` + claimSpec + `}, *a]`, "spec.volumeClaimTemplates[1].metadata.name"},

		{`resources: {requests: {cpu: 2}, limits: {cpu: 1}}`, "spec.resources.requests[cpu]"},
		{`resources: {claims: [{name: gpu}]}`, "spec.resources.claims"},
		{`jobResources: {limits: {memory: -1}}`, "spec.jobResources.limits[memory]"},
		{`jobResources: {requests: {cpu: 9E}}`, "spec.jobResources.requests[cpu]"},
		{`tracing: {collectorAddress: a, maxMemory: -1}`, "spec.tracing.maxMemory"},
		{`monitoringPort: 9029`, "spec.monitoringPort"},
		{`jobEnvironment: {cri: {monitoringPort: 10029}}`, "spec.jobEnvironment.cri.monitoringPort"},
		{`dnsPolicy: None`, "spec.dnsConfig.nameservers"},
		{`structuredLoggers: [{name: info, category: A}]`, "spec.structuredLoggers[0].name"},
		{`loggers: [{name: a, writerType: file, rotationPolicy: {maxSegmentSize: -1}}]`, "spec.loggers[0].rotationPolicy.maxSegmentSize"},

		{`podLabels: {yt_component: a}`, "spec.podLabels[yt_component]"},
		{`podLabels: {z: "a b", a: "c d"}`, `spec.podLabels: Invalid value: "a b"`},
		{`podAnnotations: {flotilla.dev/template-hash: a}`, "spec.podAnnotations[flotilla.dev/template-hash]"},
		{`extraPodAnnotations: {"a b": c}`, "spec.extraPodAnnotations"},
		{`nodeSelector: {"a b": c}`, "spec.nodeSelector"},

		{`sidecars: ["{name: a, imgae: i}"]`, `spec.sidecars[0]: Invalid value: must be a container, in YAML: `},
		{`sidecars: ["[unclosed"]`, "spec.sidecars[0]: Invalid"},
		{`sidecars: [""]`, "spec.sidecars[0].name"},
		{`sidecars: ["name: a"]`, "spec.sidecars[0].image"},
		{`sidecars: ["{name: ytserver, image: i}"]`, "spec.sidecars[0].name"},
		{`{initContainers: &same ["{name: a, image: i}"], sidecars: *same}`, "spec.sidecars[0].name"},
		{`initContainers: ["{name: a, image: i, volumeMounts: [{name: typo, mountPath: /a}]}"]`, "spec.initContainers[0].volumeMounts[0].name"},
		{`sidecars: ["{name: a, image: i, resources: {limits: {cpu: '1e-999999999'}}}"]`, "spec.sidecars[0]: Invalid value: must be a container, in YAML: a quantity is out of range"},
		{`sidecars: ["{name: a, image: i, Env: [1, {valueFrom: {resourceFieldRef: {divisor: '1e-999999999'}}}]}"]`, "spec.sidecars[0]: Invalid"},
	}, ruleViolations...) {
		ctx := onCluster()
		ctx.Inputs.Ytsaurus["hostless"] = v1alpha1.RemoteYtsaurusSpec{CellTag: 1}
		ctx.Inputs.Ytsaurus["huge"] = largestCluster()
		if _, err := kindtest.Validated("RemoteExecNodes", specWith(t, c.change), ctx); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s\n got %v\nwant %s", c.change, err, c.want)
		}
	}
}

// largestCluster is the largest that the schema allows.
func largestCluster() v1alpha1.RemoteYtsaurusSpec {
	yt := v1alpha1.RemoteYtsaurusSpec{CellTag: 1}
	for i := range 64 {
		yt.HostAddresses = append(yt.HostAddresses, v1alpha1.YtsaurusHost(fmt.Sprintf("%0253d", i)))
	}
	for i := range int32(48) {
		yt.SecondaryMasters = append(yt.SecondaryMasters, v1alpha1.MasterCell{CellTag: i + 2, HostAddresses: yt.HostAddresses})
	}
	return yt
}
