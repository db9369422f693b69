package anomaly

// Reasons of live capture.
var (
	CUPTIDropped = define("cupti_dropped", Records,
		"CUPTI dropped records before it handed them over.",
		"Leave CUPTI a few hundred megabytes of device memory, or pause tracing during the busiest phases.")
	CaptureOverflow = define("capture_overflow", Records,
		"CUPTI's records came faster than they were read, and 64 MiB of them were waiting.",
		"Give the process more CPU, or pause tracing during the busiest phases.")
	UnreadableBuffer = define("unreadable_buffer", Records,
		"CUPTI could not step past a record in one of its buffers, so that record and an unknown number after it are lost.",
		"Look for a second copy of libcupti or another profiler in the process; otelgpu doctor lists both.")
	UnknownRecord = define("unknown_record", Events,
		"CUPTI delivered a kind of record that otelgpu did not ask for, and it was skipped.",
		"Look for another CUPTI client in the process.")
	CUPTIError = define("cupti_error", Events,
		"CUPTI failed to flush its buffers, or refused to report allocations or copies between GPUs, so records may be late or missing.",
		"Run otelgpu doctor, and look for a CUDA error in the application.")
	Starved = define("cupti_starved", Events,
		"CUPTI stopped handing over records. Another client in the process, such as torch.profiler, has probably taken them.",
		"Stop the other profiler, then pause and resume tracing, or start it again.")
	ClockStep = define("clock_step", Events,
		"The system clock was stepped. Spans around the step may be shifted, and calls near it are placed by scope alone.",
		"Let the time service slew the clock instead of stepping it.")
	GraphAfterRestart = define("graph_after_restart", Events,
		"Graph work was left without an owner, since this CUPTI can tie it to the wrong launch once tracing has been restarted.",
		"Use the CUPTI of CUDA 13.1 Update 1 or later, or do not pause or restart tracing.")
	RangeOverflow = define("range_overflow", Records,
		"A thread made ranges, marks or scopes faster than they were read, or could get no log for them. Work inside a lost scope has no owner.",
		"Make fewer ranges, give them shorter names, or give the process more CPU. Up to 4,096 threads get a log, of 512 KiB of address space each.")
	RangeNameCut = define("range_name_cut", Events,
		"A range's name was longer than 128 KiB, and the rest was left out.",
		"Name fewer contexts in one range.")
	NameTableFull = define("nvtx_name_table_full", Events,
		"Too many NVTX strings, domains or categories were registered. Later ones show a placeholder, and name no context.",
		"Register only fixed names, and pass those that vary as plain strings.")
)
