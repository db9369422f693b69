package kineto

import (
	"regexp"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// metadata is the allow-listed part of the top-level keys. The others hold user
// names, host names and paths.
type metadata struct {
	origin                 int64
	devices                []activity.Device
	rank, worldSize        attribute.KeyValue
	driver, runtime, cupti attribute.KeyValue

	fromKineto bool
	broken     flawCounter
}

// parse reads the value of a top-level key. It may be run again on the same value.
func (m *metadata) parse(key string, s *scanner) {
	switch key {
	case "schemaVersion":
		m.fromKineto = true
		s.skip()
	case "baseTimeNanoseconds":
		if origin := integer(s.scalar()); s.err == nil {
			m.origin = origin
		}
	case "deviceProperties", "computeProperties":
		m.fromKineto = true
		m.parseDevices(s)
	case "distributedInfo":
		m.parseRanks(s)
	case "cuda_driver_version", "hip_driver_version":
		m.driver = version(attr.DriverVersion, s.scalar())
	case "cuda_runtime_version", "hip_runtime_version":
		m.runtime = version(attr.RuntimeVersion, s.scalar())
	case "cupti_version":
		m.cupti = version(attr.CUPTIVersion, s.scalar())
	default:
		s.skip()
	}
}

func (m *metadata) parseDevices(s *scanner) {
	const maxDevices = 1024
	m.devices = nil
	for ok := s.enter('['); ok && s.more(']'); {
		device := activity.Device{ID: uint32(len(m.devices))}
		for ok := s.enter('{'); ok && s.more('}'); {
			switch string(s.key()) {
			case "id":
				device.ID = uint32(integer(s.scalar()))
			case "name":
				device.Model = label(s.scalar())
			default:
				s.skip()
			}
		}
		if len(m.devices) < maxDevices {
			m.devices = append(m.devices, device)
		}
	}
}

func (m *metadata) parseRanks(s *scanner) {
	for ok := s.enter('{'); ok && s.more('}'); {
		switch string(s.key()) {
		case "rank":
			m.rank = count(attr.Rank, s.scalar())
		case "world_size":
			m.worldSize = count(attr.WorldSize, s.scalar())
		default:
			s.skip()
		}
	}
}

// present leaves out the zero attributes that the functions below give for a value
// that is missing or makes no sense.
func present(list ...attribute.KeyValue) []attribute.KeyValue {
	kept := list[:0]
	for _, kv := range list {
		if kv.Key.Defined() {
			kept = append(kept, kv)
		}
	}
	return kept
}

var versionNumber = regexp.MustCompile(`^\d[\d.]{0,31}$`)

func version(key attribute.Key, text []byte) attribute.KeyValue {
	if !versionNumber.Match(text) {
		return attribute.KeyValue{}
	}
	return key.String(strings.TrimSuffix(string(text), ".0")) // 26.0 is 26 after a trip through floats
}

func count(key attribute.Key, text []byte) attribute.KeyValue {
	if n, ok := decimal(text, 0); ok && n >= 0 {
		return key.Int64(n)
	}
	return attribute.KeyValue{}
}

func word(key attribute.Key, text []byte) attribute.KeyValue {
	if len(text) == 0 {
		return attribute.KeyValue{}
	}
	return key.String(label(text))
}

// label decodes a value that should be short, and cuts it if it is not.
func label(text []byte) string {
	const maxLabel = 256
	return unescaped(text[:min(len(text), maxLabel)])
}
