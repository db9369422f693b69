package rangename

import (
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
)

const (
	traceparentBytes = 55

	// A parser remembers so many texts of parameters, none of them longer than this.
	maxRemembered, maxRememberedBytes = 1 << 12, 2 << 10
)

// Parsed is what a range's name says. If the name mentions a context, no part of this shares
// memory with it, since it may be huge.
type Parsed struct {
	Name    string // to show; malformed contexts stay in it
	IsScope bool
	Scope   activity.Scope // without its Members

	// Members never change, and batches share those that they name with the same word.
	Members []*activity.Member

	MentionsContext bool // "traceparent=" is somewhere in the name
	Malformed       int  // contexts
	LeftOut         int  // members past MaxMembers
}

// A Parser reads names. It remembers the members of the latest batch and the parameters that
// it has seen, since a request repeats them in every batch. The zero Parser is ready.
type Parser struct {
	remembered    map[string]*parameters
	latest, spare []*namedMember
}

// A namedMember is a member with the word that it was read from.
type namedMember struct {
	word       string
	makesBatch bool // even if the name has no other

	member *activity.Member // Scopes keep it, so it lies apart from the word, which may be huge.
}

// repeated returns the index of a member of the latest batch whose word begins text, or -1.
// A server lists its requests in much the same order each time, so only a few are tried.
func (p *Parser) repeated(text string, from int) int {
	const tried = 8
	for i := from; i < min(from+tried, len(p.latest)); i++ {
		if word := p.latest[i].word; len(text) > len(word) && text[len(word)] == ' ' && text[:len(word)] == word && word[len(word)-1] != ',' {
			return i
		}
	}
	return -1
}

// parameters is what follows a member's context.
type parameters struct {
	weight          uint64
	phase           string
	labels          []activity.Label
	state           trace.TraceState
	done, malformed bool
}

// Parse reads one name.
func Parse(name string) Parsed { return new(Parser).Parse(name) }

// Parse reads a name.
func (p *Parser) Parse(name string) Parsed {
	if !strings.Contains(name, contextPrefix) {
		return Parsed{Name: name}
	}
	var (
		result  = Parsed{MentionsContext: true}
		shown   []byte
		leftOut LeftOut
		isBatch bool
		scope   = &result.Scope
		named   = p.spare[:0]
		next    int // in the latest batch
	)
	for rest := name; rest != ""; {
		if i := p.repeated(rest, next); i >= 0 && len(named) < MaxMembers {
			m := p.latest[i]
			named, isBatch = append(named, m), isBatch || m.makesBatch
			rest, next = rest[len(m.word)+1:], i+1
			continue
		}
		var word string
		word, rest = cutWord(rest)
		// PyTorch's emit_nvtx appends ", op_id = 7" to the name that it is given.
		text, hasComma := strings.CutSuffix(word, ",")
		switch {
		case strings.HasPrefix(text, contextPrefix):
			var m activity.Member
			if !p.parseMember(text[len(contextPrefix):], &m) {
				result.Malformed++
				shown = append(beginWord(shown), text...)
				break
			}
			makesBatch := m.Phase != "" || m.Done || !m.SpanContext.IsValid() && text != Nobody
			if isBatch = isBatch || makesBatch; len(named) < MaxMembers {
				named = append(named, &namedMember{strings.Clone(text), makesBatch, new(m)})
			} else {
				leftOut.Add(&m)
			}
		case strings.HasPrefix(text, batchPrefix):
			isBatch, scope.BatchID = true, unescape(text[len(batchPrefix):], MaxValueBytes)
		case strings.HasPrefix(text, labelPrefix) && strings.Contains(text, "="):
			scope.Labels = addLabel(scope.Labels, text)
		case text != "":
			shown = append(beginWord(shown), text...)
		}
		if hasComma && len(shown) > 0 {
			shown = append(shown, ',')
		}
	}
	switch {
	case len(named) == 0:
		return Parsed{Name: strings.Clone(name), MentionsContext: true, Malformed: result.Malformed}
	case len(named) == 1 && !isBatch:
		scope.Parent, scope.Labels = named[0].member.SpanContext, append(scope.Labels, named[0].member.Labels...)
	default:
		result.Members = listMembers(named, leftOut.Members)
	}
	if len(named) > 1 {
		p.latest, named = named, p.latest
	}
	p.spare = bounded.Emptied(named)
	result.Name, result.IsScope, result.LeftOut = string(shown), true, leftOut.Count
	return result
}

func listMembers(named []*namedMember, leftOut []activity.Member) []*activity.Member {
	members := make([]*activity.Member, len(named), len(named)+len(leftOut))
	for i, m := range named {
		members[i] = m.member
	}
	for i := range leftOut {
		members = append(members, &leftOut[i])
	}
	return members
}

