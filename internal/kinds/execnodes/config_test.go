package execnodes_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
	"github.com/flotilla-fleet/flotilla/internal/kinds/kindtest"
)

type parts = map[string]string

const (
	slotManager = "exec_node/slot_manager/"
	jobEnv      = slotManager + "job_environment/"
	jobProxy    = "exec_node/job_proxy/"
	criPlugin   = "plugins/io.containerd.grpc.v1.cri/"
)

func TestConnection(t *testing.T) {
	const cellOne = `"65726e65-ad6b7562-10259-79747361"`
	for source, want := range map[string]parts{
		`{cellTag: 1, hostAddresses: [a, "[fd00::1]"]}`: {
			"timestamp_provider/addresses": `["a:9010"; "[fd00::1]:9010"]`,
			"cluster_connection": `{
				cluster_name = home;
				discovery_connection = {addresses = []};
				primary_master = {cell_id = ` + cellOne + `; addresses = ["a:9010"; "[fd00::1]:9010"];
					peers = [{address = "a:9010"; voting = %true}; {address = "[fd00::1]:9010"; voting = %true}]};
				master_cache = {cell_id = ` + cellOne + `; addresses = ["a:9010"; "[fd00::1]:9010"]; enable_master_cache_discovery = %false}}`,
		},
		`{cellTag: 61440, hostAddresses: [a], hostAddressesMasterCaches: [c]}`: {
			"cluster_connection/master_cache/cell_id":   `"65726e65-ad6b7562-f0000259-79747361"`,
			"cluster_connection/master_cache/addresses": `["c:9018"]`,
		},
		`{primaryMaster: {cellTag: 1, hostAddresses: [b]}, masterCaches: {}, hostAddresses: [a], hostAddressesMasterCaches: [c], cellID: 1-2-3-4}`: {
			"cluster_connection/master_cache/addresses": `["b:9010"]`,
			"cluster_connection/primary_master/cell_id": `"1-2-3-4"`,
		},
		`{primaryMaster: {cellTag: 1, cellID: a-b-c-d, hostAddresses: [a]}, masterCaches: {hostAddresses: [d]},
		  secondaryMasters: [{cellTag: 2, hostAddresses: [s]}, {cellTag: 3, cellID: 1-2-3-4, hostAddresses: [t]}]}`: {
			"cluster_connection/master_cache":                  `{cell_id = a-b-c-d; addresses = ["d:9018"]; enable_master_cache_discovery = %false}`,
			"cluster_connection/secondary_masters/0/cell_id":   `"65726e65-ad6b7562-20259-79747361"`,
			"cluster_connection/secondary_masters/1/cell_id":   `"1-2-3-4"`,
			"cluster_connection/secondary_masters/1/addresses": `["t:9010"]`,
		},
	} {
		ctx := onCluster()
		ctx.Inputs.Ytsaurus["home"] = kindtest.Parse[v1alpha1.RemoteYtsaurusSpec](t, strings.ReplaceAll(source, "\t", " "))
		renderIn(t, ctx, specWith(t)).expect(nodeFile, want)
	}
}

