package execnodes_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
	"github.com/flotilla-fleet/flotilla/internal/kinds/render"
)

// everything enables every feature that another feature depends on.
const everything = `
imagePullSecrets: [{name: pull}]
resources: {limits: {cpu: 100, memory: 1Gi}}
jobResources: {limits: {cpu: 100, memory: 1Gi}}
locations:
- {locationType: ChunkCache, path: /yt/cache}
- {locationType: Slots, path: /yt/slots}
- {locationType: ImageCache, path: /yt/images}
- {locationType: JobProxyLogs, path: /yt/jobs}
volumes:
- {name: data}
- {name: spare}
- {name: own, ephemeral: {volumeClaimTemplate: {spec: ` + claimSpec + `}}}
- {name: token, secret: {secretName: token}}
volumeClaimTemplates: [{metadata: {name: claim}, spec: ` + claimSpec + `}]
volumeMounts: [{name: data, mountPath: /yt}, {name: token, mountPath: /token}]
loggers: [{name: a, writerType: file, categoriesFilter: {type: include, values: [A]}}]
jobProxyLoggers: [{name: a, writerType: file, categoriesFilter: {type: include, values: [A]}}]
structuredLoggers: [{name: b, category: A}, {name: c, categoriesFilter: {type: include, values: [A]}}]
jobProxyLogManager: {mode: per_job_directory}
jobEnvironment: {cri: {imagePullSecret: {name: jobs}}}
nativeTransport: {tlsSecret: {name: server}, tlsClientSecret: {name: client}}
caBundle: {name: ca}
caRootBundle: {name: roots}
configOverrides: {name: patches}
initContainers: ["{name: first, image: i}"]
sidecars: ["{name: beside, image: i}"]
`

func withPatches() render.Context {
	ctx := onCluster()
	ctx.Inputs.Ytsaurus["homex"] = ctx.Inputs.Ytsaurus["home"]
	ctx.Inputs.ConfigMaps = map[string]map[string]string{"patches": {nodeFile: "{a = 1}"}, "patchesx": {}}
	return ctx
}

// documented fails unless the manual lists each field that has no effect.
func documented(t *testing.T, noEffect map[string]string) map[string]string {
	t.Helper()
	_, section, _ := strings.Cut(readFile(t, "../../../docs/exec-nodes.md"), "\n## Fields that render nothing\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, path := range slices.Sorted(maps.Keys(noEffect)) {
		if !strings.Contains(section, "`"+path+"`") {
			t.Errorf("docs/exec-nodes.md doesn't list %s", path)
		}
	}
	return noEffect
}

func TestEveryFieldHasEffect(t *testing.T) {
	const ignored, refused = "the YTsaurus operator ignores it too", "refused"
	values := map[string][]string{
		"jobEnvironment.cri.criService":                {`"crio"`},
		"gpuManager.gpuInfoProvider":                   {`"nv_gpu_manager"`},
		"caBundle.kind":                                {`"Secret"`},
		"caRootBundle.kind":                            {`"Secret"`},
		"volumeMounts.name":                            {`"spare"`},
		"initContainers":                               {`[]`},
		"sidecars":                                     {`[]`},
		"loggers.writerType":                           {`"stderr"`},
		"jobProxyLoggers.writerType":                   {`"stderr"`},
		"volumeClaimTemplates.spec.resources.requests": {`{"storage": "1Gi"}`},
		"volumes.ephemeral.volumeClaimTemplate.spec.resources.requests": {`{"storage": "1Gi"}`},
	}
	kindtest.EveryFieldHasEffect(t, kindtest.Fields[fields]{
		Render: func(f fields) (render.Output, error) { return kindtest.Validated("RemoteExecNodes", f, withPatches()) },
		Bases:  []fields{specWith(t, everything), specWith(t, `useIpv6: true`)},
		Values: values,
		NoEffect: documented(t, map[string]string{
			"enableAntiAffinity":                        ignored,
			"locations.maxTrashMilliseconds":            ignored,
			"structuredLoggers.enableAnchorProfiling":   ignored,
			"volumeClaimTemplates.apiVersion":           ignored,
			"volumeClaimTemplates.kind":                 ignored,
			"clusterFeatures.enableImageHeater":         ignored,
			"clusterFeatures.httpProxyHaveChytAddress":  ignored,
			"clusterFeatures.httpProxyHaveHttpsAddress": ignored,
			"clusterFeatures.rpcProxyHavePublicAddress": ignored,
			"clusterFeatures.secureClusterTransports":   ignored,
			"timbertruck":                      refused,
			"structuredLoggers.enableDelivery": refused,
			"resources.claims":                 refused,
			"jobResources.claims":              refused,
		}),
	})
}

func TestEveryFieldOfRemoteYtsaurusHasEffect(t *testing.T) {
	f := specWith(t)
	kindtest.EveryFieldHasEffect(t, kindtest.Fields[v1alpha1.RemoteYtsaurusSpec]{
		Render: func(yt v1alpha1.RemoteYtsaurusSpec) (render.Output, error) {
			ctx := onCluster()
			ctx.Inputs.Ytsaurus["home"] = yt
			return execnodes.Render(f, ctx)
		},
		Bases:    kindtest.Parse[[]v1alpha1.RemoteYtsaurusSpec](t, `[{cellTag: 1, hostAddresses: [a]}, {primaryMaster: {cellTag: 1, hostAddresses: [a]}}]`),
		NoEffect: documented(t, map[string]string{"cellTagMasterCaches": "the YTsaurus operator ignores it too"}),
	})
}

// The rest of the spec is for the hub, and never reaches Render.
func TestFieldsBesideTheRenderedOnes(t *testing.T) {
	steering := map[string]string{}
	for f := range reflect.TypeFor[v1alpha1.RemoteExecNodesSpec]().Fields() {
		if !f.Anonymous {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			steering[name] = ""
		}
	}
	documented(t, steering)

	for shutdown, want := range map[string]int32{"": 3, "Tablets": 3, "Compute": 0, "Everything": 0, "ExceptMasters": 0} {
		w := kindtest.Parse[v1alpha1.RemoteExecNodes](t, `spec: {instanceCount: 3, clusterMaintenance: {shutdown: "`+shutdown+`"}}`)
		if got := w.Count(); got != want {
			t.Errorf("shutdown %q leaves %d nodes, want %d", shutdown, got, want)
		}
	}
}
