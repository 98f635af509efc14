package ytconfig

import (
	"cmp"
	"path"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// NodeLoggers are the node's text loggers: the spec's, or else the defaults.
func NodeLoggers(f *fields) []v1alpha1.TextLogger {
	if len(f.Loggers) > 0 {
		return f.Loggers
	}
	return defaultLoggers()
}

func defaultLoggers() []v1alpha1.TextLogger {
	return []v1alpha1.TextLogger{
		{Logger: v1alpha1.Logger{Name: "info"}, WriterType: v1alpha1.LogWriterFile},
		{Logger: v1alpha1.Logger{Name: "stderr", MinLogLevel: v1alpha1.LogLevelError}, WriterType: v1alpha1.LogWriterStderr},
	}
}

func logDir(f *fields) string { return cmp.Or(firstPath(f, v1alpha1.LocationLogs), "/var/log") }

func nodeLogging(f *fields) yson.Map {
	profile := f.ClusterFeatures != nil && f.ClusterFeatures.EnableAnchorProfilingByDefault
	return logging(path.Join(logDir(f), "exec-node"), NodeLoggers(f), f.StructuredLoggers, profile)
}

func jobProxyLogging(f *fields) yson.Map {
	loggers := f.JobProxyLoggers
	if len(loggers) == 0 {
		loggers = defaultLoggers()
		if jobLogMode(f) == v1alpha1.JobLogPerJobDirectory {
			debug := v1alpha1.Logger{Name: "debug", MinLogLevel: v1alpha1.LogLevelDebug}
			loggers = append(loggers, v1alpha1.TextLogger{Logger: debug, WriterType: v1alpha1.LogWriterFile})
		}
	}
	// The name is relative, because the server picks each job's directory.
	return logging("job-proxy", loggers, nil, false)
}

// logging returns a logging section whose file names start with prefix.
func logging(prefix string, text []v1alpha1.TextLogger, structured []v1alpha1.StructuredLogger, profileByDefault bool) yson.Map {
	writers, rules := yson.Map{}, yson.List{}
	for _, l := range text {
		writer := yson.Map{"type": yson.String(v1alpha1.LogWriterStderr), "format": yson.String(logFormat(l.Logger))}
		if l.WriterType != v1alpha1.LogWriterStderr {
			writer = fileWriter(prefix, l.Logger)
		}
		writer["enable_system_messages"] = yson.Bool(true)
		writers[l.Name] = writer
		rules = append(rules, logRule("plain_text", l.Logger))
	}
	for _, l := range structured {
		writers[l.Name] = fileWriter(prefix, l.Logger)
		rule := logRule("structured", l.Logger)
		if l.Category != "" {
			rule["include_categories"] = yson.Strings(l.Category)
		}
		rules = append(rules, rule)
	}
	block := yson.Map{"writers": writers, "rules": rules, "flush_period": yson.Int(3000)}
	if slices.ContainsFunc(text, func(l v1alpha1.TextLogger) bool { return ptr.Deref(l.EnableAnchorProfiling, profileByDefault) }) {
		block["enable_anchor_profiling"] = yson.Bool(true)
	}
	return block
}

func logFormat(l v1alpha1.Logger) v1alpha1.LogFormat {
	return cmp.Or(l.Format, v1alpha1.LogFormatPlainText)
}

func fileWriter(prefix string, l v1alpha1.Logger) yson.Map {
	writer := yson.Map{"type": yson.String(v1alpha1.LogWriterFile), "format": yson.String(logFormat(l))}
	file := prefix + "." + l.Name + ".log"
	if logFormat(l) != v1alpha1.LogFormatPlainText {
		file += "." + string(l.Format)
	}
	if l.Compression != "" && l.Compression != v1alpha1.LogCompressionNone {
		file += "." + string(l.Compression)
		writer["enable_compression"] = yson.Bool(true)
		writer["compression_method"] = yson.String(l.Compression)
	}
	writer["file_name"] = yson.String(file)
	if l.UseTimestampSuffix {
		writer["use_timestamp_suffix"] = yson.Bool(true)
	}
	if p := l.RotationPolicy; p != nil {
		policy := yson.Map{}
		setInt(policy, "rotation_period", p.RotationPeriodMilliseconds)
		setBytes(policy, "max_segment_size", p.MaxSegmentSize)
		setBytes(policy, "max_total_size_to_keep", p.MaxTotalSizeToKeep)
		setInt(policy, "max_segment_count_to_keep", p.MaxSegmentCountToKeep)
		writer["rotation_policy"] = policy
	}
	return writer
}

func logRule(family string, l v1alpha1.Logger) yson.Map {
	rule := yson.Map{
		"family":    yson.String(family),
		"min_level": yson.String(cmp.Or(l.MinLogLevel, v1alpha1.LogLevelInfo)),
		"writers":   yson.Strings(l.Name),
	}
	if filter := l.CategoriesFilter; filter != nil {
		setStrings(rule, string(filter.Type)+"_categories", filter.Values)
	}
	return rule
}

func jobLogMode(f *fields) v1alpha1.JobLogMode {
	return cmp.Or(ptr.Deref(f.JobProxyLogManager, v1alpha1.JobProxyLogManager{}).Mode, v1alpha1.JobLogSimple)
}

func jobProxyLogManager(f *fields) yson.Map {
	const week = 7 * 24 * 60 * 60 * 1000
	spec := ptr.Deref(f.JobProxyLogManager, v1alpha1.JobProxyLogManager{})
	manager := yson.Map{
		"directory":                       yson.String(path.Join(logDir(f), "job-proxy")),
		"sharding_key_length":             yson.Int(2),
		"logs_storage_period":             yson.Int(ptr.Deref(spec.LogsStoragePeriodMilliseconds, week)),
		"directory_traversal_concurrency": yson.Int(ptr.Deref(spec.DirectoryTraversalConcurrency, 4)),
		"log_dump":                        yson.Map{"buffer_size": yson.Int(1 << 20), "log_writer_name": yson.String("debug")},
	}
	if dirs := locations(f, v1alpha1.LocationJobProxyLogs); len(dirs) > 0 && jobLogMode(f) == v1alpha1.JobLogPerJobDirectory {
		var list yson.List
		for _, l := range dirs {
			list = append(list, yson.Map{"path": yson.String(l.Path)})
		}
		manager["locations"] = list
		manager["directory"] = yson.String(dirs[0].Path)
		manager["job_proxy_log_symlinks_path"] = yson.String(cmp.Or(spec.JobProxyLogSymlinksPath, "/var/log/job-proxy-logs"))
	}
	return manager
}
