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
		"CUPTI failed to flush its buffers, to count the records that it dropped, or to report allocations, whole graphs or copies between GPUs. Records may be late or missing.",
		"Run otelgpu doctor, and look for a CUDA error in the application.")
	Starved = define("cupti_starved", Events,
		"CUPTI stopped handing over records. Another client in the process, such as torch.profiler, has probably taken them.",
		"Run without the other profiler. If it has not replaced CUPTI's clock, stopping it and then pausing and resuming tracing is enough.")
	CUPTIFatalError = define("cupti_fatal_error", Processes,
		"CUPTI met a fatal error and shut itself down. The work that it held is lost, and no later work is traced.",
		"See the warning with CUPTI's own message, and restart the process to trace it again.")
	StuckKernel = define("stuck_kernel", Events,
		"A kernel or other operation did not finish for over three seconds. A warning names it.",
		"If it is a collective, look for the rank that never joined it. If it is meant to run so long, nothing is needed.")
	Unfinished = define("unfinished", Operations,
		"An operation was still running or queued when tracing stopped, or when a flush was forced to get past a stuck kernel.",
		"Synchronize with the GPU before the program ends. See also stuck_kernel.")
	UncleanExit = define("unclean_exit", Processes,
		"A process was killed, crashed, skipped its exit handlers or stopped tracing before a complete last flush. Its last GPU work is missing: usually under a second's worth.",
		"Let it exit normally on SIGTERM, and call otelgpu_flush before os._exit or the end of a Go program. If it did, CUPTI or the agent did not answer in time.")
	ClockStep = define("clock_step", Events,
		"The system clock was stepped. Spans around the step may be shifted, and calls near it are placed by scope alone.",
		"Let the time service slew the clock instead of stepping it.")
	GraphAfterRestart = define("graph_after_restart", Events,
		"Graph work was left without an owner, since this CUPTI can tie it to the wrong launch once tracing has been restarted.",
		"Use the CUPTI of CUDA 13.1 Update 1 or later, or do not pause or restart tracing.")
	RangeOverflow = define("range_overflow", Records,
		"A thread made ranges, marks or scopes faster than they were read, or could get no log for them. Work inside a lost scope has no owner.",
		"Make fewer ranges, give them shorter names, or give the process more CPU. Up to 4,096 threads get a log, of 1 MiB of address space each.")
	RangeNameCut = define("range_name_cut", Events,
		"A range's name was longer than 128 KiB, or a batch's far longer than 4 MiB, and the rest was left out.",
		"Use shorter names. If a batch's name was cut at 128 KiB, its other members were charged too much: update libotelgpu.so.")
	NameTableFull = define("nvtx_name_table_full", Events,
		"Too many NVTX strings, domains or categories were registered. Later ones show a placeholder, and name no context.",
		"Register only fixed names, and pass those that vary as plain strings.")
)
