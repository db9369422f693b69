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
	spec        correlate.OpSpec       // of a call, the name alone
	description *correlate.Description // of an operation's device
	thread      int64                  // of a call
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

func (c *commonCache) get(spec *correlate.OpSpec, thread int64) []attribute.KeyValue {
	var description *correlate.Description
	if spec.Device != nil {
		description = spec.Device.Description()
	}
	slot := &c.byName[spec.Name.Serial%uint32(len(c.byName))]
	if found := *slot; found == nil || found.key.spec != *spec || found.key.description != description || found.key.thread != thread {
		*slot = c.findOrAdd(commonKey{*spec, description, thread})
	}
	return (*slot).attributes
}

func (c *commonCache) findOrAdd(key commonKey) *common {
	if found := c.all.Get(key); found != nil {
		return found
	}
	var buffer [16]attribute.KeyValue
	list := append(buffer[:0], attr.Type.String(spanattr.TypeOf(key.spec.Name.Kind)))
	list = spanattr.IntIfSet(list, attr.ThreadID, key.thread)
	if key.spec.Name.Kind.IsOp() {
		list = spanattr.OpSpec(list, &key.spec)
	}
	made := &common{key, append(make([]attribute.KeyValue, 0, len(list)+roomForOwn), list...)}
	c.all.Put(key, made)
	return made
}
