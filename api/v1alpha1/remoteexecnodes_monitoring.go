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

// Logger contains the fields that text loggers and structured loggers both
// have.
type Logger struct {
	// Name identifies the logger, and is part of the log file's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name"`

	// MinLogLevel is the lowest level to log. Defaults to info.
	// +optional
	// +kubebuilder:default=info
	MinLogLevel LogLevel `json:"minLogLevel,omitempty"`

	// Format is the format of the log messages. Defaults to plain_text.
	// +optional
	// +kubebuilder:default=plain_text
	Format LogFormat `json:"format,omitempty"`

	// Compression is how log files are compressed. Defaults to none.
	// +optional
	// +kubebuilder:default=none
	Compression LogCompression `json:"compression,omitempty"`

	// UseTimestampSuffix adds a timestamp, rather than a number, to the names of
	// rotated files.
	// +optional
	UseTimestampSuffix bool `json:"useTimestampSuffix,omitempty"`

	// RotationPolicy configures the rotation of log files. If unset, the files
	// grow without limit.
	// +optional
	RotationPolicy *LogRotationPolicy `json:"rotationPolicy,omitempty"`

	// CategoriesFilter selects the messages to log by their category.
	// +optional
	CategoriesFilter *CategoriesFilter `json:"categoriesFilter,omitempty"`

	// EnableAnchorProfiling makes the process count messages by their origin. It
	// has no effect in structuredLoggers.
	// +optional
	EnableAnchorProfiling *bool `json:"enableAnchorProfiling,omitempty"`
}

// TextLogger writes human-readable log messages.
type TextLogger struct {
	Logger `json:",inline"`

	// WriterType is where the messages are written: file or stderr.
	// +required
	WriterType LogWriter `json:"writerType"`
}

// StructuredLogger writes structured log records to a file.
//
// +kubebuilder:validation:XValidation:rule="has(self.category) != has(self.categoriesFilter)",fieldPath=".category",message="set exactly one of category and categoriesFilter"
type StructuredLogger struct {
	Logger `json:",inline"`

	// Category is the single category to log. Set exactly one of category and
	// categoriesFilter.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Category string `json:"category,omitempty"`

	// EnableDelivery must not be true, because remote exec nodes cannot deliver
	// their logs to the YTsaurus cluster.
	// +optional
	// +kubebuilder:validation:XValidation:rule="!self",reason=FieldValueForbidden,message="remote nodes can't deliver logs with timbertruck"
	EnableDelivery bool `json:"enableDelivery,omitempty"`
}

// FilterType says whether a filter includes or excludes the values that it
// lists.
//
// +kubebuilder:validation:Enum=include;exclude
type FilterType string

// The values of FilterType.
const (
	FilterInclude FilterType = "include"
	FilterExclude FilterType = "exclude"
)

// CategoriesFilter selects log messages by their category.
type CategoriesFilter struct {
	// Type is include to log only the listed categories, or exclude to log all
	// other categories.
	// +required
	Type FilterType `json:"type"`

	// Values lists the categories.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=256
	Values []string `json:"values"`
}

// LogRotationPolicy says when to start a new log file, and when to delete old
// ones.
type LogRotationPolicy struct {
	// RotationPeriodMilliseconds is the age at which a new file is started.
	// +optional
	// +kubebuilder:validation:Minimum=0
	RotationPeriodMilliseconds *int64 `json:"rotationPeriodMilliseconds,omitempty"`

	// MaxSegmentSize is the size at which a new file is started.
	// +optional
	MaxSegmentSize *resource.Quantity `json:"maxSegmentSize,omitempty"`

	// MaxTotalSizeToKeep is the maximum total size of the log files to keep.
	// +optional
	MaxTotalSizeToKeep *resource.Quantity `json:"maxTotalSizeToKeep,omitempty"`

	// MaxSegmentCountToKeep is the maximum number of log files to keep.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxSegmentCountToKeep *int64 `json:"maxSegmentCountToKeep,omitempty"`
}

// JobLogMode is the directory layout of job proxy logs.
//
// +kubebuilder:validation:Enum=simple;per_job_directory
type JobLogMode string

// The values of JobLogMode.
const (
	JobLogSimple          JobLogMode = "simple"
	JobLogPerJobDirectory JobLogMode = "per_job_directory"
)

// JobProxyLogManager configures where job proxy logs are kept, and for how
// long.
type JobProxyLogManager struct {
	// Mode is the directory layout of the logs. With per_job_directory, each job
	// gets its own directory, in the JobProxyLogs locations if there are any.
	// JobProxyLogs locations require YTsaurus 26.1. Defaults to simple.
	// +optional
	// +kubebuilder:default=simple
	Mode JobLogMode `json:"mode,omitempty"`

	// LogsStoragePeriodMilliseconds is how long a job's logs are kept. Defaults to
	// one week.
	// +optional
	// +kubebuilder:validation:Minimum=0
	LogsStoragePeriodMilliseconds *int64 `json:"logsStoragePeriodMilliseconds,omitempty"`

	// DirectoryTraversalConcurrency is the number of directories that are cleaned
	// up at the same time. Defaults to 4.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8
	DirectoryTraversalConcurrency *int32 `json:"directoryTraversalConcurrency,omitempty"`

	// JobProxyLogSymlinksPath is a directory of symbolic links to the jobs' log
	// directories in all JobProxyLogs locations. Defaults to
	// /var/log/job-proxy-logs.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	JobProxyLogSymlinksPath string `json:"jobProxyLogSymlinksPath,omitempty"`
}

// Timbertruck is not supported. It is in the schema so that the API server
// rejects it, rather than silently dropping it.
type Timbertruck struct {
	// Image is not supported.
	// +optional
	Image string `json:"image,omitempty"`
	// DirectoryPath is not supported.
	// +optional
	DirectoryPath string `json:"directoryPath,omitempty"`
}

// ProbeParams sets the timing of a probe. Fields that are unset or zero get
// the Kubernetes defaults.
type ProbeParams struct {
	// InitialDelaySeconds is the delay before the first probe.
	// +optional
	// +kubebuilder:validation:Minimum=0
	InitialDelaySeconds int32 `json:"initialDelaySeconds,omitempty"`
	// TimeoutSeconds is how long a probe waits for a response.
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
	// FailureThreshold is how many failures in a row make the pod not ready.
	// +optional
	// +kubebuilder:validation:Minimum=0
	FailureThreshold int32 `json:"failureThreshold,omitempty"`
}

// MetricExporter configures the metrics that an exec node exports.
type MetricExporter struct {
	// Host is the value of the "host" tag on the metrics. Defaults to the pod's
	// short host name.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Host *string `json:"host,omitempty"`

	// InstanceTags are tags to add to every metric, in addition to the "pod" tag.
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
	// Filter lists the name prefixes of the metrics in this shard.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Filter []string `json:"filter,omitempty"`

	// GridStep is the time between samples in this shard, in milliseconds.
	// +optional
	// +kubebuilder:validation:Minimum=0
	GridStep int32 `json:"gridStep,omitempty"`
}

// Tracing sends traces to a Jaeger collector.
type Tracing struct {
	// CollectorAddress is the host and port of the collector's gRPC endpoint.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	CollectorAddress string `json:"collectorAddress"`

	// MaxMemory is the maximum memory for spans that are waiting to be sent.
	// +optional
	MaxMemory *resource.Quantity `json:"maxMemory,omitempty"`

	// ProcessTags are tags that describe the node in its traces.
	// +optional
	// +kubebuilder:validation:MaxProperties=128
	ProcessTags map[string]string `json:"processTags,omitempty"`
}