// cutWord cuts text at the first of ASCII's white space.
func cutWord(text string) (word, rest string) {
	for i := range len(text) {
		if c := text[i]; c <= ' ' && (c == ' ' || '\t' <= c && c <= '\r') {
			return text[:i], text[i+1:]
		}
	}
	return text, ""
}

func (p *Parser) parseMember(text string, m *activity.Member) (ok bool) {
	context, text, _ := strings.Cut(text, ";")
	config, valid := parseTraceparent(context)
	if !valid && context != noContext {
		return false
	}
	// The weight changes from batch to batch, so it is kept out of what is remembered.
	if weight, weighted := strings.CutPrefix(text, "weight="); weighted {
		var err error
		weight, text, _ = strings.Cut(weight, ";")
		if m.Weight, err = strconv.ParseUint(weight, 10, 64); err != nil {
			return false
		}
	}
	if text != "" {
		params := p.parametersOf(text)
		if params.malformed {
			return false
		}
		m.Weight, m.Phase, m.Labels, m.Done = max(m.Weight, params.weight), params.phase, params.labels, params.done
		config.TraceState = params.state
	}
	if valid {
		m.SpanContext = trace.NewSpanContext(config)
	}
	return true
}

func (p *Parser) parametersOf(text string) *parameters {
	params := p.remembered[text]
	if params == nil {
		params = parseParameters(text)
		if p.remembered == nil || len(p.remembered) == maxRemembered {
			p.remembered = map[string]*parameters{}
		}
		if len(text) <= maxRememberedBytes {
			p.remembered[strings.Clone(text)] = params
		}
	}
	return params
}

func parseParameters(text string) *parameters {
	params := new(parameters)
	for parameter := range strings.SplitSeq(text, ";") {
		switch key, value, hasValue := strings.Cut(parameter, "="); {
		case !hasValue:
			params.done = params.done || key == "done"
		case key == "weight":
			weight, err := strconv.ParseUint(value, 10, 64)
			params.weight, params.malformed = weight, params.malformed || err != nil
		case key == "phase":
			params.phase = unescape(value, MaxKeyBytes)
		case key == "tracestate":
			state, _ := trace.ParseTraceState(unescape(value, len(value))) // W3C says to drop one that is not valid.
			params.state = TraceStateOf(trace.SpanContext{}.WithTraceState(state))
		case strings.HasPrefix(key, labelPrefix):
			params.labels = addLabel(params.labels, parameter)
		}
	}
	return params
}

func addLabel(labels []activity.Label, text string) []activity.Label {
	key, value, _ := strings.Cut(text[len(labelPrefix):], "=")
	return ClipLabels(append(labels, activity.Label{Key: unescape(key, MaxKeyBytes), Value: unescape(value, MaxValueBytes)}))
}

// unescape returns a clipped copy of a value. One that is badly encoded is taken as it stands.
func unescape(text string, limit int) string {
	if plain, err := url.PathUnescape(text); err == nil {
		text = plain
	}
	return strings.Clone(Clip(text, limit))
}

// ParseTraceparent reads a W3C traceparent. The result is not valid if the text is not.
func ParseTraceparent(text string) trace.SpanContext {
	if config, ok := parseTraceparent(text); ok {
		return trace.NewSpanContext(config)
	}
	return trace.SpanContext{}
}

// parseTraceparent does what the SDK's propagator does, without the cost of its carrier and context.
func parseTraceparent(text string) (c trace.SpanContextConfig, ok bool) {
	if len(text) < traceparentBytes || text[2] != '-' || text[35] != '-' || text[52] != '-' {
		return c, false
	}
	var version, flags [1]byte
	ok = decodeHex(version[:], text) && decodeHex(c.TraceID[:], text[3:]) && decodeHex(c.SpanID[:], text[36:]) && decodeHex(flags[:], text[53:])
	c.TraceFlags, c.Remote = trace.TraceFlags(flags[0])&(trace.FlagsSampled|trace.FlagsRandom), true
	// Only a later version may have further fields.
	ended := len(text) == traceparentBytes || version[0] > 0 && text[traceparentBytes] == '-'
	return c, ok && ended && version[0] != 0xff && c.TraceID.IsValid() && c.SpanID.IsValid()
}

// hexValues has the value of each lower-case hex digit, and 0xff for all other bytes.
var hexValues = func() (values [256]byte) {
	for i := range values {
		values[i] = byte(strings.IndexByte("0123456789abcdef", byte(i)))
	}
	return values
}()

// decodeHex fills to from the start of text.
func decodeHex(to []byte, text string) (ok bool) {
	var seen byte
	for i := range to {
		high, low := hexValues[text[2*i]], hexValues[text[2*i+1]]
		to[i], seen = high<<4|low, seen|high|low
	}
	return seen < 16
}
