// Package otlp gets spans out of the process.
//
// An [Exporter] encodes each span straight to OTLP protobuf, keeps the bytes in a
// queue of bounded size, and sends them to one [Destination]: a backend ([Dial]),
// a file ([File]) or an exporter of the SDK ([SDK]). All are fed from those bytes,
// so they cannot disagree. For several destinations, use an Exporter for each.
//
//	endpoint, err := otlp.Resolve(otlp.Traces, "")
//	dest, err := otlp.Dial(endpoint)
//	exporter := otlp.NewLive(dest, otlp.Options{OnError: warn})
//	mapper := spanmap.New(exporter.Add)
//
// The SDK's batch processor is not used: it costs twenty times as much for each
// span, drops most of a burst without a word, and cannot tell detail from summary.
package otlp
