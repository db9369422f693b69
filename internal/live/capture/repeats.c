//go:build cgo && linux && (amd64 || arm64)

#include "repeats.h"

enum {
	KERNEL_SIZE = OG_OFFSET_KERNEL_GRAPH_ID + sizeof(uint32_t), // up to the last field that a reader reads

	// The device, context, stream, grid, block and shared memory lie side by side.
	SHAPE = OG_OFFSET_KERNEL_DEVICE_ID,
	SHAPE_SIZE = OG_OFFSET_KERNEL_DYNAMIC_SHARED_MEMORY + sizeof(uint32_t) - SHAPE,
	STREAM_AND_GRID = SHAPE + 2 * sizeof(uint32_t),
};

static bool is_same(const uint8_t *a, const uint8_t *b, size_t offset, size_t size) { return !memcmp(a + offset, b + offset, size); }

// This must cover every field that the decoder reads and a repeat frame lacks.
static bool is_alike(const uint8_t *a, const uint8_t *b) {
	return is_same(a, b, OG_OFFSET_KERNEL_NAME, sizeof(uint64_t)) && is_same(a, b, SHAPE, SHAPE_SIZE) &&
	       is_same(a, b, OG_OFFSET_KERNEL_GRAPH_ID, sizeof(uint32_t)) && is_same(a, b, OG_OFFSET_KERNEL_REGISTERS_PER_THREAD, sizeof(uint16_t));
}

// Goes by the name, the stream and the grid. Kernels that differ only elsewhere take turns in a slot.
static size_t hash_of(const uint8_t *record) {
	uint64_t shape = og_u64_at(record, STREAM_AND_GRID) + (og_u64_at(record, STREAM_AND_GRID + 8) << 12);
	return (size_t)((og_u64_at(record, OG_OFFSET_KERNEL_NAME) * UINT64_C(0x9e3779b97f4a7c15) + shape * UINT64_C(0xc2b2ae3d27d4eb4f)) >> 53);
}
_Static_assert(OG_LENGTH(((struct og_repeats *)0)->slots) == 1 << (64 - 53), "hash_of gives the number of any slot");

size_t og_put_repeat(struct og_repeats *repeats, uint8_t *to, const uint8_t *buffer, const uint8_t *record, size_t length) {
	if (length < KERNEL_SIZE) return 0;
	struct og_whole_kernel *whole = &repeats->slots[hash_of(record)];
	uint32_t distance = repeats->count - whole->ordinal + 1;
	uint64_t start = og_u64_at(record, OG_OFFSET_KERNEL_START), duration = og_u64_at(record, OG_OFFSET_KERNEL_END) - start;
	if (!whole->ordinal || distance > OG_MAX_REPEAT_DISTANCE || duration > UINT32_MAX || !is_alike(buffer + whole->offset, record)) {
		*whole = (struct og_whole_kernel){++repeats->count, (uint32_t)(record - buffer)};
		return 0;
	}
	// It is built in place, since copying fields that have only just been written stalls the processor.
	struct og_repeat_frame *frame = (struct og_repeat_frame *)to;
	frame->header = og_header(OG_FRAME_REPEAT, distance, sizeof *frame);
	frame->start = (int64_t)start;
	frame->duration = (uint32_t)duration;
	frame->correlation = og_u32_at(record, OG_OFFSET_KERNEL_CORRELATION_ID);
	return sizeof *frame;
}
