// Package spanmap turns GPU activity into spans.
package spanmap
