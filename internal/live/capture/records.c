//go:build cgo && linux && (amd64 || arm64)

#include "records.h"

#include "calls.h"
#include "devices.h"
#include "frames.h"
#include "load.h"
#include "operation.h"
#include "queue.h"
#include "repeats.h"

enum { MAX_RECORD = 1024 }; // what is read of any record lies well within this
enum { CACHE_LINE = 64, PREFETCHED = 2048 };

struct writer {
	const uint8_t *buffer;
	struct og_block *block;
	int64_t handed_out;
	struct og_repeats repeats;
	// What each name slot holds in this block: a string's address or a call's
	// id. An address says nothing beyond the buffer, since modules get reloaded.
	uint64_t keys[OG_NAME_SLOTS];
	unsigned names;
	uint32_t earliest, latest; // launches of the finished operations
};

static _Atomic uint32_t latest_launch, awaited_launch;
static atomic_bool earlier_work_finished;

uint32_t og_records_latest_launch(void) { return latest_launch; }

bool og_records_await(uint32_t launch) {
	awaited_launch = launch;
	return atomic_exchange(&earlier_work_finished, false);
}

static void note_launch(struct writer *w, uint32_t launch) {
	if (!w->earliest || (launch && og_is_later(w->earliest, launch))) w->earliest = launch;
	w->latest = og_latest(launch, w->latest);
}

static void publish_launches(const struct writer *w) {
	if (w->earliest && !og_is_later(w->earliest, awaited_launch)) earlier_work_finished = true;
	uint32_t latest = latest_launch;
	while (og_is_later(w->latest, latest) && !atomic_compare_exchange_weak(&latest_launch, &latest, w->latest)) {}
}

static struct og_text name_of(uint32_t kind, uint64_t key) {
	switch (kind) {
	case OG_CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API:
		return OG_TEXT("internal launch");
	case OG_CUPTI_ACTIVITY_KIND_DRIVER:
	case OG_CUPTI_ACTIVITY_KIND_RUNTIME:
		return og_call_name(kind, (uint32_t)key);
	}
	return og_text_of((const char *)(uintptr_t)key, OG_MAX_RECORD_NAME);
}

// Returns 0 for a record that has no name.
static uint64_t key_of(uint32_t kind, const uint8_t *record, size_t length) {
	switch (kind) {
	case OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
	case OG_CUPTI_ACTIVITY_KIND_KERNEL:
		return length >= OG_OFFSET_KERNEL_NAME + sizeof(uint64_t) ? og_u64_at(record, OG_OFFSET_KERNEL_NAME) : 0;
	case OG_CUPTI_ACTIVITY_KIND_DRIVER:
	case OG_CUPTI_ACTIVITY_KIND_RUNTIME:
	case OG_CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API:
		return UINT64_C(1) << 63 | (uint64_t)kind << 32 | og_u32_at(record, OG_OFFSET_API_CBID);
	}
	return 0;
}

static unsigned slot_of(const struct writer *w, uint64_t key) {
	unsigned slot = (unsigned)(key * UINT64_C(0x9e3779b97f4a7c15) >> 40) % OG_NAME_SLOTS;
	while (w->keys[slot] && w->keys[slot] != key) slot = (slot + 1) % OG_NAME_SLOTS;
	return slot;
}

static void forget_names(struct writer *w) {
	memset(w->keys, 0, sizeof w->keys);
	w->names = 0;
}

// Makes sure of room for a record and the longest name.
static bool make_room(struct writer *w) {
	enum { NEEDED = sizeof(struct og_name_frame) + OG_MAX_RECORD_NAME + sizeof(struct og_header) + MAX_RECORD };
	if (w->block && w->block->used + NEEDED <= sizeof w->block->data) return true;
	if (w->block) og_queue_put(w->block);
	w->block = og_block_get();
	if (!w->block) return false;
	w->block->since = w->handed_out;
	forget_names(w);
	memset(&w->repeats, 0, sizeof w->repeats);
	return true;
}

static void copy_record(struct writer *w, const uint8_t *record, size_t length) {
	if (length > MAX_RECORD) length = MAX_RECORD;
	uint32_t kind = og_u32_at(record, 0);
	if (kind == OG_CUPTI_ACTIVITY_KIND_DEVICE) {
		og_device_save(record, length);
		return;
	}
	if (og_is_operation(kind) && og_has_finished(record)) note_launch(w, og_launch_of(record));
	if (!make_room(w)) {
		og_count(OG_LOSS_CAPTURE_OVERFLOW, 1);
		return;
	}
	struct og_block *block = w->block;
	if (kind == OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || kind == OG_CUPTI_ACTIVITY_KIND_KERNEL) {
		size_t repeated = og_put_repeat(&w->repeats, block->data + block->used, w->buffer, record, length);
		block->used += repeated;
		if (repeated) return;
	}

	uint64_t key = key_of(kind, record, length);
	unsigned slot = key ? slot_of(w, key) : OG_NO_NAME;
	if (key && !w->keys[slot]) {
		w->keys[slot] = key;
		block->used += og_put_name(block->data + block->used, slot, name_of(kind, key));
		if (++w->names == OG_NAME_SLOTS * 3 / 4) forget_names(w);
	}
	block->used += og_put_record(block->data + block->used, slot, record, length);
}

static bool is_muted_call(const uint8_t *record) { return og_call_is_muted(og_u32_at(record, 0), og_u32_at(record, OG_OFFSET_API_CBID)); }

// A call's external id comes just before it, and is of no use without it. next may be NULL.
static bool is_muted(const uint8_t *record, const uint8_t *next) {
	if (og_u32_at(record, 0) != OG_CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION) return is_muted_call(record);
	// A driver call inside a launch has the launch's id, so only the runtime's calls are sure to be alone.
	return next && og_u32_at(next, 0) == OG_CUPTI_ACTIVITY_KIND_RUNTIME && is_muted_call(next) &&
	       og_u32_at(record, OG_OFFSET_EXTERNAL_CORRELATION_ID) == og_u32_at(next, OG_OFFSET_API_CORRELATION_ID);
}

void og_records_copy(uint8_t *buffer, size_t valid, int64_t handed_out) {
	if (valid < 8) return;
	struct writer w;
	w.buffer = buffer;
	w.block = NULL;
	w.handed_out = handed_out;
	w.earliest = w.latest = 0;
	// Sizes differ between versions, so a record is as long as the step to the next.
	void *next = NULL;
	const uint8_t *fetched = buffer;
	int status = og_api.cuptiActivityGetNextRecord(buffer, valid, &next);
	while (!status) {
		uint8_t *record = next;
		status = og_api.cuptiActivityGetNextRecord(buffer, valid, &next);
		uint8_t *end = status ? buffer + valid : next;
		if (end - record < 8) {
			status = -1;
			break;
		}
		for (; fetched < end + PREFETCHED; fetched += CACHE_LINE) __builtin_prefetch(fetched); // Another core wrote them.
		if (!is_muted(record, status ? NULL : next)) copy_record(&w, record, (size_t)(end - record));
	}
	if (status != OG_CUPTI_ERROR_MAX_LIMIT_REACHED) og_count(OG_LOSS_UNREADABLE_BUFFER, 1);
	if (w.block) og_queue_put(w.block);
	publish_launches(&w);
}
