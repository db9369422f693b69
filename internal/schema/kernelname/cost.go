package kernelname

import (
	"strconv"
	"strings"
)

// A mangled name can refer back to its own parts, and the demangler copies such a part
// whenever it holds a template parameter. Each reference can thus double the work, so
// that 200 bytes take all the memory there is. The demangler can be neither limited nor
// interrupted, so this file works out a bound on its work beforehand, in one pass that
// builds nothing.
//
// The pass follows the Itanium C++ ABI as the demangler reads it, and must number the
// substitutions just as the demangler does. It knows the part of the grammar that
// kernels use, and refuses the rest.

const (
	maxWork  = 1 << 18 // syntax nodes that the demangler may visit; real kernels need far fewer
	maxDepth = 200
)

// affordable reports whether it is safe to demangle the name that a symbol begins
// with, and whether it is safe to demangle the whole symbol.
func affordable(symbol string) (name, whole bool) {
	// A pack expansion may be bound anew to a pack that comes later in the symbol. If
	// the first pass finds a pack, a second one therefore starts with the longest.
	first := estimator{rest: symbol, longestPack: 1}
	if name, whole = first.symbol(); first.longestPack == 1 {
		return name, whole
	}
	second := estimator{rest: symbol, longestPack: first.longestPack}
	return second.symbol()
}

// A size bounds a part of a name, as it would be with every reference written out.
// Neither count exceeds maxWork by more than one, so products cannot overflow.
type size struct {
	nodes  int64
	params int64 // how many of the nodes are template parameters
}

var leaf = size{nodes: 1}

func (s size) plus(t size) size {
	return size{min(s.nodes+t.nodes, maxWork+1), min(s.params+t.params, maxWork+1)}
}

func (s size) times(n int64) size { return size{}.plus(size{s.nodes * n, s.params * n}) }

func (s size) max(t size) size { return size{max(s.nodes, t.nodes), max(s.params, t.params)} }

// An estimator reads a mangled name. Each method reads one rule of the grammar and
// returns its size. Once the name is refused, rest is empty and every loop ends.
type estimator struct {
	rest    string
	refused bool
	work    int64
	depth   int

	substitutions []size // the parts that S_, S0_ and so on refer to
	lastArgument  size   // the largest in the list of template arguments that ended last
	argument      size   // the largest that a template parameter can stand for here
	longestPack   int64
}

func (e *estimator) refuse() size {
	e.rest, e.refused = "", true
	return size{}
}

// visit counts one walk of the demangler over a part.
func (e *estimator) visit(s size) size {
	if e.work += s.nodes; e.work > maxWork {
		return e.refuse()
	}
	return s
}

func (e *estimator) remember(s size) size {
	e.substitutions = append(e.substitutions, s)
	return s
}

// nested reads a rule that may contain itself.
func (e *estimator) nested(rule func(*estimator) size) size {
	if e.depth >= maxDepth {
		return e.refuse()
	}
	e.depth++
	s := rule(e)
	e.depth--
	return s.plus(leaf)
}

// list reads items up to an E.
func (e *estimator) list(item func(*estimator) size) (total size) {
	for !e.refused && !e.take("E") {
		total = total.plus(item(e))
	}
	return total
}

// at reports whether the next byte is one of set.
func (e *estimator) at(set string) bool {
	return e.rest != "" && strings.IndexByte(set, e.rest[0]) >= 0
}

// take skips whichever of the codes comes next, and reports whether one did.
func (e *estimator) take(codes ...string) bool {
	for _, code := range codes {
		if strings.HasPrefix(e.rest, code) {
			e.rest = e.rest[len(code):]
			return true
		}
	}
	return false
}

func (e *estimator) expect(code string) {
	if !e.take(code) {
		e.refuse()
	}
}

// takeAll skips all bytes that are in set, and returns them.
func (e *estimator) takeAll(set string) string {
	all := e.rest
	for e.at(set) {
		e.rest = e.rest[1:]
	}
	return all[:len(all)-len(e.rest)]
}

const (
	digits       = "0123456789"
	base36Digits = digits + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	qualifiers   = "rVK"
	builtinTypes = "abcdefghijlmnostvwxyz"
)

var (
	unaryOperators  = strings.Fields("ad co de ng nt nx ps sz")
	binaryOperators = strings.Fields("aa an cm dv eo eq ge gt ix le ls lt mi ml ne oo or pl rm rs")
)

// identifier reads a length and that many bytes.
func (e *estimator) identifier() string {
	length, err := strconv.Atoi(e.takeAll(digits))
	if err != nil || length == 0 || length > len(e.rest) {
		e.refuse()
		return ""
	}
	text := e.rest[:length]
	e.rest = e.rest[length:]
	return text
}

