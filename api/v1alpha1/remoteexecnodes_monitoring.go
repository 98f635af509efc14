package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// LogLevel is the severity of a log message.
//
// +kubebuilder:validation:Enum=trace;debug;info;warning;error
type LogLevel string

// The values of LogLevel.
const (
	LogLevelTrace   LogLevel = "trace"
	LogLevelDebug   LogLevel = "debug"
	LogLevelInfo    LogLevel = "info"
	LogLevelWarning LogLevel = "warning"
	LogLevelError   LogLevel = "error"
)

// LogFormat is how log messages are written.
//
// +kubebuilder:validation:Enum=plain_text;json;yson
type LogFormat string

// The values of LogFormat.
const (
	LogFormatPlainText LogFormat = "plain_text"
	LogFormatJSON      LogFormat = "json"
	LogFormatYSON      LogFormat = "yson"
)

// LogCompression is how a log file is compressed.
//
// +kubebuilder:validation:Enum=none;gzip;zstd
type LogCompression string

// The values of LogCompression.
const (
	LogCompressionNone LogCompression = "none"
	LogCompressionGzip LogCompression = "gzip"
	LogCompressionZstd LogCompression = "zstd"
)

// LogWriter is where a text log goes.
//
// +kubebuilder:validation:Enum=file;stderr
type LogWriter string

// The values of LogWriter.
const (
	LogWriterFile   LogWriter = "file"
	LogWriterStderr LogWriter = "stderr"
)

// Logger holds what text and structured loggers share.
type Logger struct {
	// Name identifies the logger, and is part of its file's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name"`

	// MinLogLevel is the lowest level that is written.
	// +optional
	// +kubebuilder:default=info
	MinLogLevel LogLevel `json:"minLogLevel,omitempty"`

	// Format is how messages are written.
	// +optional
	// +kubebuilder:default=plain_text
	Format LogFormat `json:"format,omitempty"`

	// Compression applies to files.
	// +optional
	// +kubebuilder:default=none
	Compression LogCompression `json:"compression,omitempty"`

	// UseTimestampSuffix marks rotated files with their time in place of a number.
	// +optional
	UseTimestampSuffix bool `json:"useTimestampSuffix,omitempty"`

	// RotationPolicy applies to files. Without it, they grow for ever.
	// +optional
	RotationPolicy *LogRotationPolicy `json:"rotationPolicy,omitempty"`

	// CategoriesFilter picks messages by their category.
	// +optional
	CategoriesFilter *CategoriesFilter `json:"categoriesFilter,omitempty"`

	// EnableAnchorProfiling makes the process count messages by their origin. It has no effect in structuredLoggers.
	// +optional
	EnableAnchorProfiling *bool `json:"enableAnchorProfiling,omitempty"`
}

// TextLogger writes messages that are meant for people.
type TextLogger struct {
	Logger `json:",inline"`

	// WriterType is where they go.
	// +required
	WriterType LogWriter `json:"writerType"`
}

// StructuredLogger writes records to a file.
//
// +kubebuilder:validation:XValidation:rule="has(self.category) != has(self.categoriesFilter)",fieldPath=".category",message="set exactly one of category and categoriesFilter"
type StructuredLogger struct {
	Logger `json:",inline"`

	// Category is the only one that is written.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Category string `json:"category,omitempty"`

	// EnableDelivery can't be true: remote nodes can't deliver their logs to the cluster.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!self",reason=FieldValueForbidden,message="remote nodes can't deliver logs with timbertruck"
	EnableDelivery bool `json:"enableDelivery,omitempty"`
}

// FilterType says whether a filter keeps or drops what it lists.
//
// +kubebuilder:validation:Enum=include;exclude
type FilterType string

// The values of FilterType.
const (
	FilterInclude FilterType = "include"
	FilterExclude FilterType = "exclude"
)

// CategoriesFilter picks log messages by their category.
type CategoriesFilter struct {
	// Type says whether to write only these categories or all others.
	// +required
	Type FilterType `json:"type"`

	// Values are the categories.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=256
	Values []string `json:"values"`
}

// LogRotationPolicy says when to start a new log file, and when to delete old ones.
type LogRotationPolicy struct {
	// RotationPeriodMilliseconds is the age at which a new file is started.
	// +optional
	// +kubebuilder:validation:Minimum=0
	RotationPeriodMilliseconds *int64 `json:"rotationPeriodMilliseconds,omitempty"`

	// MaxSegmentSize is the size at which a new file is started.
	// +optional
	MaxSegmentSize *resource.Quantity `json:"maxSegmentSize,omitempty"`

	// MaxTotalSizeToKeep limits the size of all the files together.
	// +optional
	MaxTotalSizeToKeep *resource.Quantity `json:"maxTotalSizeToKeep,omitempty"`

	// MaxSegmentCountToKeep limits their number.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxSegmentCountToKeep *int64 `json:"maxSegmentCountToKeep,omitempty"`
}

