package kineto

import (
	"regexp"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// A rankLabel is the prefix that SGLang gives each pid when it merges the files of its
// ranks, as in "[TP01-PP00] 4101". It packs the data, pipeline and tensor parallel ranks,
// below a bit that is always set. Zero is no label.
type rankLabel int64

const (
	rankBits  = 9
	rankMask  = 1<<rankBits - 1
	labelFlag = 1 << (3 * rankBits)
	pidBits   = 34 // a key with a label is thus above every number and word
)

func (l rankLabel) tensorRank() int64   { return int64(l) & rankMask }
func (l rankLabel) pipelineRank() int64 { return int64(l) >> rankBits & rankMask }

// labelOf returns the label in a process's key.
func labelOf(key int64) rankLabel {
	if label := key >> pidBits; label>>(3*rankBits) == 1 {
		return rankLabel(label)
	}
	return 0
}

var labelledPID = regexp.MustCompile(`^\[TP(\d{1,3})(?:-DP(\d{1,3}))?(?:-PP(\d{1,3}))?(?:-EP\d+)?\] (\d{1,9})$`)

// processKey reads a pid. Ranks on different machines may have the same one, so the key
// holds the label as well.
func (c *converter) processKey(text []byte) int64 {
	if len(text) == 0 || text[0] != '[' {
		return identifier(text)
	}
	key, ok := c.processKeys[string(text)]
	if !ok {
		key = identifier(text)
		if match := labelledPID.FindSubmatch(text); match != nil {
			tensor, data, pipeline := integer(match[1]), integer(match[2]), integer(match[3])
			if max(tensor, data, pipeline) <= rankMask {
				key = (labelFlag|data<<(2*rankBits)|pipeline<<rankBits|tensor)<<pidBits | integer(match[4])
			}
		}
		remember(c.processKeys, string(text), key)
	}
	return key
}

// describeProcesses gives each process its devices and attributes.
//
// A file has one rank in its metadata. If it was merged from several, that is the rank of
// the first, and must not be given to the others.
func (c *converter) describeProcesses(m *metadata) {
	var first, tensorSize int64
	firstOrder := ^uint32(0)
	for key, order := range c.callOrder {
		if order[0] < firstOrder {
			first, firstOrder = key, order[0]
		}
		tensorSize = max(tensorSize, labelOf(key).tensorRank()+1)
	}
	unranked := false
	for key, events := range c.out.Processes {
		pid, rank := key, m.rank
		if label := labelOf(key); label != 0 {
			pid, rank = key&(1<<pidBits-1), attr.Rank.Int64(label.pipelineRank()*tensorSize+label.tensorRank())
		} else if len(c.callOrder) > 1 && key != first && rank.Valid() {
			rank = attribute.KeyValue{}
			unranked = true
		}
		var process attribute.KeyValue
		if 0 < pid && pid < firstWordID {
			process = attr.ProcessID.Int64(pid)
		}
		events.Devices = m.devices
		events.Attributes = present(process, rank, m.worldSize, m.driver, m.runtime, m.cupti)
	}
	if unranked {
		c.out.Warnf("the file has several processes but gives one rank, which went to the first; import each rank's own file to know the others")
	}
}
