//go:build linux

package cudasim

import (
	"encoding/binary"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Activity kinds.
const (
	kindMemcpy, kindMemset, kindSerialKernel, kindDriver, kindRuntime = 1, 2, 3, 4, 5
	kindDevice, kindContext, kindKernel, kindPeer, kindStream         = 8, 9, 10, 22, 37
	kindSync, kindExternal, kindInternal, kindMemory, kindGraph       = 38, 39, 48, 49, 51
)

// client is the least CUPTI client that can show what the simulator does.
type client struct {
	subscribe     func(*uintptr, uintptr, uintptr) int32
	register      func(uintptr, uintptr) int32
	enable        func(uint32) int32
	enableAndDump func(uint32) int32
	disable       func(uint32) int32
	flush         func(uint32) int32
	next          func([]byte, int, *unsafe.Pointer) int32
	dropped       func(uintptr, uint32, *int) int32
	push          func(uint32, uint64) int32
	pop           func(uint32, *uint64) int32
	setAttribute  func(uint32, *int, *uint8) int32
	threadIDType  func(uint32) int32
	timestamp     func(*int64) int32
	finalize      func() int32
	setClock      func(uintptr) int32
	driverVersion func(*int32) int32

	onRequest  func(buffer []byte) []byte
	onComplete func()

	mu      sync.Mutex
	buffers [][]byte
}

func loadClient(library string) *client {
	c := new(client)
	mustBind("libcuda.so.1", map[string]any{"cuDriverGetVersion": &c.driverVersion})
	if library == "" {
		library = "libcupti.so.12"
		if bind(library, nil) != nil {
			library = "libcupti.so.13"
		}
	}
	mustBind(library, map[string]any{
		"cuptiSubscribe":                         &c.subscribe,
		"cuptiActivityRegisterCallbacks":         &c.register,
		"cuptiActivityEnable":                    &c.enable,
		"cuptiActivityEnableAndDump":             &c.enableAndDump,
		"cuptiActivityDisable":                   &c.disable,
		"cuptiActivityFlushAll":                  &c.flush,
		"cuptiActivityGetNextRecord":             &c.next,
		"cuptiActivityGetNumDroppedRecords":      &c.dropped,
		"cuptiActivityPushExternalCorrelationId": &c.push,
		"cuptiActivityPopExternalCorrelationId":  &c.pop,
		"cuptiActivitySetAttribute":              &c.setAttribute,
		"cuptiSetThreadIdType":                   &c.threadIDType,
		"cuptiGetTimestamp":                      &c.timestamp,
		"cuptiFinalize":                          &c.finalize,
		"cuptiActivityRegisterTimestampCallback": &c.setClock,
	})
	return c
}

func mustBind(library string, functions map[string]any) {
	if err := bind(library, functions); err != nil {
		panic(err)
	}
}

// startClient traces kernels, copies, memsets, API calls and the given kinds.
func startClient(more ...uint32) *client {
	c := loadClient("")
	succeed("cuDriverGetVersion", c.driverVersion(new(int32)))
	succeed("cuptiSubscribe", c.subscribe(new(uintptr), 0, 0))
	succeed("cuptiSetThreadIdType", c.threadIDType(1))
	succeed("cuptiActivityRegisterCallbacks", c.register(purego.NewCallback(c.request), purego.NewCallback(c.complete)))
	for _, kind := range append(more, kindMemcpy, kindMemset, kindKernel, kindDriver, kindRuntime, kindExternal) {
		succeed("cuptiActivityEnable", c.enable(kind))
	}
	return c
}

func (c *client) request(data *uintptr, size, _ *int) {
	buffer, err := syscall.Mmap(-1, 0, 4096, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		panic(err)
	}
	if c.onRequest != nil {
		buffer = c.onRequest(buffer)
	}
	*data, *size = uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), len(buffer)
}

func (c *client) complete(_ uintptr, _ uint32, data *byte, _, valid int) {
	if c.onComplete != nil {
		c.onComplete()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buffers = append(c.buffers, unsafe.Slice(data, valid))
}

// record runs from the start of a record to the end of its buffer.
type record []byte

func (r record) u32(at int) uint32 { return binary.LittleEndian.Uint32(r[at:]) }
func (r record) i64(at int) int64  { return int64(binary.LittleEndian.Uint64(r[at:])) }

// delivered returns the records so far of the given kinds, or of every kind.
func (c *client) delivered(kinds ...uint32) []record {
	c.mu.Lock()
	defer c.mu.Unlock()
	var records []record
	for _, buffer := range c.buffers {
		for at := unsafe.Pointer(nil); c.next(buffer, len(buffer), &at) == 0; {
			r := record(buffer[uintptr(at)-uintptr(unsafe.Pointer(&buffer[0])):])
			if len(kinds) == 0 || slices.Contains(kinds, r.u32(0)) {
				records = append(records, r)
			}
		}
	}
	return records
}

// drain waits for the GPU, flushes, and returns what delivered does.
func (c *client) drain(gpu *GPU, kinds ...uint32) []record {
	gpu.Synchronize()
	succeed("cuptiActivityFlushAll", c.flush(0))
	return c.delivered(kinds...)
}