// JobLogMode is how job proxies' logs are laid out.
//
// +kubebuilder:validation:Enum=simple;per_job_directory
type JobLogMode string

// The values of JobLogMode.
const (
	JobLogSimple          JobLogMode = "simple"
	JobLogPerJobDirectory JobLogMode = "per_job_directory"
)

// JobProxyLogManager says where job proxies' logs are kept, and for how long.
type JobProxyLogManager struct {
	// Mode per_job_directory gives each job a directory, in the JobProxyLogs locations if there
	// are any. Those need YTsaurus 26.1.
	// +optional
	// +kubebuilder:default=simple
	Mode JobLogMode `json:"mode,omitempty"`

	// LogsStoragePeriodMilliseconds is how long a job's logs are kept. Without it, that is a week.
	// +optional
	// +kubebuilder:validation:Minimum=0
	LogsStoragePeriodMilliseconds *int64 `json:"logsStoragePeriodMilliseconds,omitempty"`

	// DirectoryTraversalConcurrency is how many directories are cleaned at once. Without it, that is 4.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8
	DirectoryTraversalConcurrency *int32 `json:"directoryTraversalConcurrency,omitempty"`

	// JobProxyLogSymlinksPath holds links to the jobs' directories in all JobProxyLogs locations.
	// Without it, that is /var/log/job-proxy-logs.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	JobProxyLogSymlinksPath string `json:"jobProxyLogSymlinksPath,omitempty"`
}

// Timbertruck is in the schema so that it is refused, rather than dropped without a word.
type Timbertruck struct {
	// Image is refused.
	// +optional
	Image string `json:"image,omitempty"`
	// DirectoryPath is refused.
	// +optional
	DirectoryPath string `json:"directoryPath,omitempty"`
}

// ProbeParams time a probe. Those that are absent or zero take Kubernetes' defaults.
type ProbeParams struct {
	// InitialDelaySeconds is the wait before the first probe.
	// +optional
	// +kubebuilder:validation:Minimum=0
	InitialDelaySeconds int32 `json:"initialDelaySeconds,omitempty"`
	// TimeoutSeconds is the wait for an answer.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`
	// PeriodSeconds is the time between probes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	PeriodSeconds int32 `json:"periodSeconds,omitempty"`
	// SuccessThreshold is how many successes in a row make the pod ready.
	// +optional
	// +kubebuilder:validation:Minimum=0
	SuccessThreshold int32 `json:"successThreshold,omitempty"`
	// FailureThreshold is how many failures in a row make it unready.
	// +optional
	// +kubebuilder:validation:Minimum=0
	FailureThreshold int32 `json:"failureThreshold,omitempty"`
}

// MetricExporter shapes a node's metrics.
type MetricExporter struct {
	// Host is the value of their host tag. Without it, that is the pod's short host name.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Host *string `json:"host,omitempty"`

	// InstanceTags are added to every metric, beside the tag pod.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	InstanceTags map[string]string `json:"instanceTags,omitempty"`

	// GridStep is the time between samples, in milliseconds.
	// +optional
	// +kubebuilder:validation:Minimum=0
	GridStep int32 `json:"gridStep,omitempty"`

	// Shards divide the metrics into named groups that are scraped separately.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	Shards map[string]MetricShard `json:"shards,omitempty"`
}

// MetricShard is a group of metrics.
type MetricShard struct {
	// Filter lists the prefixes of their names.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Filter []string `json:"filter,omitempty"`

	// GridStep is the time between their samples, in milliseconds.
	// +optional
	// +kubebuilder:validation:Minimum=0
	GridStep int32 `json:"gridStep,omitempty"`
}

// Tracing sends traces to a Jaeger collector.
type Tracing struct {
	// CollectorAddress is the host and port of its gRPC endpoint.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	CollectorAddress string `json:"collectorAddress"`

	// MaxMemory limits the spans that wait to be sent.
	// +optional
	MaxMemory *resource.Quantity `json:"maxMemory,omitempty"`

	// ProcessTags describe the node in its traces.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	ProcessTags map[string]string `json:"processTags,omitempty"`
}
