package otlp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/trace"

	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/grpc/codes"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// The tests that free a port and take it again are not parallel, so that no other
// receiver can get it in between.

func TestBackendDownAtStart(t *testing.T) {
	for _, protocol := range protocols {
		r := startReceiver(t)
		r.Close()
		heard := make(chan error, 100)
		e := live(t, endpointOf(r, protocol), Options{OnError: func(err error) { heard <- err }})
		addBulky(e, 0, 300)
		wantError(t, <-heard, "nothing listens", "Start the backend")
		for range 3 {
			wantError(t, e.Flush(brief(t)), "300 spans are still queued", "nothing listens")
		}

		noError(t, r.Restart())
		noError(t, e.Shutdown(patient(t)))
		wantCounts(t, e, 300, 0, 0)
		wantAll(t, r, 300)
		if len(heard) > 0 {
			t.Errorf("the callback was called %d more times", len(heard))
		}
	}
}

func TestBackendKilledMidwayAndRestarted(t *testing.T) {
	for _, protocol := range protocols {
		r := startReceiver(t)
		e := live(t, endpointOf(r, protocol), Options{})
		addBulky(e, 0, 100)
		noError(t, e.Flush(patient(t)))

		before := len(r.Requests())
		r.SetFaults(otlptest.Faults{Hang: true})
		addBulky(e, 100, 200)
		eventually(t, "a request in flight", func() bool { return len(r.Requests()) > before })
		r.Close()
		wantError(t, awaitFailure(t, e), "cannot export")
		addBulky(e, 200, 300)

		r.SetFaults(otlptest.Faults{})
		noError(t, r.Restart())
		eventually(t, "delivery without a Flush", func() bool { return e.Stats().Queued == 0 })
		noError(t, e.Shutdown(patient(t)))
		wantCounts(t, e, 300, 0, 0)
		wantAll(t, r, 300)
	}
}

func TestImportWaitsForSlowBackend(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Delay: 10 * time.Millisecond})
		e := blocking(t, endpoint, Options{QueueBytes: smallQueue})
		addBulky(e, 0, 600)
		noError(t, e.Shutdown(patient(t)))
		wantCounts(t, e, 600, 0, 0)
		for i, s := range r.Spans() {
			if s.SpanID != spanID(i).String() {
				t.Fatalf("span %d is %s", i, s.SpanID)
			}
		}
	})
}

func TestSlowBackendCostsOnlyDetail(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Delay: 20 * time.Millisecond})
		e := live(t, endpoint, Options{QueueBytes: smallQueue})
		for n := range 5000 {
			s := bulky(n)
			if n%50 == 0 {
				s.Name, s.Essential = "summary", true
			}
			e.Add(s)
		}
		wantError(t, e.Shutdown(patient(t)), "of 5000 spans", "queue_full")
		summaries := 0
		for _, s := range r.Spans() {
			if s.Name == "summary" {
				summaries++
			}
		}
		if s := e.Stats(); summaries != 100 || s.Delivered != uint64(len(r.Spans())) || s.Dropped != s.Anomalies[string(anomaly.QueueFull)] {
			t.Errorf("%d of 100 summaries arrived, among %d spans: %+v", summaries, len(r.Spans()), s)
		}
	})
}

func TestSummariesGoLast(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Hang: true})
		e := live(t, endpoint, Options{QueueBytes: smallQueue})
		addBulky(e, 0, 1000)
		for n := 1000; e.Stats().Anomalies[string(anomaly.QueueFullEssential)] == 0; n++ {
			s := bulky(n)
			s.Name, s.Essential = "summary", true
			e.Add(s)
		}
		r.SetFaults(otlptest.Faults{})
		wantError(t, e.Shutdown(patient(t)), "queue_full_essential: 1")
		names := map[string]int{}
		for _, s := range r.Spans() {
			names[s.Name]++
		}
		// Only the detail that was already in flight is left.
		if names["detail"] > blockBytes/900 || names["summary"] < 200 {
			t.Errorf("arrived: %v", names)
		}
	})
}

func TestSharesOutlastTheRootsOfLargeBatches(t *testing.T) {
	r := startReceiver(t)
	r.SetFaults(otlptest.Faults{Hang: true})
	e := live(t, endpointOf(r, GRPC), Options{QueueBytes: smallQueue})
	for n := range 200 {
		s := bulky(n)
		if s.Name, s.Essential = "share", true; n%2 == 0 {
			s.Name, s.Links = "batch", make([]trace.Link, 128)
		}
		e.Add(s)
	}
	r.SetFaults(otlptest.Faults{})
	wantError(t, e.Shutdown(patient(t)), "queue_full")
	names := map[string]int{}
	for _, s := range r.Spans() {
		names[s.Name]++
	}
	if names["share"] != 100 || names["batch"] == 0 {
		t.Errorf("arrived: %v", names)
	}
}

