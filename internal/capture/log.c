//go:build cgo && linux && (amd64 || arm64)

// Each thread logs its range events to a ring of its own, which the thread that
// makes the rounds reads. Neither ever waits for the other.
#include "core.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	MAX_LOGS = 4096,
	BACKLOG = OG_LOG_SIZE / 4,
	POP_ROOM = OG_MAX_DEPTH * sizeof(struct og_close_frame),
};

// What an event must leave free. Every push that is logged can thus be popped.
static const size_t keep_free[] = {
	[OG_ORDINARY] = POP_ROOM + (16 << 10),
	[OG_IMPORTANT] = POP_ROOM,
	[OG_CLOSES_PUSH] = 0,
};

// Positions count the bytes ever written.
struct og_log {
	_Atomic uint64_t head;
	// The position of the ring's first byte. The writer moves it up whenever the
	// ring is empty, so that a thread touches only the pages that it needs.
	_Atomic uint64_t origin;
	_Atomic int64_t writing_since; // or 0
	atomic_bool closed;
	uint32_t thread;

	_Alignas(64) _Atomic uint64_t tail;
	uint64_t snapshot;

	_Alignas(64) uint8_t ring[OG_LOG_SIZE];
};

static struct og_log *_Atomic logs[MAX_LOGS];
static size_t next_to_read;

struct og_log *og_log_open(void) {
	int saved = errno;
	struct og_log *log = NULL;
	for (size_t i = 0; i < MAX_LOGS; i++) {
		if (logs[i]) continue;
		if (!log && !(log = og_reserve(sizeof *log))) break;
		log->thread = (uint32_t)syscall(SYS_gettid);
		struct og_log *vacant = NULL;
		if (atomic_compare_exchange_strong(&logs[i], &vacant, log)) return log;
	}
	if (log) munmap(log, sizeof *log);
	errno = saved;
	return NULL;
}

void og_log_close(struct og_log *log) { log->closed = true; }

static size_t ring_put(struct og_log *log, size_t at, const void *data, size_t size) {
	size_t before_wrap = OG_LOG_SIZE - at;
	if (size <= before_wrap) {
		memcpy(log->ring + at, data, size);
	} else {
		memcpy(log->ring + at, data, before_wrap);
		memcpy(log->ring, (const uint8_t *)data + before_wrap, size - before_wrap);
	}
	return (at + size) % OG_LOG_SIZE;
}

// Frames are whole words, so no word is split by the ring's end.
static void put_word(struct og_log *log, size_t at, int64_t word) { memcpy(log->ring + at % OG_LOG_SIZE, &word, sizeof word); }

bool og_log_write(struct og_log *log, enum og_priority priority, struct og_header *frame, size_t size,
                  const struct og_text *texts, size_t count) {
	uint64_t head = atomic_load_explicit(&log->head, memory_order_relaxed);
	uint64_t unread = head - atomic_load_explicit(&log->tail, memory_order_acquire);
	if (unread + frame->size + keep_free[priority] > OG_LOG_SIZE) return false;
	if (!unread) atomic_store_explicit(&log->origin, head, memory_order_relaxed);

	((struct og_stamp *)(frame + 1))->thread = log->thread;

	// The steady time shows on which side of a clock step the other was read. For
	// that it may lag by a tick, which makes it far cheaper to read.
	int64_t steady = og_clock(CLOCK_MONOTONIC_COARSE);
	atomic_store_explicit(&log->writing_since, steady, memory_order_relaxed);
	int64_t cupti = og_cupti_time();

	size_t start = (head - atomic_load_explicit(&log->origin, memory_order_relaxed)) % OG_LOG_SIZE;
	put_word(log, start + frame->size - 8, 0);
	size_t at = ring_put(log, start, frame, size);
	// Stamped in the ring, since copying fields that have only just been written stalls the processor.
	put_word(log, start + sizeof *frame + offsetof(struct og_stamp, steady), steady);
	put_word(log, start + sizeof *frame + offsetof(struct og_stamp, cupti), cupti);
	for (size_t i = 0; i < count; i++)
		if (texts[i].length) at = ring_put(log, at, texts[i].data, texts[i].length);
	atomic_store_explicit(&log->head, head + frame->size, memory_order_release);
	atomic_store_explicit(&log->writing_since, 0, memory_order_release);

	if (unread < BACKLOG && unread + frame->size >= BACKLOG) og_signal_backlog();
	return true;
}

bool og_logs_snapshot(int64_t *settled) {
	bool any = false;
	for (size_t i = 0; i < MAX_LOGS; i++) {
		struct og_log *log = logs[i];
		if (!log) continue;
		bool closed = log->closed;
		int64_t writing_since = log->writing_since;
		if (writing_since && writing_since < *settled) *settled = writing_since;
		log->snapshot = log->head;
		if (log->snapshot != log->tail) {
			any = true;
		} else if (closed) {
			logs[i] = NULL;
			munmap(log, sizeof *log);
		}
	}
	next_to_read = any ? 0 : MAX_LOGS;
	return any;
}

size_t og_logs_read(uint8_t *to, size_t room) {
	size_t used = 0;
	for (; next_to_read < MAX_LOGS; next_to_read++) {
		struct og_log *log = logs[next_to_read];
		size_t size = log ? log->snapshot - log->tail : 0;
		if (!size) continue;
		if (size > room - used) break;
		size_t at = (log->tail - log->origin) % OG_LOG_SIZE;
		size_t before_wrap = size < OG_LOG_SIZE - at ? size : OG_LOG_SIZE - at;
		memcpy(to + used, log->ring + at, before_wrap);
		memcpy(to + used + before_wrap, log->ring, size - before_wrap);
		log->tail = log->snapshot;
		used += size;
	}
	return used;
}

void og_logs_discard(void) {
	for (size_t i = 0; i < MAX_LOGS; i++) {
		struct og_log *log = logs[i];
		if (log) log->tail = log->snapshot = log->head;
	}
}