func TestNodeConfig(t *testing.T) {
	for name, c := range map[string]struct {
		spec []string
		want parts
	}{
		"defaults": {nil, parts{
			"address_resolver":                     `{enable_ipv4 = %true; enable_ipv6 = %false; retries = 1000}`,
			"flavors":                              `[exec]`,
			"rpc_port":                             `9029`,
			"resource_limits":                      `{node_dedicated_cpu = 0.0}`,
			"job_resource_manager/resource_limits": `{user_slots = 5}`,
			"data_node/cache_locations":            `[{path = "/yt/cache"}]`,
			"exec_node/slot_manager": `{enable_tmpfs = %true; job_environment = {type = simple; start_uid = 19500};
				locations = [{path = "/yt/slots"; disk_usage_watermark = 0; enable_disk_quota = %false}]}`,
			"exec_node/gpu_manager":          `{gpu_info_source = {type = nvidia_smi}}`,
			"logging/writers/info/file_name": `"/var/log/exec-node.info.log"`,
			"logging/rules/1":                `{min_level = error; writers = [stderr]; family = plain_text}`,
			"bus_server":                     "", "jaeger": "", "tags": "", "rack": "",
		}},
		"IPv6 alone": {[]string{`{useIpv6: true, keepSocket: true, forceTcp: false}`}, parts{
			"address_resolver": `{enable_ipv4 = %false; enable_ipv6 = %true; retries = 1000; keep_socket = %true; force_tcp = %false}`,
		}},
		"a request counts, or else the limit": {[]string{
			`resources: {requests: {cpu: 100m, memory: 0}, limits: {cpu: 2, memory: 1Ki}}`, `jobResources: {limits: {cpu: 1400m, memory: 2Ki}}`,
		}, parts{
			"resource_limits":                          `{total_cpu = 1.5; node_dedicated_cpu = 0.1; total_memory = 3072; memory_limits = {user_jobs = {type = static; value = 2048}}}`,
			"job_resource_manager/resource_limits":     `{user_slots = 7}`,
			"exec_node/job_controller/resource_limits": `{user_slots = 7}`,
		}},
		"jobs that name no memory get no static limit": {[]string{`jobResources: {limits: {cpu: 1}}`}, parts{"resource_limits/memory_limits": ""}},
		"a quota comes from the innermost mount, by whole segments": {[]string{`
ephemeralCluster: true
volumeClaimTemplates: [{metadata: {name: big}, spec: ` + claimSpec + `}]
volumes:
- {name: small, emptyDir: {sizeLimit: 1000}}
- {name: own, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5000}}}}}}
volumeMounts: [{name: big, mountPath: /yt}, {name: small, mountPath: /yt/a}, {name: own, mountPath: /own}]
locations:
- {locationType: ChunkCache, path: /yt/a/cache, medium: ssd, lowWatermark: 1Ki}
- {locationType: ChunkCache, path: /own}
- {locationType: Slots, path: /yt/ab}
- {locationType: Slots, path: /yt/a/slots, quota: 700}`}, parts{
			"data_node/cache_locations/0":       `{path = "/yt/a/cache"; quota = 1000; medium_name = ssd; min_disk_space = 1024; io_config = {enable_sync = %false}}`,
			"data_node/cache_locations/1/quota": `5000`,
			slotManager + "locations": `[
				{path = "/yt/ab"; disk_quota = 214748364800; disk_usage_watermark = 10737418240; enable_disk_quota = %false};
				{path = "/yt/a/slots"; disk_quota = 700; disk_usage_watermark = 70; enable_disk_quota = %false}]`,
		}},
		"unprivileged": {[]string{`privileged: false`}, parts{slotManager + "enable_tmpfs": `%false`}},
		"porto":        {[]string{`{usePorto: true, privileged: false}`}, parts{jobEnv + "type": `porto`, slotManager + "enable_tmpfs": `%true`}},
		"CRI": {[]string{withCRI, `{usePorto: true, image: "own:2"}`}, parts{
			"exec_node/slot_manager/job_environment": `{type = cri; start_uid = 19500; job_proxy_image = "own:2"; use_job_proxy_from_image = %false;
				cri_image_cache = {}; cri_executor = {namespace = yt; base_cgroup = "/yt";
					runtime_endpoint = "unix:///yt/images/containerd.sock"; image_endpoint = "unix:///yt/images/containerd.sock"}}`,
			slotManager + "enable_tmpfs":                   `%false`,
			slotManager + "do_not_set_user_id":             `%true`,
			"exec_node/use_artifact_binds":                 `%true`,
			jobProxy + "forward_all_environment_variables": `%true`,
		}},
		"CRI tuned": {[]string{withCRI, `
jobImage: job
jobEnvironment:
  {userSlots: 0, useArtifactBinds: false, doNotSetUserId: false, cri: {apiRetryTimeoutSeconds: 3,
   imageSizeEstimation: 9, imageCompressionRatioEstimation: 2, alwaysPullLatestImage: false, imagePullPeriodSeconds: 60}}`}, parts{
			"job_resource_manager/resource_limits": `{user_slots = 0}`,
			jobEnv + "job_proxy_image":             `job`,
			jobEnv + "cri_executor/retry_attempts": `3`,
			jobEnv + "cri_executor/retry_timeout":  `3000`,
			jobEnv + "cri_image_cache":             `{image_size_estimation = 9; image_compression_ratio_estimation = 2.0; always_pull_latest = %false; pull_period = 60000}`,
			jobEnv + "job_proxy_bind_mounts":       `[{internal_path = "/yt/cache"; external_path = "/yt/cache"; read_only = %true}]`,
			"exec_node/do_not_set_user_id":         `%false`,
		}},
		"tmpfs through a Bidirectional mount": {
			[]string{withCRI, `volumeMounts: [{name: data, mountPath: /yt, mountPropagation: Bidirectional}]`}, parts{slotManager + "enable_tmpfs": `%true`},
		},
		"CRI in the server's container, with no cache": {[]string{`jobEnvironment: {isolated: false, cri: {criService: none}}`}, parts{
			slotManager + "enable_tmpfs":           `%true`,
			jobEnv + "cri_executor/image_endpoint": `"unix:///config/cri.sock"`,
			jobEnv + "cri_image_cache":             "",
		}},
		"GPU agent": {[]string{`jobEnvironment: {cri: {}, runtime: {metax: {}}}`}, parts{
			"exec_node/job_controller/gpu_manager": `{gpu_flavor = other; use_gpu_info_provider_for_device_discovery = %true;
				gpu_info_source = {type = gpu_agent; address = "localhost:23105"; service_name = NYT.NGpuAgent.NProto.GpuAgent}}`,
		}},
		"GPU agent without a runtime": {[]string{`gpuManager: {gpuInfoProvider: gpu_agent}`}, parts{"exec_node/gpu_manager/gpu_info_source/type": `nvidia_smi`}},
		"another GPU provider": {[]string{`{gpuManager: {gpuInfoProvider: nv_gpu_manager}, jobEnvironment: {runtime: {nvidia: {}}}}`}, parts{
			"exec_node/gpu_manager": `{gpu_info_source = {type = nv_gpu_manager}}`,
		}},
		"metrics and traces": {[]string{`
monitoringPort: 8000
metricExporter: {host: "", gridStep: 5, instanceTags: {dc: x}, shards: {all: {filter: [yt/], gridStep: 10}}}
tracing: {collectorAddress: "jaeger:14250", maxMemory: 1Ki, processTags: {dc: x}}`}, parts{
			"monitoring_port":  `8000`,
			"solomon_exporter": `{host = ""; grid_step = 5; instance_tags = {pod = "{K8S_POD_NAME}"; dc = x}; shards = {all = {filter = ["yt/"]; grid_step = 10}}}`,
			"jaeger":           `{service_name = yt-exec-node; collector_channel_config = {address = "jaeger:14250"}; max_memory = 1024; process_tags = {dc = x}}`,
		}},
		"loggers": {[]string{`
clusterFeatures: {enableAnchorProfilingByDefault: true}
locations: [{locationType: ChunkCache, path: /yt/c}, {locationType: Slots, path: /yt/s}, {locationType: Logs, path: /yt/logs}]
loggers:
- {name: a, writerType: file, minLogLevel: debug, format: json, compression: gzip, useTimestampSuffix: true, categoriesFilter: {type: exclude, values: [Bus]},
   rotationPolicy: {rotationPeriodMilliseconds: 1, maxSegmentSize: 2, maxTotalSizeToKeep: 3, maxSegmentCountToKeep: 4}}
- {name: b, writerType: stderr, compression: zstd}
structuredLoggers: [{name: c, format: yson, category: Access}]`}, parts{
			"logging": `{flush_period = 3000; enable_anchor_profiling = %true;
				writers = {
					a = {type = file; format = json; file_name = "/yt/logs/exec-node.a.log.json.gzip"; enable_system_messages = %true;
						enable_compression = %true; compression_method = gzip; use_timestamp_suffix = %true;
						rotation_policy = {rotation_period = 1; max_segment_size = 2; max_total_size_to_keep = 3; max_segment_count_to_keep = 4}};
					b = {type = stderr; format = plain_text; enable_system_messages = %true};
					c = {type = file; format = yson; file_name = "/yt/logs/exec-node.c.log.yson"}};
				rules = [
					{writers = [a]; family = plain_text; min_level = debug; exclude_categories = [Bus]};
					{writers = [b]; family = plain_text; min_level = info};
					{writers = [c]; family = structured; min_level = info; include_categories = [Access]}]}`,
			"exec_node/job_proxy_logging/enable_anchor_profiling": "",
			"exec_node/job_proxy_log_manager/directory":           `"/yt/logs/job-proxy"`,
		}},
		"a log directory for each job": {[]string{`
jobProxyLogManager: {mode: per_job_directory, logsStoragePeriodMilliseconds: 7, directoryTraversalConcurrency: 2}
locations: [{locationType: ChunkCache, path: /yt/c}, {locationType: Slots, path: /yt/s}, {locationType: JobProxyLogs, path: /yt/j}]`}, parts{
			"exec_node/job_proxy_log_manager": `{directory = "/yt/j"; locations = [{path = "/yt/j"}]; job_proxy_log_symlinks_path = "/var/log/job-proxy-logs";
				sharding_key_length = 2; logs_storage_period = 7; directory_traversal_concurrency = 2; log_dump = {buffer_size = 1048576; log_writer_name = debug}}`,
			jobProxy + "job_proxy_logging/mode":                                         `per_job_directory`,
			jobProxy + "job_proxy_logging/log_manager_template/writers/debug/file_name": `job-proxy.debug.log`,
		}},
	} {
		t.Run(name, func(t *testing.T) { renderWith(t, c.spec...).expect(nodeFile, c.want) })
	}
}

