package ytconfig

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

func environment(f *fields) v1alpha1.JobEnvironment {
	return ptr.Deref(f.JobEnvironment, v1alpha1.JobEnvironment{})
}

// execNode is the config section about running jobs. An option that has moved between YTsaurus releases
// appears in both places, since a server ignores an option that it doesn't know.
func execNode(f *fields, slots, connection yson.Map) yson.Map {
	gpu, logging := gpuManager(f), jobProxyLogging(f)
	authentication := yson.Map{
		"require_authentication":      yson.Bool(true),
		"cypress_token_authenticator": yson.Map{"secure": yson.Bool(true)},
		"cypress_cookie_manager":      yson.Map{},
		"cypress_user_manager":        yson.Map{},
	}
	proxy := jobProxyTLS(f, connection)
	proxy["job_proxy_authentication_manager"] = authentication
	proxy["job_proxy_logging"] = yson.Merge(logging, yson.Map{"log_manager_template": logging, "mode": yson.String(jobLogMode(f))})
	manager := yson.Map{
		"locations":       slotLocations(f),
		"job_environment": jobEnvironment(f),
		"enable_tmpfs":    yson.Bool(canMountTmpfs(f)),
	}
	section := yson.Map{
		"slot_manager":                     manager,
		"gpu_manager":                      gpu,
		"job_proxy":                        proxy,
		"job_proxy_log_manager":            jobProxyLogManager(f),
		"job_controller":                   yson.Map{"resource_limits": slots, "gpu_manager": gpu},
		"job_proxy_authentication_manager": authentication,
		"job_proxy_logging":                logging,
	}
	if env := environment(f); env.CRI != nil {
		keepUser := yson.Bool(ptr.Deref(env.DoNotSetUserID, true))
		manager["do_not_set_user_id"], section["do_not_set_user_id"] = keepUser, keepUser
		proxy["forward_all_environment_variables"] = yson.Bool(true)
		section["forward_all_environment_variables"] = yson.Bool(true)
		section["use_artifact_binds"] = yson.Bool(ptr.Deref(env.UseArtifactBinds, true))
	}
	return section
}

func slotLocations(f *fields) yson.List {
	const mostReserved = 10 << 30
	list := yson.List{}
	for _, l := range locations(f, v1alpha1.LocationSlots) {
		location := diskLocation(l)
		location["enable_disk_quota"] = yson.Bool(false)
		location["disk_usage_watermark"] = yson.Int(0)
		if size := quota(f, l); size != nil {
			location["disk_quota"] = yson.Int(size.Value())
			location["disk_usage_watermark"] = yson.Int(min(size.Value()/10, mostReserved))
		}
		list = append(list, location)
	}
	return list
}

func canMountTmpfs(f *fields) bool {
	cri := CRIOf(f)
	if cri == nil {
		return f.UsePorto || Privileged(f)
	}
	if cri.Isolated {
		// The server mounts a tmpfs in its own container, and the job sees it from another.
		for _, l := range locations(f, v1alpha1.LocationSlots) {
			if mount, _ := MountOf(f, l.Path); ptr.Deref(mount.MountPropagation, "") != corev1.MountPropagationBidirectional {
				return false
			}
		}
	}
	return Privileged(f)
}

func jobEnvironment(f *fields) yson.Map {
	env := yson.Map{"type": yson.String("simple"), "start_uid": yson.Int(19500)}
	cri := CRIOf(f)
	if cri == nil {
		if f.UsePorto {
			env["type"] = yson.String("porto")
		}
		return env
	}
	env["type"] = yson.String("cri")
	env["cri_executor"] = criExecutor(cri)
	env["use_job_proxy_from_image"] = yson.Bool(false)
	setString(env, "job_proxy_image", cmp.Or(f.JobImage, ServerImage(f)))
	if caches := locations(f, v1alpha1.LocationImageCache); len(caches) > 0 {
		cache := imageCache(cri.Spec)
		setBytes(cache, "capacity", quota(f, caches[0]))
		env["cri_image_cache"] = cache
	}
	if binds := jobBindMounts(f); len(binds) > 0 {
		env["job_proxy_bind_mounts"] = binds
	}
	return env
}

