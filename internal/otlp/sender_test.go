package otlp

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// standIn has the traits of a real backend, and answers with a function.
type standIn struct {
	Destination
	answer func() *failure
}

func newStandIn(protocol Protocol, answer func() *failure) standIn {
	return standIn{newHTTPBackend(Endpoint{Protocol: protocol}), answer}
}

func (d standIn) send(context.Context, batch) (bool, *failure) { return false, d.answer() }

// addAtDefaultRate adds spans for so many seconds of a test's own clock.
func addAtDefaultRate(e *Exporter, seconds int) {
	spans := kernels()
	for range 10 * seconds {
		for n := range spanmap.DefaultRateLimit / 10 {
			e.Add(spans[n%len(spans)])
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func TestTheDefaultRateReachesADistantBackend(t *testing.T) {
	for _, protocol := range []Protocol{HTTPProtobuf, HTTPJSON} {
		synctest.Test(t, func(t *testing.T) {
			e := NewLive(newStandIn(protocol, func() *failure { time.Sleep(400 * time.Millisecond); return nil }), Options{})
			addAtDefaultRate(e, 10)
			if queued := e.Stats().Queued; queued > spanmap.DefaultRateLimit {
				t.Errorf("%s: the queue has grown to %d spans", protocol, queued)
			}
			noError(t, e.Shutdown(t.Context()))
		})
	}
}

func TestFullRequestsLeaveInBurstsAndNoneWaitsLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := NewLive(newStandIn(HTTPProtobuf, func() *failure { time.Sleep(time.Millisecond); return nil }), Options{})
		const perRequest = RequestBytes / 1000
		addBulky(e, 0, 2*perRequest)
		time.Sleep(batchDelay / 2)
		if delivered := e.Stats().Delivered; delivered > 0 {
			t.Errorf("%d spans left before a burst was full", delivered)
		}
		time.Sleep(batchDelay/2 + 10*time.Millisecond)
		wantCounts(t, e, 2*perRequest, 0, 0)

		addBulky(e, 0, (e.maxDeliveries+1)*perRequest)
		time.Sleep(10 * time.Millisecond)
		if queued := e.Stats().Queued; queued > perRequest {
			t.Errorf("after a burst, %d spans still wait", queued)
		}
		noError(t, e.Shutdown(t.Context()))
	})
}

func TestNoRequestBeginsDuringAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int32
		e := NewLive(newStandIn(HTTPProtobuf, func() *failure {
			if requests.Add(1) == 1 {
				return &failure{error: errors.New("not now"), retryAfter: 3 * time.Second}
			}
			return nil
		}), Options{})
		addAtDefaultRate(e, 2)
		if n := requests.Load(); n != 1 {
			t.Errorf("the backend got %d requests", n)
		}
		noError(t, e.Shutdown(t.Context()))
		wantCounts(t, e, 2*spanmap.DefaultRateLimit, 0, 0)
	})
}

func TestABackendsWarningIsPassedOnOnce(t *testing.T) {
	eachProtocol(t, func(t *testing.T, r *otlptest.Receiver, endpoint Endpoint) {
		r.SetFaults(otlptest.Faults{Warning: "this endpoint retires in May"})
		heard := make(chan error, 10)
		e := blocking(t, endpoint, Options{OnError: func(err error) { heard <- err }})
		for n := range 3 {
			e.Add(bulky(n))
			noError(t, e.Flush(patient(t)))
		}
		noError(t, e.Shutdown(patient(t)))
		wantCounts(t, e, 3, 0, 0)
		if wantError(t, <-heard, "retires in May"); len(heard) > 0 || len(r.Requests()) != 3 {
			t.Errorf("%d more warnings, and %d requests", len(heard), len(r.Requests()))
		}
	})
}

func TestAnHTTPServerOnAnUnusualPortGetsAHint(t *testing.T) {
	const hint = "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
	r := startReceiver(t)
	http2 := httptest.NewUnstartedServer(http.NotFoundHandler())
	http2.Config.Protocols = new(http.Protocols)
	http2.Config.Protocols.SetUnencryptedHTTP2(true)
	http2.Start()
	defer http2.Close()
	hangsUp := must(net.Listen("tcp", "127.0.0.1:0"))
	defer hangsUp.Close()
	go func() {
		for conn, err := hangsUp.Accept(); err == nil; conn, err = hangsUp.Accept() {
			conn.Close()
		}
	}()
	for _, address := range []string{strings.TrimSuffix(r.HTTPEndpoint(), "/otlp"), http2.URL, hangsUp.Addr().String()} {
		wantError(t, must(Resolve(Traces, address)).Probe(patient(t)), hint)
	}

	r.Close()
	if err := must(Resolve(Traces, r.GRPCEndpoint())).Probe(patient(t)); err == nil || strings.Contains(err.Error(), hint) {
		t.Errorf("with nothing there: %v", err)
	}
}
