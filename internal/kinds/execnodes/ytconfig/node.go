package ytconfig

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// Node returns the server's config. It contains placeholders, such as {K8S_POD_NAME}, that each pod fills in.
func Node(f *fields, yt v1alpha1.RemoteYtsaurusSpec) yson.Map {
	connection := clusterConnection(f.RemoteClusterSpec.Name, yt)
	limits, slots := resourceLimits(f)
	// The node serves no tables and stores no chunks, so these caches would only take memory from jobs.
	noCache := yson.Map{"capacity": yson.Int(0)}
	config := yson.Map{
		"flavors":              yson.Strings("exec"),
		"rpc_port":             yson.Int(RPCPort),
		"monitoring_port":      yson.Int(MonitoringPort(f)),
		"skynet_http_port":     yson.Int(SkynetPort),
		"address_resolver":     addressResolver(f),
		"timestamp_provider":   yson.Map{"addresses": addresses(PrimaryMaster(yt).HostAddresses, masterPort)},
		"cluster_connection":   connection,
		"resource_limits":      limits,
		"job_resource_manager": yson.Map{"resource_limits": slots},
		"exec_node":            execNode(f, slots, connection),
		"logging":              nodeLogging(f),
		"solomon_exporter":     metricExporter(ptr.Deref(f.MetricExporter, v1alpha1.MetricExporter{})),
		"stockpile":            yson.Map{"thread_count": yson.Int(0)},
		"cypress_annotations": yson.Map{
			"k8s_pod_name":      yson.String("{K8S_POD_NAME}"),
			"k8s_pod_namespace": yson.String("{K8S_POD_NAMESPACE}"),
			"k8s_node_name":     yson.String("{K8S_NODE_NAME}"),
			"physical_host":     yson.String("{K8S_NODE_NAME}"),
		},
		"data_node": yson.Map{
			"store_locations":  yson.List{},
			"cache_locations":  cacheLocations(f),
			"block_cache":      yson.Map{"compressed_data": noCache, "uncompressed_data": noCache},
			"blocks_ext_cache": noCache,
			"chunk_meta_cache": noCache,
			"block_meta_cache": noCache,
		},
		"tablet_node":            yson.Map{"versioned_chunk_meta_cache": noCache},
		"caching_object_service": noCache,
	}
	setStrings(config, "tags", f.Tags)
	setString(config, "rack", f.Rack)
	if f.Tracing != nil {
		config["jaeger"] = jaeger(*f.Tracing)
	}
	if usesTLS(f) {
		config["bus_server"] = busServer(f)
		config["cluster_connection"] = yson.Merge(connection, yson.Map{"bus_client": busClient(f, certificate.file)})
	}
	return config
}

func addressResolver(f *fields) yson.Map {
	resolver := yson.Map{
		"enable_ipv4": yson.Bool(f.UseIPv4 || !f.UseIPv6),
		"enable_ipv6": yson.Bool(f.UseIPv6),
		"retries":     yson.Int(1000),
	}
	setBool(resolver, "keep_socket", f.KeepSocket)
	setBool(resolver, "force_tcp", f.ForceTCP)
	return resolver
}

// resourceLimits returns the limits of the whole node, and those of its jobs.
func resourceLimits(f *fields) (node, jobs yson.Map) {
	milliCPU := capacity(f.Resources, corev1.ResourceCPU).MilliValue()
	memory := capacity(f.Resources, corev1.ResourceMemory).Value()
	node = yson.Map{}
	var dedicated int64
	if f.JobResources != nil {
		dedicated = milliCPU
		jobMemory := capacity(*f.JobResources, corev1.ResourceMemory).Value()
		milliCPU += capacity(*f.JobResources, corev1.ResourceCPU).MilliValue()
		memory += jobMemory
		// With a static limit of zero, no job could start.
		if jobMemory > 0 {
			node["memory_limits"] = yson.Map{"user_jobs": yson.Map{"type": yson.String("static"), "value": yson.Int(jobMemory)}}
		}
	}
	node["node_dedicated_cpu"] = yson.Double(dedicated) / 1000
	setPositive(node, "total_memory", memory)
	if milliCPU > 0 {
		node["total_cpu"] = yson.Double(milliCPU) / 1000
	}

	const slotsPerCPU = 5
	slots := slotsPerCPU * max(1000, milliCPU-dedicated) / 1000
	if given := environment(f).UserSlots; given != nil {
		slots = int64(*given)
	}
	return node, yson.Map{"user_slots": yson.Int(slots)}
}

func capacity(r corev1.ResourceRequirements, name corev1.ResourceName) *resource.Quantity {
	amount := r.Requests[name]
	if amount.IsZero() {
		amount = r.Limits[name]
	}
	return &amount
}

func cacheLocations(f *fields) yson.List {
	list := yson.List{}
	for _, l := range locations(f, v1alpha1.LocationChunkCache) {
		location := diskLocation(l)
		if size := quota(f, l); size != nil {
			setPositive(location, "quota", size.Value())
		}
		if f.EphemeralCluster {
			location["io_config"] = yson.Map{"enable_sync": yson.Bool(false)}
		}
		list = append(list, location)
	}
	return list
}

func diskLocation(l v1alpha1.Location) yson.Map {
	location := yson.Map{"path": yson.String(l.Path)}
	setString(location, "medium_name", l.Medium)
	setBytes(location, "min_disk_space", l.LowWatermark)
	return location
}

func metricExporter(e v1alpha1.MetricExporter) yson.Map {
	tags := yson.Map{"pod": yson.String("{K8S_POD_NAME}")}
	maps.Copy(tags, stringMap(e.InstanceTags))
	exporter := yson.Map{"host": yson.String(ptr.Deref(e.Host, "{POD_SHORT_HOSTNAME}")), "instance_tags": tags}
	setPositive(exporter, "grid_step", int64(e.GridStep))
	if len(e.Shards) > 0 {
		shards := yson.Map{}
		for name, s := range e.Shards {
			shard := yson.Map{}
			setStrings(shard, "filter", s.Filter)
			setPositive(shard, "grid_step", int64(s.GridStep))
			shards[name] = shard
		}
		exporter["shards"] = shards
	}
	return exporter
}

func jaeger(t v1alpha1.Tracing) yson.Map {
	tracer := yson.Map{
		"service_name":             yson.String("yt-exec-node"),
		"collector_channel_config": yson.Map{"address": yson.String(t.CollectorAddress)},
	}
	setBytes(tracer, "max_memory", t.MaxMemory)
	if len(t.ProcessTags) > 0 {
		tracer["process_tags"] = stringMap(t.ProcessTags)
	}
	return tracer
}
