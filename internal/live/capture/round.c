//go:build cgo && linux && (amd64 || arm64)

#include "round.h"

#include <unistd.h>

#include "backlog.h"
#include "buffers.h"
#include "clock.h"
#include "devices.h"
#include "log.h"
#include "losses.h"
#include "queue.h"
#include "state.h"

enum { BLOCKS_PER_WATERMARK = 4 };

static struct og_clock_frame first_clock; // from the start, so that a step before the first round shows
static uint8_t *chunk; // of OG_CHUNK_SIZE
static size_t used;
static bool greeted;
static unsigned devices_told;

static enum { DONE, RANGES, RECORDS } stage;
static struct og_block *blocks, *lent;
static int64_t watermark;
static unsigned blocks_unsettled;
static uint64_t buffers;

bool og_memory_init(void) {
	if (chunk) return true;
	uint8_t *memory = og_reserve(OG_POOL_SIZE + OG_QUEUE_SIZE + OG_CHUNK_SIZE);
	if (!memory) return false;
	og_buffers_init(memory);
	og_queue_init(memory + OG_POOL_SIZE);
	og_backlog_init();
	chunk = memory + OG_POOL_SIZE + OG_QUEUE_SIZE;
	return true;
}

void og_announce(void) {
	greeted = false;
	devices_told = 0;
}

static void skip_rest(void) {
	for (const uint8_t *unread; og_next(&unread);) {}
}

void og_round_reset(void) {
	skip_rest();
	og_logs_discard();
	og_queue_clear();
	og_devices_clear();
	og_losses_clear();
	og_announce();
	first_clock = og_clock_sample();
}

static void put(const void *frame, size_t size) {
	memcpy(chunk + used, frame, size);
	used += size;
}

static void put_watermark(int64_t time) {
	struct og_number_frame frame = {og_header(OG_FRAME_WATERMARK, 0, sizeof frame), (uint64_t)time};
	if (time > 0) put(&frame, sizeof frame);
}

static void put_hello(void) {
	struct og_state state = og_state;
	struct og_hello_frame frame = {
		og_header(OG_FRAME_HELLO, 0, sizeof frame), OG_STREAM_MAGIC, OG_STREAM_VERSION,
		(uint32_t)getpid(), (uint32_t)og_loaded.driver, og_loaded.cupti, state.session, 0,
	};
	put(&frame, sizeof frame);
}

bool og_round_begin(int64_t settled, unsigned flags) {
	skip_rest();
	// In this order, the round has the ranges around each of its calls, and its
	// clock sample knows of any step that touched either.
	buffers = og_buffers_returned();
	blocks = og_queue_take();
	bool has_ranges = og_logs_snapshot(&settled);
	if (!greeted) put_hello();
	greeted = true;
	if (first_clock.header.size) put(&first_clock, sizeof first_clock);
	first_clock.header.size = 0;
	struct og_clock_frame clock = og_clock_sample();
	clock.header.argument = (uint16_t)flags;
	put(&clock, sizeof clock);
	used += og_devices_put(chunk + used, &devices_told);
	watermark = settled;
	blocks_unsettled = 0;
	stage = RANGES;
	return has_ranges;
}

uint64_t og_round_buffers(void) { return buffers; }

static size_t lend_chunk(const uint8_t **data) {
	size_t size = used;
	used = 0;
	*data = chunk;
	return size;
}

// Returns the watermark of what the round has given so far. A reader that has fallen
// behind would otherwise hold the whole backlog at once, and fall further behind.
static int64_t watermark_so_far(void) {
	int64_t settled = watermark;
	for (const struct og_block *block = blocks; block; block = block->next)
		if (block->since - OG_WATERMARK_MARGIN < settled) settled = block->since - OG_WATERMARK_MARGIN;
	return settled;
}

size_t og_next(const uint8_t **data) {
	if (og_cupti_state == OG_CUPTI_FORKED || stage == DONE) return 0;
	if (stage == RANGES) {
		used += og_logs_read(chunk + used, OG_CHUNK_SIZE - used);
		if (used) return lend_chunk(data);
		size_t size = og_logs_lend(data);
		if (size) return size;
		stage = RECORDS;
	}
	if (lent) og_block_free(lent);
	lent = NULL;
	if (blocks && blocks_unsettled == BLOCKS_PER_WATERMARK) {
		blocks_unsettled = 0;
		put_watermark(watermark_so_far());
		if (used) return lend_chunk(data);
	}
	if ((lent = blocks)) {
		blocks = lent->next;
		blocks_unsettled++;
		*data = lent->data;
		return lent->used;
	}
	used += og_losses_put(chunk + used);
	put_watermark(watermark);
	stage = DONE;
	return lend_chunk(data);
}
