// Package kernelname turns the symbol of a kernel into the names that people read.
package kernelname

import (
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Real symbols stay far below this, and the demangler's time grows with its input.
const maxMangledBytes = 16 << 10

// Parse returns a kernel's short name, which has no parameters or template
// arguments, and its full demangled name.
func Parse(symbol string) (short, full string) {
	short, full = symbol, symbol
	if strings.HasPrefix(symbol, "_Z") && len(symbol) <= maxMangledBytes {
		const limit = 12 // as a power of two
		full = demangle.Filter(symbol, demangle.MaxLength(limit))
		short = demangle.Filter(symbol, demangle.MaxLength(limit), demangle.NoParams, demangle.NoTemplateParams)
	}
	if bare := bareName(short); bare != "" {
		short = bare
	}
	return short, full
}

// bareName takes the return type, template arguments and parameters off a C++
// signature. For other text it returns that text, or nothing.
func bareName(signature string) string {
	if !strings.ContainsAny(signature, "<(") {
		return signature
	}
	const anonymous = "(anonymous namespace)"
	var (
		name           []byte
		angles, others int  // open brackets; within others, < and > may be operators
		hasParams      bool // a later word is then a qualifier, not the name
	)
	for i := 0; i < len(signature); i++ {
		outside := angles == 0 && others == 0
		switch c := signature[i]; {
		case outside && strings.HasPrefix(signature[i:], anonymous):
			name = append(name, anonymous...)
			i += len(anonymous) - 1
		case c == '(' || c == '[':
			hasParams = hasParams || outside && len(name) > 0
			others++
		case c == ')' || c == ']':
			others = max(others-1, 0)
		case others > 0:
		case c == '<':
			angles++
		case c == '>':
			angles = max(angles-1, 0)
		case !outside:
		case c == ' ' && hasParams:
			return string(name)
		case c == ' ':
			name = name[:0]
		default:
			name = append(name, c)
		}
	}
	return string(name)
}