func TestTLS(t *testing.T) {
	const (
		serverPair = `cert_chain = {file_name = "/tls/bus_secret/tls.crt"}; private_key = {file_name = "/tls/bus_secret/tls.key"}`
		unchecked  = `encryption_mode = optional; verification_mode = none;`
		checked    = `encryption_mode = required; verification_mode = full;`
		systemCA   = `ca = {file_name = "/etc/ssl/certs/ca-certificates.crt"};`
	)
	for source, want := range map[string]parts{
		`nativeTransport: {tlsInsecure: true}`: {"bus_server": "", "cluster_connection/bus_client": "", jobProxy + "cluster_connection": ""},
		`nativeTransport: {tlsSecret: {name: s}, tlsInsecure: true}`: {
			"bus_server":                       `{` + unchecked + serverPair + `}`,
			"cluster_connection/bus_client":    `{` + unchecked + `}`,
			jobProxy + "supervisor_connection": `{` + unchecked + `address = "127.0.0.1:9029"}`,
			jobProxy + "environment_variables": "",
		},
		`{useIpv6: true, nativeTransport: {tlsSecret: {name: s}}}`: {
			"bus_server":                       `{` + unchecked + serverPair + `}`,
			jobProxy + "supervisor_connection": `{` + checked + systemCA + `address = "[::1]:9029"}`,
		},
		`nativeTransport: {tlsSecret: {name: s}, tlsRequired: true, tlsInsecure: true}`: {
			"bus_server":                    `{encryption_mode = required; verification_mode = none;` + serverPair + `}`,
			"cluster_connection/bus_client": `{` + checked + systemCA + `}`,
		},
		`{caBundle: {name: ca}, nativeTransport: {tlsSecret: {name: s}, tlsClientSecret: {name: c}, tlsRequired: true, tlsPeerAlternativeHostName: yt}}`: {
			"bus_server": `{` + checked + `ca = {file_name = "/tls/ca_bundle/ca.crt"}; peer_alternative_host_name = yt;` + serverPair + `}`,
			"cluster_connection/bus_client/private_key":   `{file_name = "/tls/bus_client_secret/tls.key"}`,
			jobProxy + "cluster_connection/cluster_name":  `home`,
			jobProxy + "cluster_connection/bus_client/ca": `{file_name = "/tls/ca_bundle/ca.crt"; environment_variable = YT_SECURE_VAULT_YT_BUS_CA_BUNDLE}`,
			jobProxy + "environment_variables/2":          `{name = YT_SECURE_VAULT_YT_BUS_CLIENT_PRIVATE_KEY; file_name = "/tls/bus_client_secret/tls.key"; export = %false}`,
		},
		`{caRootBundle: {name: roots}, jobEnvironment: {cri: {}}}`: {
			"bus_server":                         "",
			jobProxy + "environment_variables/1": `{name = SSL_CERT_DIR; value = "/etc/ssl/certs"; export = %true}`,
			jobEnv + "job_proxy_bind_mounts":     `[{internal_path = "/etc/ssl/certs"; external_path = "/etc/ssl/certs"; read_only = %true}]`,
		},
	} {
		t.Run(source, func(t *testing.T) { renderWith(t, source).expect(nodeFile, want) })
	}
}

