package otlptest

import (
	colmetricpb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricpb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

// A Point is one received data point of a sum, gauge or histogram.
type Point struct {
	Resource   Attributes
	Name, Unit string
	Attributes Attributes
	Value      float64 // of a histogram, its sum
	Count      uint64  // of a histogram
	Exemplars  int
}

func decodePoints(req *colmetricpb.ExportMetricsServiceRequest) []Point {
	var points []Point
	for _, rm := range req.GetResourceMetrics() {
		resource := decodeAttributes(rm.GetResource().GetAttributes())
		for _, sm := range rm.GetScopeMetrics() {
			for _, m := range sm.GetMetrics() {
				points = appendPoints(points, resource, m)
			}
		}
	}
	return points
}

func appendPoints(points []Point, resource Attributes, m *metricpb.Metric) []Point {
	for _, p := range append(m.GetSum().GetDataPoints(), m.GetGauge().GetDataPoints()...) {
		value := p.GetAsDouble() + float64(p.GetAsInt())
		points = append(points, Point{resource, m.Name, m.Unit, decodeAttributes(p.Attributes), value, 0, len(p.Exemplars)})
	}
	for _, p := range m.GetHistogram().GetDataPoints() {
		points = append(points, Point{resource, m.Name, m.Unit, decodeAttributes(p.Attributes), p.GetSum(), p.Count, len(p.Exemplars)})
	}
	return points
}
