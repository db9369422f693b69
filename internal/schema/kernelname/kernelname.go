// Package kernelname turns the symbol of a kernel into the names that people read.
package kernelname

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const (
	maxMangledBytes = 16 << 10 // real symbols stay far below this
	maxOutputLog2   = 12       // a demangled name is cut at 4 KiB

	anonymous       = "(anonymous namespace)"
	nsightAnonymous = "<unnamed>"
)

// Parse returns a kernel's short name, which has no parameters or template arguments,
// and its full demangled name. The symbol may be mangled or not.
//
// Its time and memory are bounded whatever the symbol. If demangling would cost too
// much, the full name lacks the parameters, or else is the symbol itself.
func Parse(symbol string) (short, full string) {
	short, full = symbol, symbol
	if strings.HasPrefix(symbol, "_Z") {
		short, full = demangled(symbol)
	}
	short = cmp.Or(bareName(short), short)
	return cmp.Or(wrappedName(short, full), short), full
}

func demangled(symbol string) (short, full string) {
	var name, whole bool
	if len(symbol) <= maxMangledBytes {
		name, whole = affordable(symbol)
	}
	switch {
	case whole:
		full = filter(symbol)
	case name:
		full = filter(symbol, demangle.NoParams)
	default:
		return cmp.Or(leadingName(symbol), symbol), symbol
	}
	return filter(symbol, demangle.NoParams, demangle.NoTemplateParams), full
}

// filter demangles a symbol, or returns it as it is if it is malformed.
func filter(symbol string, options ...demangle.Option) (text string) {
	defer func() {
		if recover() != nil { // the demangler panics on some malformed symbols
			text = symbol
		}
	}()
	return demangle.Filter(symbol, append(options, demangle.MaxLength(maxOutputLog2))...)
}

// leadingName joins the identifiers that a symbol begins with, which are the kernel's
// namespaces and name. It serves where the rest cannot be demangled.
func leadingName(symbol string) string {
	e := estimator{rest: symbol}
	qualified := e.take("_ZN")
	e.take("_Z")
	var parts []string
	for e.take("L"); e.at(digits) && (qualified || parts == nil); e.take("L") {
		part := e.identifier()
		if strings.HasPrefix(part, "_GLOBAL__N") {
			part = anonymous
		}
		parts = append(parts, part)
	}
	if e.refused {
		return ""
	}
	return strings.Join(parts, "::")
}

// wrapper matches the entry points through which CUTLASS, the libraries that embed it
// and AMD's Composable Kernel launch all of their kernels.
var wrapper = regexp.MustCompile(`^(cutlass\w*::(Kernel2?|device_kernel)|ck_tile::kentry)$`)

// wrappedName returns the name of the class that a wrapper runs, which is its first
// template argument that is no number. For any other kernel it returns nothing.
func wrappedName(short, full string) string {
	if !wrapper.MatchString(short) {
		return ""
	}
	_, arguments, _ := strings.Cut(full, short+"<")
	for arguments != "" {
		var argument string
		argument, arguments = cutArgument(arguments)
		if name := bareName(argument); name != "" && strings.IndexByte(digits+"-", name[0]) < 0 {
			if strings.Contains(name, "enable_sm") {
				// vLLM and FlashAttention add a second wrapper, such as enable_sm90_or_later.
				_, arguments, _ = strings.Cut(argument, "<")
				continue
			}
			return name
		}
	}
	return ""
}

// cutArgument splits the first template argument from those that follow it.
func cutArgument(list string) (first, rest string) {
	depth := 0
	for i, c := range list {
		switch {
		case c == '<' || c == '(':
			depth++
		case depth == 0 && c == ',':
			return list[:i], strings.TrimLeft(list[i+1:], " ")
		case depth == 0 && c == '>':
			return strings.TrimRight(list[:i], " "), ""
		case c == '>' || c == ')':
			depth--
		}
	}
	return list, ""
}

// bareName takes the return type, template arguments and parameters off a C++
// signature. For other text it returns that text, or nothing.
func bareName(signature string) string {
	if !strings.ContainsAny(signature, "<(") {
		return signature
	}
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
		case outside && strings.HasPrefix(signature[i:], nsightAnonymous+"::"):
			name = append(name, anonymous...)
			i += len(nsightAnonymous) - 1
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
