//go:build cgo && linux && (amd64 || arm64)

// CUPTI keeps a buffer until every operation in it has finished, and no span is made of later
// work meanwhile. A forced flush ends the wait, but loses every operation that has not finished
// by then, in all buffers. So it is the last resort:
//
//   - While operations go on finishing in the order of their launches, the GPU only has a long
//     queue. We wait.
//   - If one does not finish for seconds, it is named. If nothing has overtaken it, we still
//     wait, since no span is held up and the operation may only be a long one.
//   - If work that was launched after it has finished, the flush is forced.
//
// To tell these apart, we look at a copy of the buffer. That relies on CUPTI writing each
// operation's times soon after it ends, which NVIDIA does not promise. Until that has been seen,
// any operation in the buffer may be the unfinished one, and only a forced flush can say which.
#include "stall.h"

#include "buffers.h"
#include "load.h"
#include "losses.h"
#include "operation.h"
#include "records.h"
#include "takeover.h"

#define LOOK_PERIOD (90 * OG_MILLISECOND)
#define ORDINARY_AGE (500 * OG_MILLISECOND) // of a buffer that needs no looking at
#define STUCK_TIME (3500 * OG_MILLISECOND)
#define DOUBTFUL_TIME (5 * OG_SECOND)             // See has_hidden_work_too_long.
#define TIME_PER_OPERATION (100 * OG_MILLISECOND) // See the same.
#define MAX_AGE (15 * OG_SECOND)
#define SAME_INCIDENT (60 * OG_SECOND)

struct contents {
	size_t finished, unfinished;                  // operations
	uint32_t latest_finished, latest_unfinished; // launches
	const uint8_t *waiting;                       // the unfinished operation that was launched first, or NULL
	size_t position;                              // of that one, or else of the last record that can be read
	bool has_refused_record;                      // CUPTI may refuse to read a record that is not complete.
};

// A stall lasts while the same record of the same buffer is waited for, and no earlier work finishes.
static struct stall {
	int64_t buffer, since;
	size_t position, buffer_size;
	uint32_t launch; // Work that was launched after this one has overtaken what is waited for.
	bool reported;
} stall;

static int64_t looked_at, grew_at, forced_at;
static size_t last_size;
static unsigned last_probes;
static bool times_come_early;       // A held buffer has been seen with a finished operation in it.
static _Atomic size_t stuck_before; // Only a record before this offset is old enough to be stuck.

void og_stall_reset(void) {
	stall = (struct stall){0};
	forced_at = 0;
	og_buffers_watch(0, NULL);
}

static const char *name_of(const uint8_t *record) {
	switch (record ? og_u32_at(record, 0) : 0) {
	case 0: return "an operation";
	case OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return (const char *)(uintptr_t)og_u64_at(record, OG_OFFSET_KERNEL_NAME);
	case OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE: return "a CUDA graph";
	case OG_CUPTI_ACTIVITY_KIND_MEMSET: return "a memset";
	default: return "a copy";
	}
}

static void add_operation(struct contents *c, const uint8_t *record) {
	uint32_t launch = og_launch_of(record);
	if (og_has_finished(record)) {
		c->finished++;
		c->latest_finished = og_latest(launch, c->latest_finished);
		return;
	}
	c->unfinished++;
	c->latest_unfinished = og_latest(launch, c->latest_unfinished);
	if (!c->waiting || og_is_later(og_launch_of(c->waiting), launch)) c->waiting = record;
}

// The last record may go on in zeros past the written bytes, but not past the readable ones.
static struct contents read_contents(uint8_t *buffer, size_t written, size_t readable) {
	struct contents c = {0};
	void *last = NULL;
	for (void *next = NULL; !og_api.cuptiActivityGetNextRecord(buffer, readable, &next); last = next) {
		const uint8_t *record = next;
		c.position = (size_t)(record - buffer);
		if (og_is_operation(og_u32_at(record, 0))) add_operation(&c, record);
	}
	c.has_refused_record = og_api.cuptiActivityGetNextRecord(buffer, written, &last) != OG_CUPTI_ERROR_MAX_LIMIT_REACHED;
	if (c.waiting) c.position = (size_t)(c.waiting - buffer);
	return c;
}

