package cudasim

// A Setting changes how the simulator behaves. Give it in [Config.Settings], or
// to [GPU.Set] at any time. A switch is on at 1, and 0 is the default unless stated.
type Setting string

// Settings is a set of values to start with.
type Settings map[Setting]int64

// The machine. The first three take effect only in [Config.Settings].
const (
	// Devices is the number of GPUs (default 1), before CUDA_VISIBLE_DEVICES
	// hides or reorders them. 0 is a driver with no device.
	Devices Setting = "devices"
	// DriverVersion is what cuDriverGetVersion reports, such as 12040. CUPTI
	// refuses a driver of an older major version. The default suits CUPTI.
	DriverVersion Setting = "driver_version"
	// StubDriver makes libcuda act as the toolkit's link-time stub.
	StubDriver Setting = "stub_driver"
	// ComputeSlots is how many kernels of different streams run at once (default 4).
	ComputeSlots Setting = "compute_slots"
	// KernelNanos (default 10000), plus BlockNanos (default 100) for each block,
	// is the duration of a kernel that is launched with cuLaunchKernel. One that is
	// named "spin" adds the nanoseconds in its first parameter.
	KernelNanos Setting = "kernel_ns"
	BlockNanos  Setting = "block_ns"
	// InitNanos is how long cuInit goes on after it has called InitializeInjection.
	InitNanos Setting = "init_ns"
	// MIG makes the driver API show each device as a MIG instance.
	MIG Setting = "mig"
	// LaunchAPI is how the calls of a [GPU] appear to CUPTI: ViaRuntime and so on.
	LaunchAPI Setting = "launch_api"
	// KeepTruth logs each operation for [GPU.Truth], without bound.
	KeepTruth Setting = "keep_truth"
)

// The values of [LaunchAPI].
const (
	ViaRuntime  = iota // a RUNTIME record
	ViaDriver          // a DRIVER record
	ViaBoth            // a DRIVER record inside a RUNTIME record, with one correlation id
	ViaInternal        // an INTERNAL_LAUNCH_API record
)

// Faults. Some more follow from [Config.APIVersion]: per-thread buffers are the
// default from 130000, and before 130101 a graph's operations carry the previous
// launch's correlation id once kernel tracing has been restarted.
const (
	// Shuffle scatters records over this many open buffers (up to 8), and
	// permutes the records of each buffer and the order of their delivery.
	Shuffle Setting = "shuffle"
	// Seed seeds Shuffle.
	Seed Setting = "seed"
	// DropEvery drops every nth record of an operation, and DropCallEvery of an
	// API call. cuptiActivityGetNumDroppedRecords reports both.
	DropEvery     Setting = "drop_every"
	DropCallEvery Setting = "drop_call_every"
	// ZeroEvery gives every nth operation a start and end of 0.
	ZeroEvery Setting = "zero_every"
	// InvertEvery makes every nth operation end before it starts.
	InvertEvery Setting = "invert_every"
	// EarlyEvery makes every nth operation start 50 µs before its launch.
	EarlyEvery Setting = "early_every"
	// UnknownKind puts a record of an unknown kind before each of the next n
	// operations. No reader can get past it to the rest of its buffer.
	UnknownKind Setting = "unknown_kind"
	// ClockStep is added to CUPTI's clock, in nanoseconds, and may be negative.
	ClockStep Setting = "clock_step"
	// RawClock makes CUPTI count from boot, as it does on WSL.
	RawClock Setting = "raw_clock"
	// NextCorrelationID is the id of the next call. Ids wrap from 1<<32-1 to 1.
	NextCorrelationID Setting = "next_correlation_id"
	// Taken makes cuptiSubscribe fail, as it does under another profiler.
	Taken Setting = "taken"
	// RefusedKind is the number of an activity kind that cannot be enabled.
	RefusedKind Setting = "refused_kind"
	// Rival, at 1, has another client register its buffer callbacks and so take
	// every buffer, even those handed out. Back at 0, that client disables all
	// kinds and keeps the callbacks.
	Rival Setting = "rival"
	// RivalClock gives CUPTI a cycle counter of this many MHz for its clock, as
	// PyTorch does when it takes over.
	RivalClock Setting = "rival_clock"
	// SubscribeError is the status with which cuptiSubscribe fails.
	SubscribeError Setting = "subscribe_error"
	// FatalError has CUPTI tell its subscriber of a fatal error, and shut down for good.
	FatalError Setting = "fatal_error"
	// DroppedQueryFails makes cuptiActivityGetNumDroppedRecords fail.
	DroppedQueryFails Setting = "dropped_query_fails"
	// LateBuffersNanos is how long after a forced flush has returned its buffers come back.
	LateBuffersNanos Setting = "late_buffers_ns"
	// LateTimes leaves the times in a buffer at zero until it is returned. Otherwise
	// each flush writes those of the operations that have finished.
	LateTimes Setting = "late_times"
	// RefuseUnfinished makes cuptiActivityGetNextRecord fail at a kernel that has no times yet.
	RefuseUnfinished Setting = "refuse_unfinished"
	// Hang blocks flushing, enabling, disabling and subscribing, and stops the
	// delivery of buffers, until it is 0 again.
	Hang Setting = "hang"
)