// index skips an optional number and the underscore that ends it.
func (e *estimator) index() {
	e.takeAll(digits)
	e.expect("_")
}

func (e *estimator) symbol() (name, whole bool) {
	e.expect("_Z")
	s := e.visit(e.name())
	name = !e.refused
	e.visit(s.plus(e.signature()))
	return name, !e.refused && (e.rest == "" || e.at("."))
}

// encoding reads a function or variable that is named within another name, and its E.
func (e *estimator) encoding() size {
	s := e.visit(e.name())
	s = s.plus(e.signature())
	e.expect("E")
	return s
}

// signature reads the types that follow a function's name.
func (e *estimator) signature() (s size) {
	outer := e.argument
	e.argument = outer.max(e.lastArgument)
	for e.rest != "" && !e.at("E.") {
		s = s.plus(e.typ())
	}
	e.argument = outer
	return e.visit(s)
}

func (e *estimator) name() size { return e.nested((*estimator).nameRule) }

func (e *estimator) nameRule() size {
	switch {
	case e.take("N"):
		return e.qualifiedName()
	case e.take("Z"): // something local to a function
		s := e.encoding()
		s = s.plus(e.name())
		e.discriminator()
		return s
	case e.at("U"):
		return e.unqualifiedName()
	case e.take("St"), !e.at("S"):
		s := e.unqualifiedName().plus(size{nodes: 2})
		if e.at("I") {
			e.remember(s)
		}
		return e.withArguments(s)
	}
	return e.withArguments(e.substitution())
}

func (e *estimator) qualifiedName() (s size) {
	s.nodes = int64(len(e.takeAll(qualifiers)))
	e.take("R", "O")
	for !e.refused && !e.take("E") {
		switch {
		case e.take("M"): // the scope of a lambda's initializer, which adds nothing
			continue
		case e.at("S"):
			s = s.plus(e.substitution()).plus(leaf)
			continue
		case e.at("I"):
			s = e.withArguments(s)
		case e.at("T"):
			s = s.plus(e.parameter())
		case e.take("C1", "C2", "D0", "D1", "D2"):
			s = s.plus(s) // a constructor or destructor repeats a part of its class
		default:
			s = s.plus(e.unqualifiedName())
		}
		if s = s.plus(leaf); !e.at("E") {
			e.remember(s)
		}
	}
	return s
}

func (e *estimator) unqualifiedName() size {
	s := leaf
	switch {
	case e.take("L"):
		e.identifier()
		e.discriminator()
	case e.take("Ul"): // a lambda
		s = s.plus(e.list((*estimator).typ))
		e.index()
	case e.take("Ut"): // a type with no name
		e.index()
		e.remember(s)
	case e.at(digits):
		e.identifier()
	case !e.take("cl") && !e.take(binaryOperators...):
		return e.refuse()
	}
	for e.take("B") { // an ABI tag
		e.identifier()
		s = s.plus(size{nodes: 2})
	}
	return s
}

// discriminator skips the number that tells equal local names apart.
func (e *estimator) discriminator() {
	if e.take("_") && e.takeAll(digits) == "" {
		e.refuse()
	}
}

func (e *estimator) substitution() size {
	if e.take("St", "Sa", "Sb", "Ss", "Si", "So", "Sd") {
		if e.at("B") {
			return e.refuse()
		}
		return size{nodes: 20} // the longest is std::basic_string with its arguments
	}
	e.expect("S")
	var index uint64
	if text := e.takeAll(base36Digits); text != "" {
		index, _ = strconv.ParseUint(text, 36, 32) // a number out of range gives the maximum
		index++
	}
	if !e.take("_") || index >= uint64(len(e.substitutions)) {
		return e.refuse()
	}
	// The copy's parameters are bound anew, to an argument in scope or to one in the part itself.
	s := e.substitutions[index]
	return e.visit(s.plus(size{nodes: max(e.argument.nodes, s.nodes)}.times(s.params)))
}

func (e *estimator) parameter() size {
	e.expect("T")
	e.index()
	return e.argument.plus(size{1, 1})
}

// withArguments reads the template arguments of a name, if it has any.
func (e *estimator) withArguments(name size) size {
	if !e.take("I") {
		return name
	}
	all, _ := e.arguments()
	return name.plus(all)
}

func (e *estimator) arguments() (all size, count int64) {
	var largest size
	for ; !e.refused && !e.take("E"); count++ {
		e.lastArgument = largest
		s := e.nested((*estimator).argumentRule)
		all, largest = all.plus(s), largest.max(s)
	}
	e.lastArgument = largest
	return all.plus(leaf), count
}