func TestHungBackend(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Hang: true})
		endpoint.Timeout = 0
		e := live(t, endpoint, Options{})
		addBulky(e, 0, 50)
		if err := e.Flush(brief(t)); !errors.Is(err, context.DeadlineExceeded) || e.Stats().Queued != 50 {
			t.Errorf("Flush: %v, with %+v", err, e.Stats())
		}
		for range 2 {
			err := e.Shutdown(brief(t))
			if wantError(t, err, "delivered 0 of 50 spans"); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("Shutdown: %v", err)
			}
		}
		e.Add(bulky(50))
		wantCounts(t, e, 0, 0, 51)
	})
}

func TestTimeoutIsRetried(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Hang: true})
		endpoint.Timeout = 500 * time.Millisecond
		e := live(t, endpoint, Options{})
		addBulky(e, 0, 5)
		wantError(t, awaitFailure(t, e), "did not answer in time", "OTEL_EXPORTER_OTLP_TIMEOUT")
		r.SetFaults(otlptest.Faults{})
		noError(t, e.Shutdown(patient(t)))
		wantCounts(t, e, 5, 0, 0)
		wantAll(t, r, 5)
	})
}

func TestThrottlingIsObeyed(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Code: codes.ResourceExhausted, RetryAfter: time.Second})
		e := live(t, endpoint, Options{})
		addBulky(e, 0, 10)
		wantError(t, awaitFailure(t, e), "asks for fewer spans")
		r.SetFaults(otlptest.Faults{})
		noError(t, e.Shutdown(patient(t)))
		wantCounts(t, e, 10, 0, 0)
		if requests := r.Requests(); requests[1].Time.Sub(requests[0].Time) < time.Second {
			t.Errorf("retried after %v", requests[1].Time.Sub(requests[0].Time))
		}
	})
}

func TestPartialSuccess(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{RejectEach: 4})
		e := blocking(t, endpoint, Options{})
		addBulky(e, 0, 100)
		err := e.Shutdown(patient(t))
		accepted := uint64(len(r.Spans()))
		wantError(t, err, fmt.Sprintf("delivered %d of 100 spans", accepted), "backend_rejected", "over quota")
		wantCounts(t, e, accepted, 100-accepted, 0)
	})
}

func TestPermanentErrorCostsOneRequest(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Code: codes.InvalidArgument, Message: "no\x1b[2J\nthanks"})
		e := live(t, endpoint, Options{})
		e.Add(bulky(0))
		wantError(t, e.Flush(patient(t)), "export_failed: 1", `no\x1b[2J\nthanks`)
		r.SetFaults(otlptest.Faults{})
		e.Add(bulky(1))
		noError(t, e.Shutdown(patient(t)))
		wantCounts(t, e, 1, 0, 1)
		if n := len(r.Requests()); n != 2 {
			t.Errorf("%d requests", n)
		}
	})
}

func TestBadTokenEndsAnImport(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Token: "right"})
		endpoint.Headers["authorization"] = "Bearer hunter2"
		e := blocking(t, endpoint, Options{QueueBytes: smallQueue})
		addBulky(e, 0, 1000)
		wantError(t, e.Err(), "refused the credentials")
		err := e.Shutdown(patient(t))
		if wantError(t, err, "delivered 0 of 1000 spans", "OTEL_EXPORTER_OTLP_HEADERS", "***"); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the token shows: %v", err)
		}
		wantCounts(t, e, 0, 0, 1000)
	})
}

func TestSmallerMessageLimit(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{MaxBytes: 20_000})
		e := blocking(t, endpoint, Options{})
		addBulky(e, 0, 100)
		giant := bulky(1000)
		giant.Attributes = []attribute.KeyValue{attribute.String("k", strings.Repeat("x", 50_000))}
		e.Add(giant)
		addBulky(e, 100, 200)
		wantError(t, e.Shutdown(patient(t)), "span_too_large: 1")
		wantCounts(t, e, 200, 0, 1)
		wantAll(t, r, 200)
	})
}