func TestCRIConfigs(t *testing.T) {
	renderWith(t, withCRI, `jobEnvironment: {cri: {sandboxImage: pause, registryConfigPath: /certs.d}, runtime: {nvidia: {}}}`).expect("containerd.toml", parts{
		"version":                   `2`,
		"root":                      `"/yt/images"`,
		"grpc":                      `{address = "/yt/images/containerd.sock"; uid = 0; gid = 0}`,
		"metrics":                   `{address = ":10026"}`,
		criPlugin + "sandbox_image": `pause`,
		criPlugin + "registry":      `{config_path = "/certs.d"}`,
		criPlugin + "containerd/default_runtime_name":    `nvidia`,
		criPlugin + "containerd/runtimes/nvidia/options": `{BinaryName = "/usr/bin/nvidia-container-runtime"}`,
	})
	renderWith(t, `jobEnvironment: {cri: {monitoringPort: 0}}`).expect("containerd.toml", parts{
		"root": "", "metrics": "", "grpc/address": `"/config/containerd.sock"`, criPlugin + "containerd/default_runtime_name": `runc`,
	})
	crio := renderWith(t, withCRI, `jobEnvironment: {cri: {criService: crio, monitoringPort: 7, sandboxImage: pause, imagePullSecret: {name: p}}, runtime: {metax: {}}}`)
	crio.expect("crio.conf", parts{
		"crio/api/listen":                          `"/yt/images/cri.sock"`,
		"crio/image/pause_image":                   `pause`,
		"crio/image/global_auth_file":              `"/config/image-pull-secret/config.json"`,
		"crio/image/signature_policy":              `"/config/crio/policy.json"`,
		"crio/metrics/metrics_port":                `7`,
		"crio/runtime/default_runtime":             `metax`,
		"crio/runtime/runtimes/metax/runtime_path": `"/usr/bin/mx-container-runtime"`,
	})
	crio.expect("policy.json", parts{"default/0/type": `insecureAcceptAnything`})
}

