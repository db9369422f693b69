// Package attr names every attribute and metric that otelgpu emits. The names
// are a contract with users, and a test holds docs/reference.md to this file.
package attr

import "go.opentelemetry.io/otel/attribute"

// Scope is the name of the instrumentation scope of all spans and metrics.
const Scope = "github.com/otelgpu/go-otelgpu"

// On every span, or on spans of several types.
const (
	Type              attribute.Key = "gpu.activity.type"
	CorrelationID     attribute.Key = "gpu.correlation.id"
	CorrelationMethod attribute.Key = "gpu.correlation.method"
	DeviceID          attribute.Key = "gpu.device.id"
	HardwareID        attribute.Key = "hw.id"
	HardwareModel     attribute.Key = "hw.model"
	ThreadID          attribute.Key = "thread.id"
	ScopeKind         attribute.Key = "gpu.scope.kind"
	ScopeCount        attribute.Key = "gpu.scope.count"
	ScopeName         attribute.Key = "gpu.scope.name"
	Step              attribute.Key = "gpu.step"
	Explanation       attribute.Key = "gpu.explanation"
)

// LabelPrefix begins the key of each label.
const LabelPrefix = "gpu.label."

// Values of Type, beside those of activity.OpKind.
const (
	TypeRange   = "range"
	TypeCall    = "call"
	TypeSummary = "summary"
	TypeShare   = "share"
	TypeWait    = "wait"
	TypeElapsed = "elapsed"
)

// Values of ScopeKind.
const (
	ScopeRequest = "request"
	ScopeBatch   = "batch"
	ScopeStep    = "step"
	ScopeWindow  = "window"
)

// On operations.
const (
	OpCount            attribute.Key = "gpu.op.count"
	OpDuration         attribute.Key = "gpu.op.duration_ns"
	OpMaxDuration      attribute.Key = "gpu.op.max_duration_ns"
	OpBytes            attribute.Key = "gpu.op.bytes"
	StreamID           attribute.Key = "gpu.stream.id"
	StreamElapsed      attribute.Key = "gpu.stream.elapsed_ns"
	LaunchDelay        attribute.Key = "gpu.launch.delay_ns"
	GraphID            attribute.Key = "gpu.graph.id"
	KernelName         attribute.Key = "gpu.kernel.name"
	KernelGrid         attribute.Key = "gpu.kernel.grid"
	KernelBlock        attribute.Key = "gpu.kernel.block"
	KernelRegisters    attribute.Key = "gpu.kernel.registers"
	KernelSharedMemory attribute.Key = "gpu.kernel.shared_memory_bytes"
	MemcpyDirection    attribute.Key = "gpu.memcpy.direction"
	MemcpyPageable     attribute.Key = "gpu.memcpy.pageable"
)

// On NCCL kernels, where a recording has them.
const (
	NCCLCollective  attribute.Key = "gpu.nccl.collective"
	NCCLDataType    attribute.Key = "gpu.nccl.dtype"
	NCCLElementsIn  attribute.Key = "gpu.nccl.elements_in"
	NCCLElementsOut attribute.Key = "gpu.nccl.elements_out"
	NCCLGroupName   attribute.Key = "gpu.nccl.group.name"
	NCCLGroupSize   attribute.Key = "gpu.nccl.group.size"
)

// On ranges, marks and calls.
const (
	RangeDomain      attribute.Key = "gpu.range.domain"
	RangeCategory    attribute.Key = "gpu.range.category"
	RangePayload     attribute.Key = "gpu.range.payload"
	RangeInputShapes attribute.Key = "gpu.range.input_shapes"
	RangeSegment     attribute.Key = "gpu.range.segment"
	RangeUnclosed    attribute.Key = "gpu.range.unclosed"

	CollectiveCommunicator attribute.Key = "gpu.collective.communicator"
	CollectiveBytes        attribute.Key = "gpu.collective.bytes"
	CallStatus             attribute.Key = "gpu.call.status"
	ErrorType              attribute.Key = "error.type"
	FoldCount              attribute.Key = "gpu.fold.count"
	FoldDuration           attribute.Key = "gpu.fold.duration_ns"
	FoldMaxDuration        attribute.Key = "gpu.fold.max_duration_ns"
)

