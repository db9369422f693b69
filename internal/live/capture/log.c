//go:build cgo && linux && (amd64 || arm64)

#include "log.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "backlog.h"
#include "clock.h"
#include "names.h"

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
	uint64_t unread;               // when the latest frame was begun
	atomic_bool closed;
	uint32_t thread;

	_Alignas(64) _Atomic uint64_t tail;
	uint64_t snapshot;

	_Alignas(64) uint8_t ring[OG_LOG_SIZE + sizeof(struct og_open_frame)]; // see begin_frame
};

static struct og_log *_Atomic logs[MAX_LOGS];
static size_t next_to_read;

struct og_log *og_log_new(void) {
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

void og_log_retire(struct og_log *log) { log->closed = true; }

// Frames are built in the ring, since copying fields that have only just been written
// stalls the processor. One that overhangs the ring's end is wrapped round afterwards.
// Returns NULL if there is no room.
static inline void *begin_frame(struct og_log *log, struct og_log_entry entry, enum og_frame_type type, size_t size) {
	uint64_t head = atomic_load_explicit(&log->head, memory_order_relaxed);
	log->unread = head - atomic_load_explicit(&log->tail, memory_order_acquire);
	if (log->unread + og_padded(size) + keep_free[entry.priority] > OG_LOG_SIZE) return NULL;
	if (!log->unread) atomic_store_explicit(&log->origin, head, memory_order_relaxed);

	size_t start = (head - atomic_load_explicit(&log->origin, memory_order_relaxed)) % OG_LOG_SIZE;
	memset(log->ring + (start + og_padded(size) - 8) % OG_LOG_SIZE, 0, 8);
	struct og_header *header = (struct og_header *)(log->ring + start);
	*header = og_header(type, entry.kind, size);

	struct og_stamp *stamp = (struct og_stamp *)(header + 1);
	stamp->id = entry.id;
	stamp->session = entry.session;
	stamp->thread = log->thread;
	// The steady time shows on which side of a clock step the other was read. For
	// that it may lag by a tick, which makes it far cheaper to read.
	stamp->steady = og_clock(CLOCK_MONOTONIC_COARSE);
	atomic_store_explicit(&log->writing_since, stamp->steady, memory_order_relaxed);
	stamp->cupti = og_time();
	return header;
}

// Returns where the ring goes on after a frame's fixed part.
static inline size_t wrap(struct og_log *log, const void *end) {
	size_t at = (size_t)((const uint8_t *)end - log->ring);
	if (at > OG_LOG_SIZE) memcpy(log->ring, log->ring + OG_LOG_SIZE, at - OG_LOG_SIZE);
	return at % OG_LOG_SIZE;
}

static inline size_t put_text(struct og_log *log, size_t at, struct og_text text) {
	if (!text.length) return at;
	size_t before_wrap = OG_LOG_SIZE - at;
	if (text.length <= before_wrap) {
		memcpy(log->ring + at, text.data, text.length);
	} else {
		memcpy(log->ring + at, text.data, before_wrap);
		memcpy(log->ring, text.data + before_wrap, text.length - before_wrap);
	}
	return (at + text.length) % OG_LOG_SIZE;
}

static inline void publish(struct og_log *log, size_t size) {
	size = og_padded(size);
	atomic_store_explicit(&log->head, atomic_load_explicit(&log->head, memory_order_relaxed) + size, memory_order_release);
	atomic_store_explicit(&log->writing_since, 0, memory_order_release);
	if (log->unread < BACKLOG && log->unread + size >= BACKLOG) og_signal_backlog();
}

bool og_log_open(struct og_log *log, struct og_log_entry entry, const struct og_event *e) {
	if (e->scope.length > OG_MAX_SCOPE) return false;
	struct og_text name = {e->name.data, e->name.length}, domain = {0}, category = {0};
	if (name.length > OG_MAX_RANGE_NAME) {
		name.length = OG_MAX_RANGE_NAME;
		og_count(OG_LOSS_RANGE_NAME_CUT, 1);
	}
	if (e->domain != OG_DEFAULT_DOMAIN && e->domain != OG_SCOPE_DOMAIN) domain = og_domain_name(e->domain);
	if (e->category) category = og_category_name(e->domain, e->category);
	struct og_text communicator = {(const char *)&e->communicator, e->payload_type == OG_PAYLOAD_COLLECTIVE ? sizeof e->communicator : 0};

	size_t size = sizeof(struct og_open_frame) + name.length + domain.length + category.length + e->scope.length + communicator.length;
	struct og_open_frame *frame = begin_frame(log, entry, OG_FRAME_OPEN, size);
	if (!frame) return false;
	frame->payload = e->payload;
	frame->payload_type = e->payload_type;
	frame->category = e->category;
	frame->is_scope = e->is_scope;
	frame->name_length = (uint32_t)name.length;
	frame->domain_length = (uint8_t)domain.length;
	frame->category_length = (uint8_t)category.length;
	frame->scope_length = (uint32_t)e->scope.length;
	size_t at = wrap(log, frame + 1);
	at = put_text(log, at, name);
	at = put_text(log, at, domain);
	at = put_text(log, at, category);
	at = put_text(log, at, e->scope);
	put_text(log, at, communicator);
	publish(log, size);
	return true;
}

bool og_log_close(struct og_log *log, struct og_log_entry entry) {
	struct og_close_frame *frame = begin_frame(log, entry, OG_FRAME_CLOSE, sizeof *frame);
	if (!frame) return false;
	wrap(log, frame + 1);
	publish(log, sizeof *frame);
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