static void report(const uint8_t *record) { og_count_with_detail(OG_LOSS_STUCK_KERNEL, og_text_of(name_of(record), OG_MAX_DETAIL)); }

static void report_if_stuck(uint8_t *buffer, size_t valid) {
	struct contents c = read_contents(buffer, valid, valid);
	if (c.waiting && c.position < stuck_before) report(c.waiting);
}

static void follow(int64_t now, int64_t buffer, size_t size, const struct contents *c) {
	// The answer to a probe is no sign that the program is launching more.
	if (buffer == stall.buffer && size != last_size && og_takeover_probes() == last_probes) grew_at = now;
	last_size = size;
	last_probes = og_takeover_probes();
	// Each thread has its own buffer, so the work that this one waits behind may be in newer ones.
	bool queue_moved = og_records_await(stall.launch);
	if (queue_moved || buffer != stall.buffer || c->position != stall.position) {
		// After a forced flush, what was queued behind the stuck kernel stalls in its turn.
		bool same_incident = forced_at && now - forced_at < SAME_INCIDENT;
		stall = (struct stall){.buffer = buffer, .since = now, .position = c->position, .buffer_size = size, .reported = same_incident};
		stall.launch = og_latest(c->latest_finished, og_records_latest_launch()); // in case the buffer shows none
		og_takeover_suspect();                                                    // Another client would keep our buffer too.
	}
	if (c->waiting) stall.launch = times_come_early ? og_launch_of(c->waiting) : c->latest_unfinished;
}

static bool is_growing(int64_t now) { return now - grew_at < STUCK_TIME; }

// After a sharp fall in the rate of launches, a large buffer can take minutes to fill, and on a
// GPU that is never idle it comes back no sooner. Forcing it then loses only the last few launches.
static bool is_filling_too_slowly(int64_t now, const struct contents *c) {
	return now - stall.buffer >= MAX_AGE && is_growing(now) && c->unfinished * 8 <= c->finished;
}

// Without times, a stuck kernel looks like a long queue, so a fuller buffer is given longer.
// One that is still growing gets no extra time, as it may hide any amount of finished work.
static bool has_hidden_work_too_long(int64_t now, const struct contents *c) {
	int64_t allowed = DOUBTFUL_TIME + (is_growing(now) ? 0 : (int64_t)c->unfinished * TIME_PER_OPERATION);
	return now - stall.since >= (allowed < MAX_AGE ? allowed : MAX_AGE);
}

bool og_stall_check(int64_t now) {
	static _Alignas(8) uint8_t copy[OG_BUFFER_SIZE + OG_LONGEST_RECORD];
	if (now - looked_at < LOOK_PERIOD) return false;
	int64_t buffer = og_buffers_oldest(now);
	if (buffer == now || (times_come_early && now - buffer < ORDINARY_AGE)) return false;
	looked_at = now;
	size_t size = og_buffers_peek(buffer, copy);
	if (!size) return false;
	struct contents c = read_contents(copy, size, size + OG_LONGEST_RECORD);
	times_come_early |= c.finished && c.unfinished;
	follow(now, buffer, size, &c);
	if (now - stall.since < STUCK_TIME) return is_filling_too_slowly(now, &c);

	bool is_overtaken = og_is_later(og_latest(c.latest_finished, og_records_latest_launch()), stall.launch);
	bool is_known = c.waiting ? name_of(c.waiting) && (times_come_early || c.unfinished == 1) : c.has_refused_record;
	if (is_known && !stall.reported) {
		report(c.waiting);
		stall.reported = true;
	}
	// A refused record also hides all that is written after it.
	bool hides_work = !is_known || (!c.waiting && is_growing(now));
	if (!is_overtaken && !(hides_work && has_hidden_work_too_long(now, &c))) return false;
	if (!stall.reported) {
		stuck_before = stall.buffer_size;
		og_buffers_watch(buffer, report_if_stuck);
	}
	forced_at = now;
	return true;
}
