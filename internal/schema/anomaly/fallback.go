package anomaly

// NotTimed is the reason of the fallback that times scopes with CUDA events.
var NotTimed = define("not_timed", Records,
	"A scope could not be timed with CUDA events: its stream was being captured or was not valid, or too many scopes were waiting.",
	"Pass a live stream to OnStream. For the default stream, make its context current on the thread first.")
