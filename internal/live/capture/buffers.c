//go:build cgo && linux && (amd64 || arm64)

#include "buffers.h"

#include <pthread.h>

#include "load.h"
#include "records.h"
#include "state.h"

enum {
	// Each launching thread may hold one. Only the pages that are written cost memory.
	BUFFERS = OG_POOL_SIZE / OG_BUFFER_SIZE,
	// Past the pool a request gets a spare from the heap, which is known again by its odd size.
	SPARE_SIZE = (32 << 10) - 24,
	// Past these it is declined, and CUPTI counts what it drops. Before 12.9 it
	// would crash instead, so there the spares have no limit.
	MAX_SPARES = 4096,

	// See records_for_next_buffer.
	BUFFERS_PER_SECOND = 16,
	MIN_RECORDS = 4,
	MIN_SIZE = 4 << 10,
	ROOM_PER_RECORD = 256,
};

static uint8_t *pool;
static _Atomic int64_t handed_out[BUFFERS]; // or 0 if the buffer is free
static _Atomic int64_t discard_from;
static _Atomic uint64_t own_requests, *requests = &own_requests, returned;
static atomic_int spares;
static int64_t abandoned_before;

// Keeps a buffer from being cleared and handed out again while it is being copied.
static pthread_mutex_t peek_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic int64_t watched;
static og_buffer_watcher *_Atomic on_watched_return;

void og_buffers_init(void *memory) { pool = memory; }

void og_buffers_count_requests_at(_Atomic uint64_t *count) { requests = count ? count : &own_requests; }

static uint8_t *buffer_at(size_t index) { return pool + index * OG_BUFFER_SIZE; }

// CUPTI may be writing the word, and any value of it will do.
__attribute__((no_sanitize_thread)) static uint64_t word_at(const uint8_t *buffer, size_t at) {
	return *(const volatile uint64_t *)(buffer + at);
}

// Returns where the written part of a buffer ends, if that is after from.
static size_t written(const uint8_t *buffer, size_t from) {
	size_t end = from;
	for (size_t at = from; at < OG_BUFFER_SIZE && at < end + OG_LONGEST_RECORD; at += 8)
		if (word_at(buffer, at)) end = at + 8;
	return end;
}

static bool is_empty(const uint8_t *buffer) {
	for (size_t at = 0; at < OG_LONGEST_RECORD; at += 8)
		if (word_at(buffer, at)) return false;
	return true;
}

// On a GPU that is never idle, the buffer that is being filled always has an unfinished record,
// so CUPTI returns it only once it is full. A buffer is therefore limited to the records that
// this thread is expected to make in a small part of a second. The estimate grows with each
// request and shrinks with time, so it settles where BUFFERS_PER_SECOND are asked for.
static size_t records_for_next_buffer(int64_t now) {
	static _Thread_local int64_t last_request;
	static _Thread_local double per_second;
	per_second /= 1 + (double)(now - last_request) / OG_SECOND;
	last_request = now;
	double records = per_second / BUFFERS_PER_SECOND;
	if (records < MIN_RECORDS) records = MIN_RECORDS;
	if (records * ROOM_PER_RECORD < OG_BUFFER_SIZE * 4) per_second += records;
	return (size_t)records;
}

// We never promise CUPTI zeroed buffers, as the promise would also bind a client that takes over
// from us. CUPTI then clears each one itself, so it gets no more room than the records need.
static size_t room_for(size_t records) {
	size_t size = records * ROOM_PER_RECORD;
	return size < MIN_SIZE ? MIN_SIZE : size < OG_BUFFER_SIZE ? size : OG_BUFFER_SIZE;
}

void og_buffer_requested(uint8_t **buffer, size_t *size, size_t *max_records) {
	int64_t now = og_steady();
	*max_records = records_for_next_buffer(now);
	for (size_t i = 0; i < BUFFERS; i++) { // lowest first, so that few are ever touched
		int64_t vacant = 0;
		if (!atomic_load_explicit(&handed_out[i], memory_order_relaxed) && atomic_compare_exchange_strong(&handed_out[i], &vacant, now)) {
			*buffer = buffer_at(i);
			*size = room_for(*max_records);
			++*requests;
			return;
		}
	}
	*buffer = spares < MAX_SPARES || og_loaded.cupti < OG_CUPTI_12_9 ? calloc(1, SPARE_SIZE) : NULL;
	*size = *buffer ? SPARE_SIZE : 0;
	*max_records = 0;
	spares += *buffer != NULL;
	*requests += *buffer != NULL;
}

static void take_back_spare(uint8_t *buffer, size_t valid) {
	if (discard_from == INT64_MAX) og_records_copy(buffer, valid < SPARE_SIZE ? valid : SPARE_SIZE, 0);
	free(buffer);
	spares--;
	returned++;
}

static void take_back(size_t index, size_t valid) {
	uint8_t *buffer = buffer_at(index);
	int64_t since = handed_out[index];
	og_buffer_watcher *watcher = on_watched_return;
	if (watcher && since == watched) watcher(buffer, valid);
	if (since < discard_from) og_records_copy(buffer, valid, since);
	returned++;
	pthread_mutex_lock(&peek_lock);
	memset(buffer, 0, written(buffer, og_padded(valid))); // A free buffer is all zeros, so that we can see how far it is filled.
	handed_out[index] = 0;
	pthread_mutex_unlock(&peek_lock);
}

void og_buffer_completed(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
	(void)context, (void)stream;
	if (!buffer || !og_may_call_cupti()) return; // Reading records takes CUPTI's help.
	size_t index = ((uintptr_t)buffer - (uintptr_t)pool) / OG_BUFFER_SIZE;
	if (index < BUFFERS)
		take_back(index, valid < OG_BUFFER_SIZE ? valid : OG_BUFFER_SIZE);
	else if (size == SPARE_SIZE) // Any other was left behind by an earlier client.
		take_back_spare(buffer, valid);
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

size_t og_buffers_peek(int64_t since, uint8_t to[static OG_BUFFER_SIZE + OG_LONGEST_RECORD]) {
	size_t index = 0, size = 0;
	pthread_mutex_lock(&peek_lock);
	while (index < BUFFERS && handed_out[index] != since) index++;
	if (index < BUFFERS) size = written(buffer_at(index), 0);
	for (size_t at = 0; at < size; at += 8) memcpy(to + at, &(uint64_t){word_at(buffer_at(index), at)}, 8);
	pthread_mutex_unlock(&peek_lock);
	memset(to + size, 0, OG_LONGEST_RECORD);
	return size;
}

void og_buffers_watch(int64_t since, og_buffer_watcher *watcher) {
	watched = since;
	on_watched_return = watcher;
}

uint64_t og_buffers_returned(void) { return returned; }

uint64_t og_buffers_traffic(void) { return *requests + returned; }

uint64_t og_buffers_fill(void) {
	uint64_t total = 0;
	for (size_t i = 0; i < BUFFERS; i++)
		if (handed_out[i]) total += written(buffer_at(i), 0);
	return total;
}
