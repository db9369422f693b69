//go:build cgo && linux && (amd64 || arm64)

// The pool of buffers that CUPTI fills. Requests come on launching threads,
// under CUPTI's own lock, so they take no lock of ours.
#include "core.h"

enum {
	// Small, since one unfinished record holds back its whole buffer.
	BUFFER_SIZE = 256 << 10,
	// Each launching thread may hold one. Only the pages that are written cost memory.
	BUFFERS = OG_POOL_SIZE / BUFFER_SIZE,
	// Past the pool a request gets a spare from the heap, which is known again by its odd size.
	SPARE_SIZE = (32 << 10) - 24,
	// Past these it is declined, and CUPTI counts what it drops. Before 12.9 it
	// would crash instead, so there the spares have no limit.
	MAX_SPARES = 4096,
	// No record has a run of zeros this long.
	LONGEST_RECORD = 512,
};

static uint8_t *pool;
static _Atomic int64_t handed_out[BUFFERS]; // on the steady clock, or 0 if free
static _Atomic int64_t discard_from;
static _Atomic uint64_t traffic;
static atomic_int spares;
static int64_t abandoned_before;

void og_buffers_init(void *memory) { pool = memory; }

static uint8_t *buffer_at(size_t index) { return pool + index * BUFFER_SIZE; }

// CUPTI may be writing the word, and any value of it will do.
__attribute__((no_sanitize_thread)) static bool is_zero(const uint8_t *buffer, size_t at) {
	return *(const volatile uint64_t *)(buffer + at) == 0;
}

// Returns where the written part of a buffer ends, if that is after from.
static size_t written(const uint8_t *buffer, size_t from) {
	size_t end = from;
	for (size_t at = from; at < BUFFER_SIZE && at < end + LONGEST_RECORD; at += 8)
		if (!is_zero(buffer, at)) end = at + 8;
	return end;
}

static bool is_empty(const uint8_t *buffer) {
	for (size_t at = 0; at < LONGEST_RECORD; at += 8)
		if (!is_zero(buffer, at)) return false;
	return true;
}

void og_buffer_requested(uint8_t **buffer, size_t *size, size_t *max_records) {
	traffic++;
	*max_records = 0;
	int64_t now = og_steady();
	for (size_t i = 0; i < BUFFERS; i++) { // lowest first, so that few are ever touched
		int64_t vacant = 0;
		if (!atomic_load_explicit(&handed_out[i], memory_order_relaxed) && atomic_compare_exchange_strong(&handed_out[i], &vacant, now)) {
			*buffer = buffer_at(i);
			*size = BUFFER_SIZE;
			return;
		}
	}
	*buffer = spares < MAX_SPARES || og_loaded.cupti < OG_CUPTI_12_9 ? calloc(1, SPARE_SIZE) : NULL;
	spares += *buffer != NULL;
	*size = *buffer ? SPARE_SIZE : 0;
}

void og_buffer_completed(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
	(void)context, (void)stream;
	if (!buffer || og_forked) return;
	traffic++;
	size_t index = ((uintptr_t)buffer - (uintptr_t)pool) / BUFFER_SIZE;
	if (index >= BUFFERS) {
		if (size != SPARE_SIZE) return; // left behind by an earlier client
		if (discard_from == INT64_MAX) og_records_copy(buffer, valid < size ? valid : size, 0);
		free(buffer);
		spares--;
		return;
	}
	if (valid > BUFFER_SIZE) valid = BUFFER_SIZE;
	if (handed_out[index] < discard_from) og_records_copy(buffer, valid, handed_out[index]);
	memset(buffer, 0, written(buffer, og_padded(valid))); // here, so that CUPTI need not on a launching thread
	handed_out[index] = 0;
}

void og_buffers_discard_from(int64_t time) { discard_from = time; }

void og_buffers_abandon(void) { abandoned_before = og_steady(); }

int64_t og_buffers_oldest(int64_t flushed) {
	int64_t oldest = flushed;
	for (size_t i = 0; i < BUFFERS; i++) {
		int64_t since = handed_out[i];
		if (!since || since >= flushed) continue;
		// An idle thread may keep an empty buffer for ever. Whatever it comes to
		// hold is newer than this flush. If it is empty because it has just been
		// returned, its records are in the queue. The first word alone does not
		// tell, since an unfinished record need not have its kind yet.
		if (is_empty(buffer_at(i)))
			atomic_compare_exchange_strong(&handed_out[i], &since, flushed);
		else if (since >= abandoned_before && since < oldest)
			oldest = since;
	}
	return oldest;
}

uint64_t og_buffers_traffic(void) { return traffic; }

uint64_t og_buffers_fill(void) {
	uint64_t total = 0;
	for (size_t i = 0; i < BUFFERS; i++)
		if (handed_out[i]) total += written(buffer_at(i), 0);
	return total;
}