func (e *estimator) argumentRule() size {
	switch {
	case e.take("X"):
		s := e.expression()
		e.expect("E")
		return s
	case e.at("L"):
		return e.expression()
	case e.take("I", "J"):
		s, count := e.arguments()
		e.longestPack = max(e.longestPack, count)
		return s
	case e.take("Tn"): // the type of a parameter, which may use the arguments before it
		outer := e.argument
		e.argument = outer.max(e.lastArgument)
		s := e.typ()
		e.argument, e.lastArgument = outer, size{}
		return s.plus(e.nested((*estimator).argumentRule))
	}
	return e.typ()
}

// expansion repeats a pattern for each element of a pack.
func (e *estimator) expansion(pattern size) size { return e.visit(pattern.times(e.longestPack)) }

func (e *estimator) typ() size { return e.nested((*estimator).typeRule) }

func (e *estimator) typeRule() size {
	if found := e.takeAll(qualifiers); found != "" {
		s := size{nodes: int64(len(found)) + 2}
		if e.take("F") { // only the qualified function type can be referred to
			return e.remember(s.plus(e.list((*estimator).typ)))
		}
		return e.remember(s.plus(e.typ()))
	}
	switch {
	case e.at(builtinTypes):
		e.rest = e.rest[1:]
		return size{}
	case e.at("S") && !strings.HasPrefix(e.rest, "St"):
		s := e.substitution()
		if e.at("I") {
			return e.remember(e.withArguments(s))
		}
		return s
	case e.at("SNZ" + digits):
		return e.remember(e.name())
	case e.at("T"):
		s := e.remember(e.parameter())
		if e.at("I") {
			return e.remember(e.withArguments(s))
		}
		return s
	case e.take("P", "R", "O", "C"):
		return e.remember(e.typ().plus(leaf))
	case e.take("Da", "Dc", "Dh", "Di", "Dn", "Ds", "Du", "DF16_", "DF16b", "DF32_", "DF64_"):
		return size{}
	}
	return e.remember(e.compoundType().plus(size{nodes: 2}))
}

func (e *estimator) compoundType() (s size) {
	switch {
	case e.take("F"):
		return e.list((*estimator).typ)
	case e.take("A"): // an array
		if e.takeAll(digits) == "" && !e.at("_") {
			s = e.expression()
		}
		e.expect("_")
		return s.plus(e.typ())
	case e.take("Dv"): // a vector
		if e.takeAll(digits) == "" {
			return e.refuse()
		}
		e.expect("_")
		return e.typ()
	case e.take("Dp"):
		return e.expansion(e.typ())
	case e.take("DT", "Dt"): // decltype
		s = e.expression()
		e.expect("E")
		return s
	case e.take("U"): // a vendor's qualifier, such as an address space
		e.identifier()
		return e.typ()
	case e.take("u"): // a vendor's type
		if e.identifier(); !e.at("I") {
			return leaf
		}
	}
	return e.refuse()
}

func (e *estimator) expression() size { return e.nested((*estimator).expressionRule) }

func (e *estimator) expressionRule() size {
	switch {
	case e.take("L_Z", "LZ"):
		return e.encoding()
	case e.take("L"):
		s := e.typ()
		e.takeAll(digits + "abcdefn") // a number, in decimal or in hex
		e.expect("E")
		return s
	case e.at("T"):
		return e.parameter()
	case e.at(digits):
		return e.simpleName()
	case e.take("fp"): // a function's parameter
		e.index()
		return leaf
	case e.take("sr"):
		return e.memberName()
	case e.take("sp"):
		return e.expansion(e.expression())
	case e.take("sZ"): // the size of a pack
		return e.visit(e.expression())
	case e.take("st"): // the size of a type
		return e.typ()
	case e.take("cl"):
		return e.list((*estimator).expression)
	case e.take(unaryOperators...):
		return e.expression().plus(leaf)
	case e.take(binaryOperators...):
		return e.expression().plus(e.expression()).plus(leaf)
	case e.take("qu"):
		return e.expression().plus(e.expression()).plus(e.expression()).plus(leaf)
	}
	return e.refuse()
}

func (e *estimator) simpleName() size {
	e.identifier()
	return e.withArguments(size{nodes: 2})
}

// memberName reads a name that depends on a template parameter, such as is_same<T, U>::value.
func (e *estimator) memberName() (s size) {
	if e.at("TDS") {
		if s = e.typ().plus(e.simpleName()); e.at("I") {
			return e.refuse()
		}
		return s
	}
	if e.take("N") {
		s = e.typ()
	}
	for !e.refused && !e.take("E") {
		if e.identifier(); e.at("I") {
			e.remember(leaf)
		}
		s = e.withArguments(s.plus(size{nodes: 2}))
	}
	return s.plus(e.simpleName())
}
