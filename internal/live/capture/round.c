//go:build cgo && linux && (amd64 || arm64)

// Puts a round of the stream together: a clock sample, the ranges and records
// from before it, the losses, and last the watermark. A long round has
// watermarks on the way too.
#include "core.h"

#include <unistd.h>

enum { CLOCK_READINGS = 3, BLOCKS_PER_WATERMARK = 12 };

static _Atomic uint64_t losses[OG_LOSSES];

static struct og_clock_frame first_clock; // from the start, so that a step before the first round shows
static uint8_t *chunk; // of OG_LOG_SIZE
static size_t used;
static bool greeted;
static unsigned devices_told;

static enum { DONE, RANGES, RECORDS } stage;
static struct og_block *blocks, *lent;
static int64_t watermark;
static unsigned blocks_unsettled;

void og_count(enum og_loss loss, uint64_t count) {
	if (count) atomic_fetch_add_explicit(&losses[loss], count, memory_order_relaxed);
}

void og_round_init(void *memory) { chunk = memory; }

void og_announce(void) {
	greeted = false;
	devices_told = 0;
}

// Takes the quickest of a few readings, since one may be interrupted.
static struct og_clock_frame read_clock(unsigned flags) {
	struct og_clock_frame best = {.steady_after = INT64_MAX}, next = {.header = og_header(OG_FRAME_CLOCK, flags, sizeof next)};
	for (int i = 0; i < CLOCK_READINGS; i++) {
		next.steady_before = og_steady();
		next.wall_before = og_clock(CLOCK_REALTIME);
		next.cupti = og_cupti_time();
		next.wall_after = og_clock(CLOCK_REALTIME);
		next.steady_after = og_steady();
		if (next.steady_after - next.steady_before < best.steady_after - best.steady_before) best = next;
	}
	return best;
}

static void skip_rest(void) {
	for (const uint8_t *unread; og_next(&unread);) {}
}

void og_round_reset(void) {
	skip_rest();
	og_logs_discard();
	og_queue_clear();
	og_announce();
	first_clock = read_clock(0);
	for (int i = 0; i < OG_LOSSES; i++)
		if (i != OG_LOSS_NAME_TABLE_FULL) losses[i] = 0; // names are registered before a start too
}

static void put(const void *frame, size_t size) {
	memcpy(chunk + used, frame, size);
	used += size;
}

static void put_number(enum og_frame_type type, unsigned argument, uint64_t value) {
	struct og_number_frame frame = {og_header(type, argument, sizeof frame), value};
	put(&frame, sizeof frame);
}

static void put_hello(void) {
	struct og_state state = og_state;
	struct og_hello_frame frame = {
		og_header(OG_FRAME_HELLO, 0, sizeof frame), OG_STREAM_MAGIC, OG_STREAM_VERSION,
		(uint32_t)getpid(), (uint32_t)og_loaded.driver, og_loaded.cupti, state.session, 0,
	};
	put(&frame, sizeof frame);
}

bool og_round_begin(int64_t settled, bool graphs_untrusted) {
	skip_rest();
	// In this order, the round has the ranges around each of its calls, and its
	// clock sample knows of any step that touched either.
	blocks = og_queue_take();
	bool has_ranges = og_logs_snapshot(&settled);
	if (!greeted) put_hello();
	greeted = true;
	if (first_clock.header.size) put(&first_clock, sizeof first_clock);
	first_clock.header.size = 0;
	struct og_clock_frame clock = read_clock(graphs_untrusted ? OG_GRAPHS_UNTRUSTED : 0);
	put(&clock, sizeof clock);
	used += og_devices_put(chunk + used, &devices_told);
	watermark = settled;
	blocks_unsettled = 0;
	stage = RANGES;
	return has_ranges;
}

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
	if (og_forked || stage == DONE) return 0;
	if (stage == RANGES) {
		used += og_logs_read(chunk + used, OG_LOG_SIZE - used);
		if (used) return lend_chunk(data);
		stage = RECORDS;
	}
	if (lent) og_block_free(lent);
	lent = NULL;
	if (blocks && blocks_unsettled == BLOCKS_PER_WATERMARK) {
		blocks_unsettled = 0;
		int64_t settled = watermark_so_far();
		if (settled > 0) put_number(OG_FRAME_WATERMARK, 0, (uint64_t)settled);
		if (used) return lend_chunk(data);
	}
	if ((lent = blocks)) {
		blocks = lent->next;
		blocks_unsettled++;
		*data = lent->data;
		return lent->used;
	}
	for (unsigned i = 0; i < OG_LOSSES; i++)
		if (losses[i]) put_number(OG_FRAME_LOSS, i, atomic_exchange(&losses[i], 0));
	if (watermark > 0) put_number(OG_FRAME_WATERMARK, 0, (uint64_t)watermark);
	stage = DONE;
	return lend_chunk(data);
}