func TestConfigOverrides(t *testing.T) {
	f := specWith(t, withCRI, `{name: gpu, configOverrides: {name: patches}}`)
	kindtest.Equal(t, execnodes.InputNames(f, "nodes").ConfigMaps, `[patches]`)
	kindtest.Equal(t, execnodes.InputNames(specWith(t), "nodes").ConfigMaps, `null`)

	ctx := onCluster()
	ctx.Inputs.ConfigMaps = map[string]map[string]string{"patches": {
		nodeFile:                                        `{a = 1; b = 1; c = 1; flavors = [data]; address_resolver = {retries = 2}; exec_node = {gpu_manager = {x = <k = v>#}}}`,
		"yt-exec-node-gpu-config--" + nodeFile:          `{b = 2; c = 2}`,
		"yt-exec-node-config-nodes--" + nodeFile:        `{c = 3}`,
		"yt-exec-node-other-config--" + nodeFile:        `{a = 4}`,
		"ytserver-master.yson":                          `not for exec nodes`,
		"containerd.toml":                               `{metrics = #; grpc = {uid = 7u}; debug = {ratio = 2.0; levels = [{a = %true}]}}`,
		"yt-exec-node-gpu-jobs-config--containerd.toml": "\n",
	}}
	got := renderIn(t, ctx, f)
	got.expect(nodeFile, parts{
		"a": `1`, "b": `2`, "c": `3`, "flavors": `[data]`,
		"address_resolver":                       `{enable_ipv4 = %true; enable_ipv6 = %false; retries = 2}`,
		"exec_node/gpu_manager/x":                `<k = v>#`,
		"exec_node/job_controller/gpu_manager/x": "",
	})
	got.expect("containerd.toml", parts{
		"metrics": "", "grpc": `{address = "/yt/images/containerd.sock"; uid = 7; gid = 0}`, "debug": `{ratio = 2.0; levels = [{a = %true}]}`,
	})

	for _, c := range []struct{ entry, text, want string }{
		{nodeFile, "{\n  a = 1\n  b = 2\n}", "line 3, column 3"},
		{nodeFile, `[1]`, "must be a YSON map"},
		{nodeFile, strings.Repeat("{a=", 100), "nested more than 64 deep"},
		{nodeFile, `{a = [` + strings.Repeat("1;", 400_000) + `]}`, "longer than 1048576 bytes"},
		{"containerd.toml", `version = 3`, "reading it as YSON"},
		{"containerd.toml", `{a = {b = [#]}}`, `"a": "b": item 0: only a YSON file can hold`},
		{"containerd.toml", `{a = "\377"}`, "isn't UTF-8"},
		{"containerd.toml", `{"\377" = 1}`, "isn't UTF-8"},
		{"containerd.toml", `{a = 18446744073709551615u}`, "out of range"},
	} {
		ctx.Inputs.ConfigMaps["patches"] = map[string]string{c.entry: c.text}
		_, err := execnodes.Render(f, ctx)
		if err == nil || !strings.HasPrefix(err.Error(), `spec.configOverrides.name: Invalid value: "patches": entry `+c.entry) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30s gave %v, want an error with %q", c.text, err, c.want)
		}
	}
}

