//go:build cgo && linux && (amd64 || arm64)

// CUPTI keeps a buffer until every operation in it has finished, and no span is made of later
// work meanwhile. A forced flush ends the wait, but loses every operation that has not finished
// by then, in all buffers. So it is the last resort:
//
//   - While the operations in the buffer go on finishing, the GPU only has a long queue. We wait.
//   - If one does not finish for seconds, it is named. If nothing else finishes either, we
//     still wait, since no span is held up and the operation may only be a long one.
//   - If other work goes on beside it, the flush is forced.
//
// To tell these apart, we look at a copy of the buffer. That relies on CUPTI writing each
// operation's times soon after it ends, which NVIDIA does not promise. Until that has been
// seen, the copy is believed only where it leaves no doubt, and otherwise the flush is forced.
#include "stall.h"

#include "buffers.h"
#include "load.h"
#include "losses.h"
#include "records.h"
#include "takeover.h"

#define LOOK_PERIOD (90 * OG_MILLISECOND)
#define ORDINARY_AGE (500 * OG_MILLISECOND) // of a buffer that needs no looking at
#define STUCK_TIME (3500 * OG_MILLISECOND)
#define DRAINING_TIME OG_SECOND             // in which other streams finish what they had
#define MAX_FILLING_AGE (15 * OG_SECOND)
#define SAME_INCIDENT (60 * OG_SECOND)

struct contents {
	size_t finished, unfinished; // operations
	const uint8_t *waiting;      // the unfinished one that was launched first, or NULL
	size_t position;             // of that one, or else of the last record that can be read
};

// A stall lasts while the same record of the same buffer is waited for.
static struct stall {
	int64_t buffer, since;
	size_t position, buffer_size;
	uint64_t work;      // a count of finished operations, once other streams have drained
	int64_t work_since; // when more finished, or 0
	bool reported;
} stall;

static int64_t looked_at, grew_at, forced_at;
static size_t last_size;
static bool times_come_early; // A held buffer has been seen with a finished operation in it.
static _Atomic size_t stuck_before; // Only a record before this offset is old enough to be stuck.

void og_stall_reset(void) {
	stall = (struct stall){0};
	forced_at = 0;
	og_buffers_watch(0, NULL);
}

static bool has_finished(const uint8_t *record) {
	switch (og_u32_at(record, 0)) {
	case OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return og_u64_at(record, OG_OFFSET_KERNEL_END);
	case OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE: return og_u64_at(record, OG_OFFSET_GRAPH_END);
	default: return og_u64_at(record, OG_OFFSET_MEMCPY_END);
	}
}

static uint32_t correlation_of(const uint8_t *record) {
	switch (og_u32_at(record, 0)) {
	case OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return og_u32_at(record, OG_OFFSET_KERNEL_CORRELATION_ID);
	case OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE: return og_u32_at(record, OG_OFFSET_GRAPH_CORRELATION_ID);
	case OG_CUPTI_ACTIVITY_KIND_MEMCPY2: return og_u32_at(record, OG_OFFSET_MEMCPY2_CORRELATION_ID);
	default: return og_u32_at(record, OG_OFFSET_MEMCPY_CORRELATION_ID);
	}
}

static const char *name_of(const uint8_t *record) {
	switch (og_u32_at(record, 0)) {
	case OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return (const char *)(uintptr_t)og_u64_at(record, OG_OFFSET_KERNEL_NAME);
	case OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE: return "a CUDA graph";
	case OG_CUPTI_ACTIVITY_KIND_MEMSET: return "a memset";
	default: return "a copy";
	}
}

// Ids wrap, but those in one buffer are close together.
static bool launched_before(const uint8_t *a, const uint8_t *b) { return (int32_t)(correlation_of(a) - correlation_of(b)) < 0; }

static struct contents read_contents(uint8_t *buffer, size_t valid) {
	struct contents c = {0};
	for (void *next = NULL; !og_api.cuptiActivityGetNextRecord(buffer, valid, &next);) {
		const uint8_t *record = next;
		c.position = (size_t)(record - buffer);
		if (!og_is_operation(og_u32_at(record, 0))) continue;
		if (has_finished(record)) {
			c.finished++;
			continue;
		}
		c.unfinished++;
		if (!c.waiting || launched_before(record, c.waiting)) c.waiting = record;
	}
	if (c.waiting) c.position = (size_t)(c.waiting - buffer);
	return c;
}

static void report(const uint8_t *record) { og_count_with_detail(OG_LOSS_STUCK_KERNEL, og_text_of(name_of(record), OG_MAX_DETAIL)); }

static void report_if_stuck(uint8_t *buffer, size_t valid) {
	struct contents c = read_contents(buffer, valid);
	if (c.waiting && c.position < stuck_before) report(c.waiting);
}

static void follow(int64_t now, int64_t buffer, size_t size, const struct contents *c) {
	if (buffer == stall.buffer && size != last_size) grew_at = now;
	last_size = size;
	if (buffer != stall.buffer || c->position != stall.position) {
		// After a forced flush, what was queued behind the stuck kernel stalls in its turn.
		bool same_incident = forced_at && now - forced_at < SAME_INCIDENT;
		stall = (struct stall){.buffer = buffer, .since = now, .position = c->position, .buffer_size = size, .reported = same_incident};
	}
	uint64_t work = og_records_operations() + c->finished;
	if (now - stall.since < DRAINING_TIME) {
		stall.work = work;
		og_takeover_suspect(); // Another client would keep our buffer too.
	} else if (work != stall.work && !stall.work_since) {
		stall.work_since = now;
	}
}

// After a sharp fall in the rate of launches, a large buffer can take minutes to fill, and on a
// GPU that is never idle it comes back no sooner. Forcing it then loses only the last few launches.
static bool is_filling_too_slowly(int64_t now, const struct contents *c) {
	return now - stall.buffer >= MAX_FILLING_AGE && now - grew_at < STUCK_TIME && c->unfinished * 8 <= c->finished;
}

bool og_stall_check(int64_t now) {
	static _Alignas(8) uint8_t copy[OG_BUFFER_SIZE + OG_LONGEST_RECORD];
	if (now - looked_at < LOOK_PERIOD) return false;
	int64_t buffer = og_buffers_oldest(now);
	if (buffer == now || (times_come_early && now - buffer < ORDINARY_AGE)) return false;
	looked_at = now;
	size_t size = og_buffers_peek(buffer, copy);
	if (!size) return false;
	struct contents c = read_contents(copy, size + OG_LONGEST_RECORD);
	times_come_early |= c.finished && c.unfinished;
	follow(now, buffer, size, &c);
	if (now - stall.since < STUCK_TIME) return is_filling_too_slowly(now, &c);

	bool holds_up_work = stall.work_since && now - stall.work_since >= STUCK_TIME - DRAINING_TIME;
	bool is_known = c.waiting && name_of(c.waiting) && (times_come_early || c.unfinished == 1);
	if (is_known && !stall.reported) {
		report(c.waiting);
		stall.reported = true;
	}
	if (is_known && !holds_up_work) return false;
	if (!stall.reported) {
		stuck_before = stall.buffer_size;
		og_buffers_watch(buffer, report_if_stuck);
	}
	forced_at = now;
	return true;
}
