// Package spanmap turns GPU activity into spans. It is pure, deterministic and
// bounded: it has no clock and no driver, so a recording exercises the very code
// that live capture runs.
//
// A [Mapper] holds events until the source's watermark passes them, and then
// settles that stretch of time in four steps:
//
//  1. Join. Operations, calls and claims meet by correlation id (join.go).
//  2. Nest. Range events and calls are replayed in host order, which gives each
//     call, and so its operations, an owner (nest.go).
//  3. Sweep. Operations are replayed in device order, which splits each scope's
//     time into busy, blocked and idle (timeline.go).
//  4. Fold. A scope that has closed, and whose work has been swept, is cut down
//     to its budget and emitted whole (finish.go, fold.go).
package spanmap