// On summaries.
const (
	SummaryOpCount        attribute.Key = "gpu.summary.op_count"
	SummaryBusy           attribute.Key = "gpu.summary.busy_ns"
	SummaryBlocked        attribute.Key = "gpu.summary.blocked_ns"
	SummaryIdle           attribute.Key = "gpu.summary.idle_ns"
	SummaryIdleQueued     attribute.Key = "gpu.summary.idle_queued_ns"
	SummaryKernel         attribute.Key = "gpu.summary.kernel_ns"
	SummaryCopy           attribute.Key = "gpu.summary.copy_ns"
	SummaryCollective     attribute.Key = "gpu.summary.collective_ns"
	SummaryCopyBytes      attribute.Key = "gpu.summary.copy_bytes"
	SummaryCPUWait        attribute.Key = "gpu.summary.cpu_wait_ns"
	SummaryAllocCount     attribute.Key = "gpu.summary.alloc_count"
	SummaryAllocBytes     attribute.Key = "gpu.summary.alloc_bytes"
	SummaryFreeCount      attribute.Key = "gpu.summary.free_count"
	SummaryFreeBytes      attribute.Key = "gpu.summary.free_bytes"
	SummaryTopKernels     attribute.Key = "gpu.summary.top_kernels"
	SummaryTopKernelTimes attribute.Key = "gpu.summary.top_kernels_ns"
	SummaryOtherKernels   attribute.Key = "gpu.summary.other_kernels_ns"
	SummaryOtherBlockers  attribute.Key = "gpu.summary.other_blockers_ns"
	SummaryLate           attribute.Key = "gpu.summary.late"
)

// On links to blockers.
const (
	BlockerTime      attribute.Key = "gpu.blocker.duration_ns"
	BlockerName      attribute.Key = "gpu.blocker.name"
	BlockerTopKernel attribute.Key = "gpu.blocker.top_kernel"
)

// On batches and shares.
const (
	BatchSize       attribute.Key = "gpu.batch.size"
	BatchWeight     attribute.Key = "gpu.batch.weight"
	BatchBusy       attribute.Key = "gpu.batch.busy_ns"
	BatchShare      attribute.Key = "gpu.batch.share_ns"
	BatchPhase      attribute.Key = "gpu.batch.phase"
	BatchStalled    attribute.Key = "gpu.batch.stalled_ns"
	BatchBlocked    attribute.Key = "gpu.batch.blocked_ns"
	BatchIdle       attribute.Key = "gpu.batch.idle_ns"
	BatchIncomplete attribute.Key = "gpu.batch.incomplete"
)

// On the resource of a recording or of a traced process.
const (
	Rank            attribute.Key = "gpu.rank"
	WorldSize       attribute.Key = "gpu.world_size"
	RecordingFormat attribute.Key = "gpu.recording.format"
	DriverVersion   attribute.Key = "gpu.driver.version"
	RuntimeVersion  attribute.Key = "gpu.runtime.version"
	CUPTIVersion    attribute.Key = "gpu.cupti.version"
	ProcessID       attribute.Key = "process.pid"
	ExecutableName  attribute.Key = "process.executable.name"
)

// On metrics alone.
const (
	OpName     attribute.Key = "gpu.op.name"
	ScopeState attribute.Key = "gpu.scope.state" // busy, blocked or idle
	Reason     attribute.Key = "otelgpu.reason"
)

// The metrics of the mapper and the pipeline. Package nvmlmetrics names its own.
const (
	MetricOpCount        = "gpu.op.count"         // counter, {operation}: Type, OpName, device
	MetricOpTime         = "gpu.op.time"          // counter, ns: Type, OpName, device
	MetricCopySize       = "gpu.memcpy.size"      // counter, By: MemcpyDirection, device
	MetricAllocated      = "gpu.memory.allocated" // counter, By: device
	MetricFreed          = "gpu.memory.freed"     // counter, By: device
	MetricScopeTime      = "gpu.scope.time"       // counter, ns: ScopeState, device
	MetricScopeDuration  = "gpu.scope.duration"   // histogram, s: device
	MetricScopeBlocked   = "gpu.scope.blocked"    // histogram, s: device
	MetricLaunchDelay    = "gpu.launch.delay"     // histogram, s: device
	MetricUsageTime      = "gpu.usage.time"       // counter, s: ScopeName, BatchPhase, labels, device
	MetricBusyTime       = "gpu.device.busy_time" // counter, s: device
	MetricDrops          = "otelgpu.drops"        // counter, {item}: Reason
	MetricAnomalies      = "otelgpu.anomalies"    // counter, {event}: Reason
	MetricSpansDelivered = "otelgpu.spans"        // counter, {span}
)
