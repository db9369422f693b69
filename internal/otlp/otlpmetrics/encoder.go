package otlpmetrics

import (
	"context"
	"io"
	"net/http"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// An encoder turns collected metrics into an OTLP request. The SDK does that only inside
// its exporters, so this is its HTTP exporter, on a transport that keeps the request's
// body and connects to nothing. The exporter also reads the variables that choose the
// temporality and the kind of histogram.
type encoder struct{ sdk *otlpmetrichttp.Exporter }

func newEncoder() (*encoder, error) {
	sdk, err := otlpmetrichttp.New(context.Background(),
		otlpmetrichttp.WithHTTPClient(&http.Client{Transport: keepBody{}}),
		// These options set aside what the variables say of the connection.
		otlpmetrichttp.WithEndpointURL("https://encoder.invalid/"),
		otlpmetrichttp.WithTLSClientConfig(nil),
		otlpmetrichttp.WithHeaders(nil),
		otlpmetrichttp.WithCompression(otlpmetrichttp.NoCompression),
		otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{Enabled: false}))
	return &encoder{sdk}, err
}

func (e *encoder) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	return e.sdk.Temporality(kind)
}

func (e *encoder) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return e.sdk.Aggregation(kind)
}

// encode may return both an error and a request, with the metrics that it could encode.
func (e *encoder) encode(metrics *metricdata.ResourceMetrics) ([]byte, error) {
	var request []byte
	err := e.sdk.Export(context.WithValue(context.Background(), keepBody{}, &request), metrics)
	return request, err
}

// keepBody is the transport. It is also the context's key for where the body is to go.
type keepBody struct{}

func (keepBody) RoundTrip(req *http.Request) (_ *http.Response, err error) {
	defer req.Body.Close()
	if *req.Context().Value(keepBody{}).(*[]byte), err = io.ReadAll(req.Body); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}
