// Package spanmap turns GPU activity into spans and metrics. It is deterministic and
// bounded, and has no clock and no driver, so a recording exercises the same code that
// live capture runs.
//
// A [Mapper] holds events until the source's watermark passes them. It then finds the
// owner of each operation, and splits each scope's time into busy, blocked and idle.
// A scope whose work has all ended is folded to fit its trace's budget, and emitted whole.
package spanmap