// specialTexts contain characters that are special to a shell, the kubelet, YSON or TOML.
var specialTexts = []string{
	`two words`, `it's "quoted"`, `back\slash\`, `$HOME $(K8S_POD_NAME) $$ ${x} $`, "`touch pwned` $(touch pwned); touch pwned",
	`-rf *?[a]~ & \1 %s`, `";};[a] = '''"""#`, "line\nbreak\r\t\x1b\x7f\n", "стойка 機架 😀\u2028\ufeff\ufffd",
}

func TestSpecialTextSurvives(t *testing.T) {
	for _, odd := range specialTexts {
		f := specWith(t, withCRI)
		f.Tags, f.Rack, f.Locations[2].Path = []string{odd}, odd, "/yt/"+odd
		f.Loggers = []v1alpha1.TextLogger{{Logger: v1alpha1.Logger{Name: odd}, WriterType: v1alpha1.LogWriterStderr}}
		f.JobEnvironment.CRI.SandboxImage = odd
		containerd := renderIn(t, onCluster(), f)
		f.JobEnvironment.CRI.CRIService = v1alpha1.CRICrio
		node, toml, crio := containerd.config(nodeFile), containerd.config("containerd.toml"), renderIn(t, onCluster(), f).config("crio.conf")

		got := yson.List{
			lookUp(node, "tags/0"), lookUp(node, "rack"), lookUp(node, "logging/writers/"+odd+"/type"),
			lookUp(toml, criPlugin+"sandbox_image"), lookUp(toml, "root"), lookUp(crio, "crio/image/pause_image"), lookUp(crio, "crio/root"),
		}
		if diff := cmp.Diff(yson.Strings(odd, odd, "stderr", odd, "/yt/"+odd, odd, "/yt/"+odd), got); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
}
