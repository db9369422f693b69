// Package envvar reads environment variables as the OpenTelemetry specification asks:
// an empty one counts as unset, and so does a bad one, after a warning. A mistake in
// the settings of telemetry must not keep a service from starting.
package envvar

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// A Reader collects a warning for each bad variable that it meets. Where a method
// takes several names, the first variable that is set and valid counts.
type Reader struct {
	Warnings []error
}

// Get returns a variable's value, without the spaces around it.
func Get(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// Warnf adds a warning.
func (r *Reader) Warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Errorf(format, args...))
}

// Parse offers the values to accept in turn, and returns the name of the variable that
// it accepted, or "". An error of accept continues the sentence "NAME is ignored, as it".
func (r *Reader) Parse(accept func(value string) error, names ...string) string {
	for _, name := range names {
		value := Get(name)
		if value == "" {
			continue
		}
		err := accept(value)
		if err == nil {
			return name
		}
		r.Warnf("%s is ignored, as it %w", name, err)
	}
	return ""
}

// Choice returns one of words, whatever its case in the variable, or "".
func (r *Reader) Choice(words []string, names ...string) (chosen string) {
	r.Parse(func(value string) error {
		for _, word := range words {
			if strings.EqualFold(value, word) {
				chosen = word
				return nil
			}
		}
		last := len(words) - 1
		return fmt.Errorf("is %q: it must be %s or %s", value, strings.Join(words[:last], ", "), words[last])
	}, names...)
	return chosen
}

// Int sets *into to a number of units that is at least least, if a variable holds one.
func (r *Reader) Int(into *int, least int, units string, names ...string) {
	r.Parse(func(value string) error {
		n, err := strconv.Atoi(value)
		if err != nil || n < least {
			return fmt.Errorf("is %q: it must be a whole number of %s, at least %d", value, units, least)
		}
		*into = n
		return nil
	}, names...)
}
