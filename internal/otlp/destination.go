package otlp

import (
	"context"
	"fmt"
	"time"
)

// A Destination is where one Exporter sends its spans.
type Destination interface {
	traits() traits
	// send makes one attempt. Calls overlap only if the traits allow it. inUse means
	// that the destination may go on reading the batch's memory.
	send(context.Context, batch) (inUse bool, f *failure)
	// close is called once, perhaps while a send is stuck.
	close(context.Context) error
}

// traits are what an Exporter must know of its destination.
type traits struct {
	requestBytes int    // limits a request, unless it has only one span
	concurrent   bool   // several requests may be in flight
	local        bool   // it is a file or a pipe, whose slow reader is no reason to give up
	discard      func() // if set, it takes back all that was sent
}

// RequestBytes keeps requests under the 1,000,000 bytes that some hosted backends allow.
const RequestBytes = 990_000

// A backend is a destination across the network, for either signal.
type backend interface {
	Destination
	// sendEncoded makes one attempt with a whole protobuf request.
	sendEncoded(ctx context.Context, request []byte) *failure
	noAnswer() *failure
}

// Dial returns the backend at an endpoint. It connects only when there is
// something to send.
func Dial(e Endpoint) (Destination, error) { return dial(e) }

func dial(e Endpoint) (backend, error) {
	if e.Protocol == GRPC {
		return dialGRPC(e)
	}
	return newHTTPBackend(e), nil
}

// Nowhere returns a destination that takes every span and keeps none.
func Nowhere() Destination { return nowhere{} }

type nowhere struct{}

func (nowhere) traits() traits                               { return traits{requestBytes: RequestBytes} }
func (nowhere) send(context.Context, batch) (bool, *failure) { return false, nil }
func (nowhere) close(context.Context) error                  { return nil }

// Probe sends the endpoint one request with no spans. Its error gives the cause
// and a remedy.
func (e Endpoint) Probe(ctx context.Context) error {
	dest, err := Dial(e)
	if err != nil {
		return err
	}
	defer func() { _ = dest.close(ctx) }()
	if _, f := dest.send(ctx, nil); f != nil && f.kind != partial && f.kind != warning {
		return f
	}
	return nil
}

// An Error is a failure to export, in plain words. It holds no credentials.
type Error struct {
	Cause  string // a phrase
	Remedy string // a sentence
}

func (e *Error) Error() string { return fmt.Sprintf("%s. %s", e.Cause, e.Remedy) }

// A failureKind says what to do about a failure.
type failureKind int

const (
	transient     failureKind = iota // try again
	timedOut                         // try again, with less
	misconfigured                    // try again only when live: somebody may mend the backend
	tooLarge                         // try again at once, with less
	warning                          // the request was taken whole, with a remark
	partial                          // the request was taken, but not all of its spans
	refused                          // this request will never be taken
	broken                           // no request will ever be taken
)

// A failure is how an attempt went wrong.
type failure struct {
	error
	kind        failureKind
	retryAfter  time.Duration
	rejected    uint64
	unsupported bool // the backend does not take the signal at all
}

func (f *failure) Unwrap() error { return f.error }

func (f *failure) Is(target error) bool { return f.unsupported && target == ErrUnsupported }

func (f *failure) retryable() bool {
	return f.kind == transient || f.kind == timedOut || f.kind == misconfigured
}

// pause returns how long the backend asked us to wait, within reason.
func (f *failure) pause() time.Duration { return min(max(f.retryAfter, 0), maxThrottle) }
