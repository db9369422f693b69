package kineto

import (
	"bytes"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// micros reads microseconds as exact nanoseconds. A float64 would be off by up to
// 128 ns on times since 1970.
func micros(text []byte) (int64, bool) { return decimal(text, 3) }

// integer reads a whole number, however it is written, and anything else as 0.
func integer(text []byte) int64 {
	n, _ := decimal(text, 0)
	return n
}

// decimal returns the number times 10^scale, rounded half to even.
func decimal(text []byte, scale int) (int64, bool) {
	if len(text) == 0 {
		return 0, false
	}
	var n int64
	point := -1
	for i, c := range text {
		switch {
		case c-'0' <= 9 && n < eventstore.MaxTime/10:
			n = n*10 + int64(c-'0')
		case c == '.' && point < 0 && i > 0 && len(text)-1-i <= scale:
			point = i
		default:
			return unusualDecimal(text, scale)
		}
	}
	if point >= 0 {
		scale -= len(text) - 1 - point
	}
	for range scale {
		if n >= eventstore.MaxTime/10 {
			return 0, false
		}
		n *= 10
	}
	return n, true
}

var number = regexp.MustCompile(`^[-+]?\d{1,40}(\.\d{0,60})?([eE][-+]?\d{1,2})?$`)

func unusualDecimal(text []byte, scale int) (int64, bool) {
	text = bytes.TrimSpace(text)
	if n, err := strconv.ParseInt(string(text), 10, 32); err == nil && scale == 0 {
		return n, true // small and negative, as frees and some thread ids are
	}
	if !number.Match(text) {
		return 0, false
	}
	value, ok := new(big.Rat).SetString(string(text))
	if !ok {
		return 0, false
	}
	for range scale {
		value.Mul(value, big.NewRat(10, 1))
	}
	whole, rest := new(big.Int).DivMod(value.Num(), value.Denom(), new(big.Int))
	if half := rest.Lsh(rest, 1).Cmp(value.Denom()); half > 0 || half == 0 && whole.Bit(0) == 1 {
		whole.Add(whole, big.NewInt(1))
	}
	if whole.CmpAbs(big.NewInt(eventstore.MaxTime)) >= 0 {
		return 0, false
	}
	return whole.Int64(), true
}

// firstWordID is above every real process id.
const firstWordID = 1 << 40

// identifier reads a pid or tid. A word gets a number that is always the same.
func identifier(text []byte) int64 {
	if id, ok := decimal(text, 0); ok {
		return id
	}
	return firstWordID + int64(xxhash.Sum64(text)%firstWordID)
}

// trailingNumber reads 7 from "7" or "stream 7".
func trailingNumber(text []byte) int64 {
	return integer(text[bytes.LastIndexByte(text, ' ')+1:])
}

// unescape decodes the inside of a JSON string. It keeps a backslash that starts no
// escape, and reports whether the text was valid JSON.
func unescape(raw []byte) (text string, valid bool) {
	valid = utf8.Valid(raw)
	out := make([]byte, 0, len(raw))
	for len(raw) > 0 {
		c, size := raw[0], 1
		if r, n := escape(raw); n > 0 {
			out, size = utf8.AppendRune(out, r), n
		} else {
			valid = valid && c >= ' ' && c != '"' && c != '\\'
			out = append(out, c)
		}
		raw = raw[size:]
	}
	return strings.ToValidUTF8(string(out), "\uFFFD"), valid
}

// escape decodes the escape with which raw begins, or returns a size of 0.
func escape(raw []byte) (r rune, size int) {
	if len(raw) < 2 || raw[0] != '\\' {
		return 0, 0
	}
	if i := strings.IndexByte(`"\/bfnrt`, raw[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	first, ok := codeUnit(raw)
	if !ok {
		return 0, 0
	}
	if second, ok := codeUnit(raw[6:]); ok {
		if pair := utf16.DecodeRune(first, second); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return first, 6
}

func codeUnit(raw []byte) (rune, bool) {
	if len(raw) < 6 || raw[0] != '\\' || raw[1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(raw[2:6]), 16, 16)
	return rune(unit), err == nil
}

func unescaped(raw []byte) string {
	text, _ := unescape(raw)
	return text
}
