package anomaly

// Reasons of otelgpu run and otelgpu agent.
var (
	NoAgent = define("no_agent", Operations,
		"A traced process had no agent to send its work to.",
		"Start the agent before the program, and keep it running.")
	BadStream = define("bad_stream", Events,
		"A process sent the agent something that it could not read, and was disconnected.",
		"Use the library and the agent of one release, and let nothing else write to the socket.")
)
