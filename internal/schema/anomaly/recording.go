package anomaly

// Reasons of the recording readers.
var (
	UnreadableEvent = define("unreadable_event", Records,
		"An event in a recording was damaged, cut short or had no usable time.",
		"Let the profiler finish writing before the job ends, and copy the file again.")
	UnsupportedEvent = define("unsupported_event", Records,
		"A recording has events of a kind that otelgpu does not read, such as those of another accelerator.",
		"See the import's warning, which names the kinds. Any device work among them is missing from the totals.")
	LostKernel = define("lost_kernel", Records,
		"A recording has a launch but not its kernel, although it was neither captured into a graph nor made at the very end.",
		"Record fewer steps, run no other profiler at the same time, and use a profiler as new as the driver.")
	ImplausibleTime = define("implausible_time", Events,
		"In a recording, an operation starts over a minute after its launch on an idle GPU, or nothing happens for over an hour.",
		"Trust the durations, but not the idle time. Record again if the clock was set or the machine slept.")
)
