package anomaly

// Reasons of the recording readers.
var (
	UnreadableEvent = define("unreadable_event", Records,
		"An event in a recording was damaged, cut short or had no usable time.",
		"Let the profiler finish writing before the job ends, and copy the file again.")
)