func criExecutor(cri *CRI) yson.Map {
	executor := yson.Map{
		"runtime_endpoint": yson.String(cri.Endpoint()),
		"image_endpoint":   yson.String(cri.Endpoint()),
		"namespace":        yson.String(cmp.Or(cri.Spec.CRINamespace, "yt")),
		"base_cgroup":      yson.String(cmp.Or(cri.Spec.BaseCgroup, "/yt")),
	}
	if seconds := cri.Spec.APIRetryTimeoutSeconds; seconds != nil {
		executor["retry_backoff_time"] = yson.Int(1000)
		setPositive(executor, "retry_attempts", int64(*seconds))
		setPositive(executor, "retry_timeout", 1000*int64(*seconds))
	}
	return executor
}

func imageCache(spec v1alpha1.CRIEnvironment) yson.Map {
	cache := yson.Map{}
	setInt(cache, "image_size_estimation", spec.ImageSizeEstimation)
	setBool(cache, "always_pull_latest", spec.AlwaysPullLatestImage)
	if ratio := spec.ImageCompressionRatioEstimation; ratio != nil {
		cache["image_compression_ratio_estimation"] = yson.Double(*ratio)
	}
	// The YTsaurus operator writes pullPeriod, which the server doesn't read.
	setPositive(cache, "pull_period", 1000*int64(ptr.Deref(spec.ImagePullPeriodSeconds, 0)))
	return cache
}

func jobBindMounts(f *fields) yson.List {
	var binds yson.List
	bind := func(path string) {
		binds = append(binds, yson.Map{"internal_path": yson.String(path), "external_path": yson.String(path), "read_only": yson.Bool(true)})
	}
	if !ptr.Deref(environment(f).UseArtifactBinds, true) {
		// Jobs then get symlinks into the cache, which must resolve inside their containers.
		for _, l := range locations(f, v1alpha1.LocationChunkCache) {
			bind(l.Path)
		}
	}
	if f.CARootBundle != nil {
		bind(CARootDir)
	}
	return binds
}

// gpuRuntime returns empty strings if jobs have no GPU runtime.
func gpuRuntime(f *fields) (name, binary string) {
	switch runtime := ptr.Deref(environment(f).Runtime, v1alpha1.JobRuntime{}); {
	case runtime.Nvidia != nil:
		return "nvidia", "/usr/bin/nvidia-container-runtime"
	case runtime.Metax != nil:
		return "metax", "/usr/bin/mx-container-runtime"
	}
	return "", ""
}

func gpuInfoProvider(f *fields) v1alpha1.GPUInfoProvider {
	provider := cmp.Or(ptr.Deref(f.GPUManager, v1alpha1.GPUManager{}).GPUInfoProvider, v1alpha1.GPUInfoAgent)
	if runtime, _ := gpuRuntime(f); provider == v1alpha1.GPUInfoAgent && runtime == "" {
		return v1alpha1.GPUInfoNvidiaSMI
	}
	return provider
}

// GPUAgentVendor returns the vendor whose GPUs YTsaurus' GPU agent looks for, or "" if the node uses no GPU agent.
func GPUAgentVendor(f *fields) string {
	if gpuInfoProvider(f) != v1alpha1.GPUInfoAgent {
		return ""
	}
	vendor, _ := gpuRuntime(f)
	return vendor
}

func gpuManager(f *fields) yson.Map {
	source := yson.Map{"type": yson.String(gpuInfoProvider(f))}
	manager := yson.Map{"gpu_info_source": source}
	vendor := GPUAgentVendor(f)
	if vendor != "" {
		source["address"] = yson.String("localhost:23105")
		source["service_name"] = yson.String("NYT.NGpuAgent.NProto.GpuAgent")
		manager["use_gpu_info_provider_for_device_discovery"] = yson.Bool(true)
	}
	if vendor == "metax" {
		manager["gpu_flavor"] = yson.String("other")
	}
	return manager
}
