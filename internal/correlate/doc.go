// Package correlate decides, once for all consumers, whose work each GPU operation is
// and how each scope's time was spent. It has no clock and no driver, so a recording
// exercises the same code that live capture runs. It knows nothing of detail levels,
// budgets or attribute names.
//
// A [Correlator] holds events until the source's watermark passes them, and then
// settles that stretch of time in three steps, each done by a part of its own:
//
//  1. The joiner brings together the operations, calls and claims that share a
//     correlation id (join.go).
//  2. The nester replays range events and calls in host order, which gives each call,
//     and so its operations, an owner (nest.go).
//  3. The sweeper replays operations in device order, which splits each scope's time
//     into busy, blocked and idle (sweep.go).
//
// When a scope has finished, the splitter divides its time among accounts and among the
// members of a batch (shares.go).
//
// The results go to each [Sink] as typed records (records.go).
package correlate
