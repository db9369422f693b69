//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
)

// pollPeriod is the tracer's.
const pollPeriod = 100 * time.Millisecond

// A recorder captures as the product does, and saves the stream as a fixture.
type recorder struct {
	session *capture.Session
	file    *os.File
	decoder stream.Decoder
	err     error
}

func newRecorder(name string) (*recorder, error) {
	session, err := capture.Open(capture.Options{})
	if err != nil {
		return nil, err
	}
	file, err := os.Create(name + ".stream")
	return &recorder{session: session, file: file}, err
}

// record starts capturing, and then CUDA.
func record(name string) (*recorder, *workload.GPU, error) {
	r, err := newRecorder(name)
	if err != nil {
		return nil, nil, err
	}
	gpu, err := workload.Open(0)
	return r, gpu, err
}

func (r *recorder) saveAndDecode(b *activity.Batch) capture.Consumer {
	return func(chunk []byte) {
		_, writeErr := r.file.Write(chunk)
		_, decodeErr := r.decoder.Decode(chunk, b)
		r.err = errors.Join(r.err, writeErr, decodeErr)
	}
}

// poll returns what an ordinary flush delivers.
func (r *recorder) poll() *activity.Batch {
	b := new(activity.Batch)
	err := r.session.Read(true, r.saveAndDecode(b))
	r.err = errors.Join(r.err, err)
	return b
}

// finish waits for the records of work that has ended, and stops.
func (r *recorder) finish() (*recording, error) {
	until := r.poll().Now
	for deadline := time.Now().Add(10 * time.Second); r.poll().Watermark < until; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			assume("ordinary flushes return every buffer of an idle GPU", false, "one was still out after 10 s")
			break
		}
	}
	return r.stop()
}

// stop forces a flush, and reads the fixture back, so that all findings come from it.
func (r *recorder) stop() (*recording, error) {
	closeErr := r.session.Close(r.saveAndDecode(new(activity.Batch)))
	broke(errors.Join(r.err, closeErr, r.file.Close()))
	data, err := os.ReadFile(r.file.Name())
	if err != nil {
		return nil, err
	}
	rec := &recording{records: slices.Collect(rawRecords(data))}
	if _, err := new(stream.Decoder).Decode(data, &rec.Batch); err != nil {
		return nil, fmt.Errorf("reading %s back: %w", r.file.Name(), err)
	}
	say("saved", "%s, with %d records; losses: %v", r.file.Name(), len(rec.records), rec.Losses)
	return rec, nil
}

// inScope launches under an external correlation id, as otelgpu.Do does.
func inScope(name string, launch func() error) error {
	defer capture.PopScope(capture.PushScope(name, new(activity.Scope), nil))
	return launch()
}

// runScope also waits for the work. If that fails it says so, and lets the experiment go on.
func runScope(gpu *workload.GPU, name string, launch func() error) {
	if err := gpu.Run(func() error { return inScope(name, launch) }); err != nil {
		broke(fmt.Errorf("%s: %w", name, err))
	}
}

// A recording is a fixture, both decoded and raw.
type recording struct {
	activity.Batch
	records records
}

// scope returns the calls made in a scope, and the operations that share their ids.
func (rec *recording) scope(name string) records {
	claimed := map[uint32]bool{}
	for _, e := range rec.Ranges {
		if e.Scope == nil || e.Name != name {
			continue
		}
		for _, c := range rec.Claims {
			if c.Range == e.ID {
				claimed[uint32(c.Correlation)] = true
			}
		}
	}
	return rec.records.where(func(r rawRecord) bool { return claimed[r.Correlation] && r.Kind != kindExternal })
}

const (
	kindKernel   = "CONCURRENT_KERNEL"
	kindExternal = "EXTERNAL_CORRELATION"
)

type records []rawRecord

func (list records) where(keep func(rawRecord) bool) records {
	return slices.DeleteFunc(slices.Clone(list), func(r rawRecord) bool { return !keep(r) })
}

func (list records) ofKind(kinds ...string) records {
	return list.where(func(r rawRecord) bool { return slices.Contains(kinds, r.Kind) })
}

func (list records) operations() records {
	return list.ofKind(kindKernel, "MEMCPY", "MEMCPY2", "MEMSET", "GRAPH_TRACE")
}

// String counts the records by kind and name.
func (list records) String() string {
	if len(list) == 0 {
		return "no records"
	}
	counts := map[string]int{}
	for _, r := range list {
		counts[strings.TrimSpace(r.Kind+" "+r.Name)]++
	}
	var parts []string
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[what], what))
	}
	return strings.Join(parts, ", ")
}

// spread describes a sample of times.
func spread(times []time.Duration) string {
	if len(times) == 0 {
		return "no samples"
	}
	slices.Sort(times)
	at := func(percent int) time.Duration { return times[(len(times)-1)*percent/100] }
	return fmt.Sprintf("least %v, median %v, 99th percentile %v, most %v, of %d", at(0), at(50), at(99), at(100), len(times))
}