func TestRequestsStayUnder4MiB(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	e := live(t, endpointOf(r, GRPC), Options{})
	for n, size := range []int{maxRequestBytes - 500, 4 << 20} {
		s := bulky(n)
		s.Name, s.Attributes = strings.Repeat("x", size), nil
		e.Add(s)
	}
	addBulky(e, 2, 5000)
	wantError(t, e.Shutdown(patient(t)), "span_too_large: 1")
	wantCounts(t, e, 4999, 0, 1)
	large := 0
	for _, request := range r.Requests() {
		if request.Bytes >= 1_000_000 {
			large++
		}
	}
	if large != 1 || e.Stats().LastError != nil {
		t.Errorf("%d requests were large; the last error is %v", large, e.Stats().LastError)
	}
}

func TestImportGivesUp(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Hang: true})
		endpoint.Timeout = 60 * time.Millisecond
		e := blocking(t, endpoint, Options{QueueBytes: smallQueue, RetryTime: 100 * time.Millisecond})
		addBulky(e, 0, 1000)
		wantError(t, e.Shutdown(patient(t)), "delivered 0 of 1000 spans", "in which the backend accepted nothing")
		wantCounts(t, e, 0, 0, 1000)
	})
}

func TestRetryTimeAllowsForTheTimeout(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Delay: 100 * time.Millisecond})
		e := blocking(t, endpoint, Options{RetryTime: time.Millisecond})
		addBulky(e, 0, 10)
		noError(t, e.Shutdown(patient(t)))
	})
}

func TestRetryTimeAllowsForPausesThatAreAskedFor(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Code: codes.ResourceExhausted, RetryAfter: 2 * time.Second})
		e := blocking(t, endpoint, Options{RetryTime: 1500 * time.Millisecond})
		addBulky(e, 0, 10)
		eventually(t, "a second attempt", func() bool { return len(r.Requests()) > 1 || e.Err() != nil })
		r.SetFaults(otlptest.Faults{})
		noError(t, e.Shutdown(patient(t)))
		wantAll(t, r, 10)
	})
}

// throttler always asks for the same pause.
type throttler struct{ pause time.Duration }

func (throttler) traits() traits              { return traits{requestBytes: 1 << 20} }
func (throttler) close(context.Context) error { return nil }

func (d throttler) send(context.Context, batch) (bool, *failure) {
	return false, &failure{error: errors.New("not now"), retryAfter: d.pause}
}

func TestEndlessThrottlingEndsAnImport(t *testing.T) {
	for _, pause := range []time.Duration{maxBackoff, 100 * time.Second, maxThrottle, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			began, e := time.Now(), NewBlocking(t.Context(), throttler{pause}, Options{})
			e.Add(bulky(0))
			wantError(t, e.Shutdown(t.Context()), "gave up after 5m")
			if waited := time.Since(began); waited < maxThrottle || waited > maxThrottle+DefaultRetryTime {
				t.Errorf("with pauses of %v, it waited %v", pause, waited)
			}
		})
	}
}

func TestInterruptedImportSaysWhatWasDelivered(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		ctx, interrupt := context.WithCancel(t.Context())
		e := audited(t, NewBlocking(ctx, must(Dial(endpoint)), Options{QueueBytes: smallQueue}))
		addBulky(e, 0, 10)
		noError(t, e.Flush(patient(t)))
		r.SetFaults(otlptest.Faults{Hang: true})
		time.AfterFunc(50*time.Millisecond, interrupt)
		addBulky(e, 10, 1000)
		err := e.Shutdown(ctx)
		if wantError(t, err, "delivered 10 of 1000 spans"); !errors.Is(err, context.Canceled) {
			t.Errorf("Shutdown: %v", err)
		}
		wantCounts(t, e, 10, 0, 990)
	})
}

func TestConcurrentUse(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		for _, e := range []*Exporter{live(t, endpoint, Options{}), blocking(t, endpoint, Options{QueueBytes: smallQueue})} {
			var wg sync.WaitGroup
			for g := range 8 {
				wg.Go(func() {
					addBulky(e, g*50, g*50+50)
					if err := e.Flush(patient(t)); err != nil {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			wantCounts(t, e, 400, 0, 0)
		}
		if n := len(r.Spans()); n != 800 {
			t.Errorf("%d spans arrived", n)
		}
	})
}

func TestStuckCallbackHoldsNothingUp(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	r.SetFaults(otlptest.Faults{Code: codes.InvalidArgument})
	var calls atomic.Int32
	e := live(t, endpointOf(r, GRPC), Options{OnError: func(error) {
		calls.Add(1)
		<-t.Context().Done()
	}})
	for n := range 20 {
		e.Add(bulky(n))
		wantError(t, e.Flush(patient(t)), "export_failed")
	}
	eventually(t, "the callback", func() bool { return calls.Load() > 0 })
	if noError(t, e.Shutdown(patient(t))); calls.Load() != 1 {
		t.Errorf("%d calls", calls.Load())
	}
}
