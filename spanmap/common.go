package spanmap

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

const (
	commonCacheSize = 1024

	// roomForOwn is how many attributes an operation's span adds to its common ones.
	roomForOwn = 4
)

// A commonKey is everything on which the common attributes of a span depend.
type commonKey struct {
	name        *correlate.Name
	spec        *correlate.OpSpec      // of an operation
	description *correlate.Description // of an operation's device
	thread      int64                  // of a call
	method      correlate.Method
}

// A common is a [Span.Common]. It has spare capacity for a span's own attributes, so a
// span is built in place and the common ones are never copied.
type common struct {
	key        commonKey
	attributes []attribute.KeyValue
}

// A commonCache remembers the attributes that recur when a program launches a kernel
// again, or makes a call again.
type commonCache struct {
	all    bounded.Cache[commonKey, common]
	byName [1024]*common // the latest for each name, unless their serials clash
}

func newCommonCache() *commonCache {
	return &commonCache{all: bounded.NewCache[commonKey, common](commonCacheSize)}
}

// get returns the common attributes of an operation or a call.
func (c *commonCache) get(it *item) []attribute.KeyValue {
	var description *correlate.Description
	if it.spec != nil {
		description = it.spec.Device.Description()
	}
	slot := &c.byName[it.name.Serial%uint32(len(c.byName))]
	if found := *slot; found == nil || found.key.name != it.name || found.key.spec != it.spec ||
		found.key.description != description || found.key.thread != it.thread || found.key.method != it.method {
		*slot = c.findOrAdd(commonKey{it.name, it.spec, description, it.thread, it.method})
	}
	return (*slot).attributes
}

func (c *commonCache) findOrAdd(key commonKey) *common {
	if found := c.all.Get(key); found != nil {
		return found
	}
	var buffer [16]attribute.KeyValue
	list := append(buffer[:0], attr.Type.String(spanattr.TypeOf(key.name.Kind)))
	list = spanattr.IntIfSet(list, attr.ThreadID, key.thread)
	if key.spec != nil {
		list = spanattr.OpSpec(list, key.spec, key.method)
	}
	made := &common{key, append(make([]attribute.KeyValue, 0, len(list)+roomForOwn), list...)}
	c.all.Put(key, made)
	return made
}
