// Package control lets a person look at live tracing and change it, over HTTP. The commands
// run and agent serve it on their socket for otelgpu ctl, and a Go service may mount it.
package control

import (
	"context"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// A Target is the tracing that a Handler controls. Its methods are called concurrently.
type Target interface {
	// Status leaves the times at which changes end, and the ring's use, to the Handler.
	Status() Status
	SetPaused(ctx context.Context, paused bool) error
	SetDetail(spanmap.Detail) error

	// Recent returns what snapshots are made from, or nil if they are turned off.
	Recent() *recent.Ring
}

// Status is the answer to every request but a snapshot. Its JSON keys are a contract with users.
type Status struct {
	Paused      bool           `json:"paused"`
	PausedUntil time.Time      `json:"paused_until,omitzero"` // when Paused changes back by itself
	Detail      spanmap.Detail `json:"detail"`
	DetailUntil time.Time      `json:"detail_until,omitzero"`

	Processes  []Process      `json:"processes"`  // those that are connected now
	Operations uint64         `json:"operations"` // of all processes since the start, like the rest
	Spans      Spans          `json:"spans"`
	Anomalies  anomaly.Counts `json:"anomalies"`
	Warnings   []string       `json:"-"` // that the agent has printed, for a snapshot to repeat

	SnapshotBytes    int `json:"snapshot_bytes"`
	SnapshotCapacity int `json:"snapshot_capacity_bytes"`
}

// A Process is one traced process.
type Process struct {
	PID        int64  `json:"pid"`
	Executable string `json:"executable"`
	Rank       *int64 `json:"rank,omitempty"`
	Operations uint64 `json:"operations"`
	Paused     bool   `json:"paused"` // as the process itself last said
	CanPause   bool   `json:"can_pause"`

	// PauseLosesGraphOwners says that its CUPTI leaves graph work without an owner after a pause.
	PauseLosesGraphOwners bool `json:"pause_loses_graph_owners,omitempty"`
}

// Spans counts what was made for the first destination.
type Spans struct {
	Delivered uint64 `json:"delivered"`
	Queued    uint64 `json:"queued"`
	Lost      uint64 `json:"lost"`
}
