//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
)

// buffers asks CUPTI directly about the two things by which capture gets records from a
// GPU that is never idle: a limit on a buffer's records, and a forced flush.
func buffers() error {
	client, err := openBareClient()
	if err != nil {
		return err
	}
	gpu, err := workload.Open(0)
	if err != nil {
		return err
	}
	return errors.Join(gpu.Run(func() error { return checkRecordLimit(client, gpu) }), gpu.Run(func() error { return checkForcedFlush(client, gpu) }))
}

func checkRecordLimit(client *bareClient, gpu *workload.GPU) error {
	const limit, kernel, ahead = 16, 20 * time.Millisecond, 10
	launches := scaled(30, 100)
	client.setRecordLimit(limit)
	defer client.setRecordLimit(0)
	err := client.flush(true) // The buffer that is out has no limit.
	client.take()
	for i, began := 0, time.Now(); i < launches && err == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i-ahead) * kernel)))
		err = errors.Join(gpu.Spin(gpu.Stream, kernel), client.flush(false))
	}
	whileBusy := client.take()
	if err := errors.Join(err, cuda.Synchronize(), client.flush(false)); err != nil {
		return err
	}
	most := 0
	for _, b := range slices.Concat(whileBusy, client.take()) {
		most = max(most, len(b.records))
	}
	assume("CUPTI honours maxNumRecords", 0 < most && most <= limit, "with a limit of %d, the fullest buffer had %d", limit, most)
	early := len(recordsOf(whileBusy).ofKind(kindKernel))
	assumeSpeed("a buffer at that limit comes back while the GPU is still busy", early >= launches/2, "%d of %d kernels came before the last launch", early, launches)
	return nil
}

func checkForcedFlush(client *bareClient, gpu *workload.GPU) error {
	long := scaled(time.Second, 2*time.Second)
	other, err := cuda.NewStream()
	if err != nil {
		return err
	}
	// One kernel runs, one waits behind it, and others finish beside it.
	if err := errors.Join(gpu.Spin(other, long), gpu.Spin(other, 0), gpu.Tick(gpu.Stream, repeats), gpu.Stream.Synchronize(), client.flush(false)); err != nil {
		return err
	}
	ordinary := client.take()
	observe("beside a running kernel, an ordinary flush delivered %v", recordsOf(ordinary).ofKind(kindKernel))
	// Capture looks into a buffer that CUPTI holds, to tell a stuck kernel from a long queue.
	time.Sleep(2 * pollPeriod)
	held := client.peek().ofKind(kindKernel)
	observe("the buffers that CUPTI still holds show %v, and %d of these have their times", held, len(held.where(isTimedTick)))

	began := time.Now()
	err = client.flush(true)
	took, prompt := time.Since(began), client.take()
	time.Sleep(pollPeriod)
	delayed := client.take()
	forced := slices.Concat(prompt, delayed)
	assumeSpeed("a forced flush does not wait for a running kernel", took < long/2, "it took %v, beside a kernel of %v", took, long)
	observe("%d buffers came during the forced flush, and %d in the %v after it", len(prompt), len(delayed), pollPeriod)
	finished := recordsOf(ordinary, forced).where(isTimedTick)
	assume("a forced flush delivers the kernels that finished beside a running one", len(finished) == repeats, "%d of %d", len(finished), repeats)
	unfinished := recordsOf(forced).ofKind(kindKernel).where(func(r rawRecord) bool { return r.Name == "spin" })
	assume("a forced flush delivers unfinished kernels with their names", len(unfinished) == 2, "%d of 2", len(unfinished))
	for _, k := range unfinished {
		observe("an unfinished kernel came with the start %d and the end %d", k.Start, k.End)
	}

	if err := errors.Join(err, cuda.Synchronize(), gpu.Tick(gpu.Stream, repeats), cuda.Synchronize(), client.flush(false)); err != nil {
		return err
	}
	time.Sleep(pollPeriod)
	later := recordsOf(client.take()).ofKind(kindKernel)
	assume("after a forced flush, ordinary ones deliver the new kernels and none twice", len(later) == repeats && len(later.where(isTimedTick)) == repeats, "%v", later)
	changed := slices.DeleteFunc(slices.Clone(forced), func(b returnedBuffer) bool { return bytes.Equal(b.memory, b.asReturned) })
	assume("CUPTI writes nothing to a buffer that a forced flush has returned", len(changed) == 0, "%d of %d changed when their kernels ended", len(changed), len(forced))
	return nil
}

