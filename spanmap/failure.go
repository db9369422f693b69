package spanmap

import (
	"strconv"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// These codes are no failures. CUDA's driver and runtime give a code the same meaning.
const (
	statusShuttingDown = 4   // what calls from destructors get while a process exits
	statusNotReady     = 600 // the answer to a poll
	statusPeerEnabled  = 704 // access to a peer was enabled before
)

// isFailure reports whether a call that returned status has failed.
func isFailure(status uint32) bool {
	return status != 0 && status != statusShuttingDown && status != statusNotReady && status != statusPeerEnabled
}

// statusMeanings explains the codes that a service is most likely to meet.
var statusMeanings = map[uint32]string{
	1:   "invalid argument",
	2:   "out of memory",
	9:   "invalid launch configuration",
	209: "no code for this GPU",
	214: "uncorrectable ECC error",
	400: "invalid handle",
	700: "illegal memory access",
	701: "too many resources for the launch",
	702: "the launch timed out",
	710: "an assertion failed on the device",
	716: "misaligned address",
	719: "the launch failed",
	900: "not allowed while the stream is being captured",
	901: "an earlier error ended the stream's capture",
}

// markFailure gives the span that is being built an error status, if status is a failure.
func (w *writer) markFailure(status uint32) {
	if !isFailure(status) {
		return
	}
	code := strconv.FormatUint(uint64(status), 10)
	w.add(attr.ErrorType.String(code))
	w.span.Failure = "CUDA error " + code
	if meaning, ok := statusMeanings[status]; ok {
		w.span.Failure += ": " + meaning
	}
}

// failureNames has a Name for each call and code with which it failed. Items are folded
// together by their Name, so failures then fold only with others of the same kind.
type failureNames struct {
	bounded.Cache[failureKey, correlate.Name]
}

type failureKey struct {
	call   string
	status uint32
}

func newFailureNames() failureNames {
	return failureNames{bounded.NewCache[failureKey, correlate.Name](256)}
}

func (names *failureNames) of(c *correlate.Call) *correlate.Name {
	key := failureKey{c.Name.Text, c.Status}
	name := names.Get(key)
	if name == nil {
		name = correlate.NewName(correlate.KindCall, c.Name.Text)
		names.Put(key, name)
	}
	return name
}
