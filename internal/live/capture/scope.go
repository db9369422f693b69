package capture

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
)

// A Scope is what PushScope opened. The zero Scope is one that was not.
type Scope uint64

var scopeBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, 4096)) }}

// PushScope gives the work that this goroutine launches until PopScope to a scope, and
// locks the goroutine to its thread for that long. With no Session open it does nothing.
// The resource, which may be nil, comes apart from the scope so that the scope does not escape.
func PushScope(name string, scope *activity.Scope, res *resource.Resource) Scope {
	if !On() {
		return 0
	}
	buffer := scopeBuffers.Get().(*[]byte)
	*buffer = stream.AppendScope((*buffer)[:0], scope, resourceIndex(res))
	id := pushLocked(name, *buffer)
	scopeBuffers.Put(buffer)
	return id
}

// PushPlainScope is a faster PushScope for a scope that has nothing but a parent, as most do.
func PushPlainScope(name string, parent *trace.SpanContext, res *resource.Resource) Scope {
	if !On() || parent.TraceState().Len() > 0 {
		return PushScope(name, &activity.Scope{Parent: *parent}, res)
	}
	var buffer [64]byte
	return pushLocked(name, stream.AppendPlainScope(buffer[:0], parent, resourceIndex(res)))
}

func pushLocked(name string, scope []byte) Scope {
	runtime.LockOSThread()
	id := pushScope(name, scope)
	if id == 0 {
		runtime.UnlockOSThread()
	}
	return id
}

// PopScope closes a scope. The goroutine that opened it must call it, once,
// whatever has happened to the Session since.
func PopScope(id Scope) {
	if id != 0 {
		popScope(id)
		runtime.UnlockOSThread()
	}
}

// A process has a resource for each tracer provider, so nearly always one.
const maxResources = 256

// resources only grows. Scopes carry a position in it, counted from 1.
var resources atomic.Pointer[[]*resource.Resource]

func init() { resources.Store(new([]*resource.Resource)) }

func resourceIndex(res *resource.Resource) uint32 {
	for res != nil {
		known := resources.Load()
		i := slices.Index(*known, res)
		if i < 0 {
			i = slices.IndexFunc(*known, res.Equal)
		}
		if i >= 0 {
			return uint32(i + 1)
		}
		if len(*known) == maxResources {
			break
		}
		grown := append(slices.Clip(*known), res)
		resources.CompareAndSwap(known, &grown)
	}
	return 0
}

// Resource returns the resource that a scope in the stream refers to, or nil.
func Resource(index uint32) *resource.Resource {
	if known := *resources.Load(); index >= 1 && int(index) <= len(known) {
		return known[index-1]
	}
	return nil
}
