package otlp

import (
	"context"
	"errors"
	"time"
)

// stallTime is long enough for a backend to restart without a word from us.
const stallTime = 15 * time.Second

// ErrUnsupported matches the failure of a backend that does not take a signal at all.
var ErrUnsupported = errors.New("the backend does not take this signal")

// A MetricsClient sends requests of metrics that are already encoded. It tells failures
// apart, and retries, by the same rules as an Exporter of spans.
type MetricsClient struct{ backend backend }

// DialMetrics returns a client for an endpoint from Resolve(Metrics, ...). It sends
// protobuf even under http/json.
func DialMetrics(e Endpoint) (*MetricsClient, error) {
	if e.Protocol == HTTPJSON {
		e.Protocol = HTTPProtobuf
	}
	b, err := dial(e)
	return &MetricsClient{b}, err
}

// Send sends an ExportMetricsServiceRequest, and retries until the backend has taken or
// refused it, or ctx ends. An error means that metrics were lost. Trouble that has lost
// nothing goes to warn: the backend's warning, and each failure after stallTime of retries.
// The request must never change afterwards.
func (c *MetricsClient) Send(ctx context.Context, request []byte, warn func(error)) error {
	began := time.Now()
	var retry retryTimer
	var last error
	for ctx.Err() == nil {
		f := c.backend.sendEncoded(ctx, request)
		switch {
		case f == nil:
			return nil
		case f.kind == warning:
			warn(f)
			return nil
		case !f.retryable():
			return f
		case ctx.Err() == nil:
			if last = f; time.Since(began) > stallTime {
				warn(f)
			}
		}
		retry.wait(ctx, f, nil)
	}
	if last == nil {
		return c.backend.noAnswer()
	}
	return last
}

// Close ends the connection.
func (c *MetricsClient) Close() { _ = c.backend.close(context.Background()) }
