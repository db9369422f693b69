package kineto

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// MaxDepth is how deeply the JSON within one event or metadata value may nest.
const MaxDepth = 200

// lookahead is how much of the text after a quote decides whether it ends a string.
const lookahead = 256

var (
	errShort  = errors.New("the text ends too soon")
	errSyntax = errors.New("not valid JSON")
	errDepth  = fmt.Errorf("%w: JSON nested more than %d deep", eventstore.ErrLimit, MaxDepth)
)

// A scanner walks JSON in memory without allocating. No JSON library will do,
// since PyTorch does not escape the names that it writes.
//
// It reads all valid JSON as such. It also accepts the mistakes that leave no doubt about
// the meaning: stray commas, missing values, bare words such as inf, and any bytes within a
// string. After an error every method does nothing, so callers check err once, at the end.
type scanner struct {
	data  []byte
	pos   int
	depth int
	err   error

	// repair makes a quote end a string only if what follows looks like the rest of
	// the document. It is for a second try at text that did not scan.
	repair  bool
	inArray bool

	partial bool // the input may go on after data
	nameAt  int  // the opening quote of the latest event name
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.pos = len(s.data)
}

// peek skips white space and returns the next byte, or 0 with an error.
func (s *scanner) peek() byte {
	data, i := s.data, s.pos
	for ; i < len(data); i++ {
		if c := data[i]; c > ' ' {
			s.pos = i
			return c
		}
	}
	s.fail(errShort)
	return 0
}

// enter steps into an object or array. Any other value it skips, and reports false.
func (s *scanner) enter(bracket byte) bool {
	if s.peek() != bracket {
		s.skip()
		return false
	}
	if s.depth++; s.depth > MaxDepth {
		s.fail(errDepth)
		return false
	}
	s.pos++
	return true
}

// more moves to the next item of a container, or leaves it and reports false.
func (s *scanner) more(closing byte) bool {
	for {
		switch c := s.peek(); c {
		case ',':
			s.pos++
		case closing:
			s.pos++
			s.depth--
			return false
		case 0:
			return false
		case '}', ']':
			s.fail(errSyntax)
			return false
		default:
			s.inArray = closing == ']'
			return true
		}
	}
}

// key reads a member's name and its colon. The scanner must be at the name.
func (s *scanner) key() []byte {
	if s.data[s.pos] != '"' {
		s.fail(errSyntax)
		return nil
	}
	key := s.quoted()
	if s.peek() != ':' {
		s.fail(errSyntax)
		return nil
	}
	s.pos++
	return key
}

// quoted reads a string and returns what is between the quotes, still escaped.
func (s *scanner) quoted() []byte {
	data, start := s.data, s.pos+1
	for i := start; ; i++ {
		n := bytes.IndexByte(data[i:], '"')
		if n < 0 {
			s.fail(errShort)
			return nil
		}
		i += n
		backslashes := 0
		for data[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			s.pos = i + 1
			return data[start:i]
		}
	}
}

var endsWord = [256]bool{',': true, '}': true, ']': true, '"': true, ':': true, '{': true, '[': true}

// scalar returns the text of a string, number or word, so that callers need not
// care which was written. For null, an object or an array it returns nil.
func (s *scanner) scalar() []byte {
	var text []byte
	switch s.peek() {
	case '"':
		if s.repair {
			return s.repairString(s.valueEnd())
		}
		text = s.quoted()
	case '{':
		for ok := s.enter('{'); ok && s.more('}'); {
			s.key()
			s.skip()
		}
	case '[':
		for ok := s.enter('['); ok && s.more(']'); {
			s.skip()
		}
	default:
		data, i := s.data, s.pos
		for i < len(data) && data[i] > ' ' && !endsWord[data[i]] {
			i++
		}
		if text, s.pos = data[s.pos:i], i; string(text) == "null" {
			text = nil
		}
	}
	if c := s.peek(); c != ',' && c != '}' && c != ']' {
		s.fail(errSyntax)
	}
	return text
}

func (s *scanner) skip() { s.scalar() }

// raw skips a value and returns all its text.
func (s *scanner) raw() []byte {
	s.peek()
	start := s.pos
	s.skip()
	return s.data[start:s.pos]
}

// What follows the real closing quote of a string. An event's name has the
// narrowest test, since people put whole JSON objects there.
var (
	endOfElement = regexp.MustCompile(`^\s*(,\s*["\[{\d-]|\]\s*[,\]}])`)
	endOfMember  = regexp.MustCompile(`^\s*(,\s*"[^"]{1,64}"\s*:|\}\s*([,\]}]|$))`)
	endOfName    = regexp.MustCompile(`^\s*(,\s*"(ph|cat|pid|tid|ts|dur|args|id|s|bp)"\s*:|\}\s*(,\s*\{|\]))`)
)

func (s *scanner) valueEnd() *regexp.Regexp {
	if s.inArray {
		return endOfElement
	}
	return endOfMember
}

// name is scalar for the name of an event.
func (s *scanner) name() []byte {
	if s.peek() != '"' {
		return s.scalar()
	}
	if s.nameAt = s.pos; !s.repair {
		return s.scalar()
	}
	if end := s.endOfUserName(); end > 0 {
		s.pos = end + 1
		return s.data[s.nameAt+1 : end]
	}
	if s.err != nil {
		return nil
	}
	return s.repairString(endOfName)
}

// PyTorch begins an event with its phase, and follows every name that a user can
// choose with the same three keys.
var (
	phaseKey      = regexp.MustCompile(`^"ph"\s*:\s*"\w"`)
	afterUserName = regexp.MustCompile(`^"\s*,\s*"pid"\s*:[^,]+,\s*"tid"\s*:[^,]+,\s*"ts"\s*:`)
)

// endOfUserName finds the quote that closes the latest name, whatever the name
// holds. It returns 0 if the event is not laid out as PyTorch does it.
func (s *scanner) endOfUserName() int {
	const maxQuotes = 1 << 14
	data, previous := s.data, s.nameAt
	if !bytes.Contains(data[:s.nameAt], []byte(`"ph"`)) {
		return 0
	}
	for range maxQuotes {
		n := bytes.IndexByte(data[previous+1:], '"')
		i := previous + 1 + n
		if s.partial && (n < 0 || i+lookahead > len(data)) {
			s.fail(errShort)
			return 0
		}
		switch text := data[i:min(i+lookahead, len(data))]; {
		case n < 0, bytes.HasPrefix(text, []byte(`"ph"`)) && phaseKey.Match(text):
			return 0
		case bytes.HasPrefix(text, []byte(`"pid"`)) && previous > s.nameAt && afterUserName.Match(data[previous:i+len(text)]):
			return previous
		}
		previous = i
	}
	return 0
}

// repairString reads a string that may hold bare quotes, or end in a backslash.
func (s *scanner) repairString(end *regexp.Regexp) []byte {
	const maxQuotes = 256
	data, start := s.data, s.pos+1
	for i, quotes := start, 0; quotes < maxQuotes; i, quotes = i+1, quotes+1 {
		n := bytes.IndexByte(data[i:], '"')
		if n < 0 {
			s.fail(errShort)
			return nil
		}
		i += n
		rest := data[i+1 : min(i+lookahead, len(data))]
		if end.Match(rest) {
			s.pos = i + 1
			return data[start:i]
		}
		if bytes.HasPrefix(rest, []byte(`ph"`)) {
			break // this is the next event: the string never ended
		}
	}
	s.fail(errSyntax)
	return nil
}
