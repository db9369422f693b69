package anomaly

// Reasons of the exporter.
var (
	QueueFull = define("queue_full", Spans,
		"The export queue was full, so spans of detail were given up. Summaries and shares were kept.",
		"Check that the backend is up and keeps pace, or lower the detail.")
	QueueFullEssential = define("queue_full_essential", Spans,
		"The export queue was full even without detail, so summaries, shares or their parents were given up.",
		"Check that the backend is up and keeps pace, or sample fewer requests.")
	BackendRejected = define("backend_rejected", Spans,
		"The backend accepted a request but rejected some of its spans.",
		"See the last export error for the backend's reason; it is often a quota or a limit on trace size.")
	ExportFailed = define("export_failed", Spans,
		"A request failed in a way that retrying cannot mend, or the output could not be written.",
		"See the last export error for the cause.")
	SpanTooLarge = define("span_too_large", Spans,
		"A span was larger than a whole request may be.",
		"Raise the backend's message limit to 4 MiB, or shorten names and resource attributes.")
	ExportAbandoned = define("export_abandoned", Spans,
		"Export was stopped, or ran out of time, before these spans were delivered.",
		"Check that the backend is up, and give shutdown more time.")
)
