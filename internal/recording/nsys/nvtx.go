package nsys

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// Values of NVTX_EVENTS.eventType.
const (
	categoryName  = 33
	mark          = 34
	pushPopRange  = 59
	startEndRange = 60
	domainCreate  = 75
)

var rangeKinds = map[int64]activity.RangeKind{
	mark: activity.Mark, pushPopRange: activity.Push, startEndRange: activity.Start,
}

// nvtx holds the names that each process declared.
type nvtx struct {
	domains    map[domainKey]eventstore.Text
	categories map[categoryKey]string
}

type domainKey struct{ process, domain int64 }

type categoryKey struct {
	domainKey
	category int64
}

func domainOf(row row) domainKey {
	return domainKey{row.int("globalTid") >> idBits, row.int("domainId")}
}

// message returns the name of an event, which may be a registered string.
func (r *reader) message(row row) string {
	if text := row.text("text"); text != "" || !row.has("textId") {
		return text
	}
	return r.strings[row.int("textId")]
}

func (r *reader) readDeclaration(row row) {
	const maxCategory = 256
	switch row.int("eventType") {
	case domainCreate:
		r.domains[domainOf(row)] = r.name(r.text(r.message(row)))
	case categoryName:
		name := r.message(row)
		if !utf8.ValidString(name) {
			r.flawed.Add(r.at)
		}
		r.categories[categoryKey{domainOf(row), row.int("category")}] = strings.ToValidUTF8(name[:min(len(name), maxCategory)], "\uFFFD")
	}
}

func (r *reader) readRange(row row) {
	kind, ok := rangeKinds[row.int("eventType")]
	if !ok {
		return
	}
	start, ok := row.time("start")
	end, closed := row.time("end")
	if !ok || kind != activity.Mark && closed && end < start {
		r.untimed.Add(r.at)
		return
	}
	if kind == activity.Mark {
		end = start
	} else if !closed {
		end = eventstore.Unclosed
	}
	thread, domain := row.int("globalTid"), domainOf(row)
	p := r.process(thread)
	p.Ranges = eventstore.Append(p.Ranges, eventstore.Range{
		Kind: kind, Start: start, End: end, Thread: thread & idMask, Order: uint32(len(p.Ranges)),
		Name: r.name(r.text(r.message(row))), Domain: r.domains[domain],
		Attributes: r.out.AttributeSet(r.rangeAttributes(row, domain)...),
	})
}

func (r *reader) rangeAttributes(row row, domain domainKey) []attribute.KeyValue {
	var list []attribute.KeyValue
	if category := row.int("category"); category != 0 {
		name, ok := r.categories[categoryKey{domain, category}]
		if !ok {
			name = strconv.FormatInt(category, 10)
		}
		list = append(list, attr.RangeCategory.String(name))
	}
	for _, column := range []string{"int64Value", "uint64Value", "int32Value", "uint32Value"} {
		if row.has(column) {
			return append(list, attr.RangePayload.Int64(row.int(column)))
		}
	}
	for _, column := range []string{"doubleValue", "floatValue"} {
		if row.has(column) {
			return append(list, attr.RangePayload.Float64(row.float(column)))
		}
	}
	return list
}