func isTimedTick(r rawRecord) bool {
	return r.Kind == kindKernel && r.Name == workload.TickSymbol && r.Start > 0 && r.End >= r.Start
}

// A bareClient takes CUPTI's records with none of the capture core in between. It never
// reuses a buffer, so that a late write to one shows.
type bareClient struct {
	*rawCUPTI

	mu       sync.Mutex
	limit    uintptr
	out      map[*byte][]byte
	returned []returnedBuffer
}

type returnedBuffer struct {
	memory, asReturned []byte
	records            records
}

func recordsOf(lists ...[]returnedBuffer) (all records) {
	for _, b := range slices.Concat(lists...) {
		all = append(all, b.records...)
	}
	return all
}

// openBareClient sets CUPTI up as the capture core does, for the kinds that matter here.
func openBareClient() (*bareClient, error) {
	info, err := capture.Load("")
	if err != nil {
		return nil, err
	}
	raw, err := openRawCUPTI()
	if err != nil {
		return nil, err
	}
	c := &bareClient{rawCUPTI: raw, out: map[*byte][]byte{}}
	var subscriber uintptr
	if err := status("cuptiSubscribe", c.subscribe(&subscriber, purego.NewCallback(func() {}), 0)); err != nil {
		return nil, err
	}
	if size, on := uintptr(1), uint8(1); info.CUPTI >= cupti128 {
		err = status("cuptiActivitySetAttribute", c.setAttribute(attributePerThreadBuffers, &size, &on))
	}
	err = errors.Join(err, status("cuptiActivityRegisterCallbacks", c.registerCallbacks(purego.NewCallback(c.requested), purego.NewCallback(c.completed))))
	for _, kind := range []int32{activityKindDriver, activityKindMemcpy, activityKindMemset, activityKindKernel} {
		err = errors.Join(err, status("cuptiActivityEnable", c.enable(kind)))
	}
	return c, err
}

func (c *bareClient) setRecordLimit(limit uintptr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = limit
}

// take returns the buffers that have come back since it was last called.
func (c *bareClient) take() []returnedBuffer {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.returned
	c.returned = nil
	return taken
}

func (c *bareClient) requested(buffer, size, maxRecords *uintptr) {
	memory, err := unix.Mmap(-1, 0, 256<<10, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		panic(err) // Declining the request could crash CUPTI, and hide the cause.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out[&memory[0]] = memory
	*buffer, *size, *maxRecords = uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), c.limit
}

func (c *bareClient) completed(_ uintptr, _ uint32, buffer *byte, _, valid uintptr) {
	c.mu.Lock()
	memory := c.out[buffer]
	delete(c.out, buffer)
	c.mu.Unlock()
	b := returnedBuffer{memory: memory, asReturned: bytes.Clone(memory), records: c.parse(memory, valid)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.returned = append(c.returned, b)
}

// peek returns what can be read of the buffers that have not come back.
func (c *bareClient) peek() (all records) {
	c.mu.Lock()
	held := slices.Collect(maps.Values(c.out))
	c.mu.Unlock()
	for _, memory := range held {
		all = append(all, c.parse(bytes.Clone(memory), uintptr(len(memory)))...)
	}
	return all
}

// parse lets CUPTI step through the records, as only it knows their sizes.
func (c *bareClient) parse(buffer []byte, valid uintptr) (list records) {
	const nameOffset = 104 // of the pointer in a kernel's record
	var record *byte
	for len(buffer) > 0 && c.nextRecord(&buffer[0], valid, &record) == 0 {
		data := buffer[uintptr(unsafe.Pointer(record))-uintptr(unsafe.Pointer(&buffer[0])):]
		r := parseRecord(data, "")
		if r.Kind == kindKernel {
			r.Name = unix.BytePtrToString(*(**byte)(unsafe.Pointer(&data[nameOffset])))
		}
		list = append(list, r)
	}
	return list
}
