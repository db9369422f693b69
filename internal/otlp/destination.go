package otlp

import (
	"context"
	"fmt"
	"time"
)

// A Destination is where one Exporter sends its spans.
type Destination interface {
	traits() traits
	// send makes one attempt. It is never called concurrently.
	send(context.Context, batch) *failure
	// close is called once, perhaps while a send is stuck.
	close(context.Context) error
}

type traits struct {
	requestBytes int    // the usual limit of a batch's size
	local        bool   // a slow reader of a pipe is no reason to give up
	discard      func() // if set, takes back all that was sent

	// If set, keptSpans reports whether what was sent since its last call may still be read.
	keptSpans func() bool
}

// Dial returns the backend at an endpoint. It connects only when there is
// something to send.
func Dial(e Endpoint) (Destination, error) {
	if e.Protocol == GRPC {
		return dialGRPC(e)
	}
	return newHTTPBackend(e), nil
}

// Probe sends the endpoint one request with no spans. Its error gives the cause
// and a remedy.
func (e Endpoint) Probe(ctx context.Context) error {
	dest, err := Dial(e)
	if err != nil {
		return err
	}
	defer func() { _ = dest.close(ctx) }()
	if f := dest.send(ctx, nil); f != nil && f.kind != partial {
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
	partial                          // the request was taken, but not all of its spans
	refused                          // this request will never be taken
	broken                           // no request will ever be taken
)

// A failure is how an attempt went wrong.
type failure struct {
	error
	kind       failureKind
	retryAfter time.Duration
	rejected   uint64
}

func (f *failure) Unwrap() error { return f.error }
