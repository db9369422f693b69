//go:build linux && cgo

package nvmlmetrics

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
)

// readTimeout bounds our part of a collection. NVML can hang on a failing GPU,
// and must not take the application's other metrics with it.
const readTimeout = 5 * time.Second

// A collector hands a reader's points to the instruments of a Meter.
type collector struct {
	warn         func(error)
	timeout      time.Duration
	observables  map[*instrument]metric.Observable
	registration metric.Registration

	idle chan *reader // holds the reader when nobody uses it

	warnStuck sync.Once
	stopping  sync.Once
	stopped   chan struct{}
	stopErr   error
}

func newCollector(lib library, meter metric.Meter, warn func(error)) (*collector, error) {
	if err := initialise(lib); err != nil {
		return nil, err
	}
	c := &collector{
		warn:        warn,
		timeout:     readTimeout,
		observables: map[*instrument]metric.Observable{},
		idle:        make(chan *reader, 1),
		stopped:     make(chan struct{}),
	}
	c.idle <- newReader(lib)

	var err error
	if count, ret := get[uint32](lib, "nvmlDeviceGetCount_v2"); ret == success && count == 0 {
		err = fmt.Errorf("%w: the driver shows no GPU. In a container, check NVIDIA_VISIBLE_DEVICES", ErrUnavailable)
	} else if err = c.register(meter); err != nil {
		err = fmt.Errorf("nvmlmetrics: cannot register the instruments: %w", err)
	}
	if err != nil {
		_ = lib.call("nvmlShutdown")
		return nil, err
	}
	return c, nil
}

func (c *collector) register(meter metric.Meter) (err error) {
	var all []metric.Observable
	for _, in := range instruments {
		if c.observables[in], err = in.create(meter); err != nil {
			return err
		}
		all = append(all, c.observables[in])
	}
	c.registration, err = meter.RegisterCallback(c.collect, all...)
	return err
}

// create follows the conventions in using integers for bytes, states and errors.
func (in *instrument) create(meter metric.Meter) (metric.Observable, error) {
	unit, description := metric.WithUnit(in.unit), metric.WithDescription(in.description)
	switch {
	case in.kind == upDownCounter:
		return meter.Int64ObservableUpDownCounter(in.name, unit, description)
	case in == errorCount:
		return meter.Int64ObservableCounter(in.name, unit, description)
	case in.kind == counter:
		return meter.Float64ObservableCounter(in.name, unit, description)
	}
	return meter.Float64ObservableGauge(in.name, unit, description)
}

// collect never fails, because an error would cost the whole collection.
func (c *collector) collect(ctx context.Context, observer metric.Observer) error {
	for _, p := range c.read(ctx) {
		attrs := metric.WithAttributes(p.attrs...)
		switch observable := c.observables[p.instrument]; {
		case p.instrument.kind == upDownCounter, p.instrument == errorCount:
			observer.ObserveInt64(observable.(metric.Int64Observable), int64(p.value), attrs)
		default:
			observer.ObserveFloat64(observable.(metric.Float64Observable), p.value, attrs)
		}
	}
	return nil
}

// read leaves at most one goroutine behind, however long NVML hangs.
func (c *collector) read(ctx context.Context) []point {
	timeout := time.After(c.timeout)
	done := make(chan []point, 1)
	for idle := c.idle; ; {
		select {
		case r := <-idle:
			idle = nil
			go func() {
				points, news := r.read()
				c.idle <- r
				if news != nil {
					c.warn(news)
				}
				done <- points
			}()
		case points := <-done:
			return points
		case <-timeout:
			c.warnStuck.Do(func() {
				c.warn(errors.New("nvmlmetrics: NVML does not answer, so device metrics are missing until it does. Check the GPUs with nvidia-smi"))
			})
			return nil
		case <-ctx.Done():
			return nil
		case <-c.stopped:
			return nil
		}
	}
}

func (c *collector) stop(ctx context.Context) error {
	c.stopping.Do(func() {
		go func() {
			defer close(c.stopped)
			c.stopErr = c.registration.Unregister()
			// The reader is never put back, so nothing calls NVML after this.
			if ret := (<-c.idle).lib.call("nvmlShutdown"); ret != success {
				c.stopErr = errors.Join(c.stopErr, fmt.Errorf("nvmlmetrics: NVML did not shut down: %w", ret))
			}
		}()
	})
	select {
	case <-c.stopped:
		return c.stopErr
	case <-ctx.Done():
		return fmt.Errorf("nvmlmetrics: still waiting for NVML: %w", ctx.Err())
	}
}
