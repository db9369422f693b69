//go:build cgo && linux && (amd64 || arm64)

#include "log.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "backlog.h"
#include "clock.h"
#include "contexts.h"
#include "names.h"

enum {
	MAX_LOGS = 4096,
	BACKLOG = OG_LOG_SIZE / 8,
	POP_ROOM = OG_MAX_DEPTH * sizeof(struct og_close_frame),

	// Once a ring is this full, the texts of all but small scopes go to the heap. So it
	// holds thousands of scopes however large, and a reader that keeps up costs no malloc.
	SCOPE_TEXT_ROOM = OG_LOG_SIZE / 4,
	SMALL_SCOPE = 256,
	MAX_ON_HEAP = 64 << 20, // for all threads
	HEAP_BACKLOG = 2 << 20,
	ON_HEAP = 0x8000, // in the argument of a frame in a ring
};

// What follows the fixed part of a frame that is ON_HEAP. The block has room for
// that part, and then the texts.
struct heap_frame {
	uint8_t *block;
	size_t size;
};

static _Atomic size_t on_heap;

// What an event must leave free. Every push that is logged can thus be popped.
static const size_t keep_free[] = {
	[OG_ORDINARY] = OG_LOG_SIZE / 2,
	[OG_OPENS_SCOPE] = POP_ROOM + (16 << 10),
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
__attribute__((always_inline)) static inline void *begin_frame(struct og_log *log, struct og_log_entry entry, enum og_frame_type type, size_t size) {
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

static struct heap_frame new_heap_frame(const struct og_text *texts, size_t count, size_t size) {
	struct heap_frame heap = {NULL, og_padded(size)};
	size_t before = atomic_fetch_add(&on_heap, heap.size);
	int saved = errno;
	if (before + heap.size <= MAX_ON_HEAP) heap.block = malloc(heap.size);
	errno = saved;
	if (!heap.block) {
		on_heap -= heap.size;
		return heap;
	}
	memset(heap.block + heap.size - 8, 0, 8);
	uint8_t *to = heap.block + sizeof(struct og_open_frame);
	for (size_t i = 0; i < count; to += texts[i++].length)
		if (texts[i].length) memcpy(to, texts[i].data, texts[i].length);
	if (before < HEAP_BACKLOG && before + heap.size >= HEAP_BACKLOG) og_signal_backlog();
	return heap;
}

static void free_heap_frame(struct heap_frame heap) {
	free(heap.block);
	on_heap -= heap.size;
}

bool og_log_open(struct og_log *log, struct og_log_entry entry, const struct og_event *e) {
	if (e->scope.length > OG_MAX_SCOPE) return false;
	struct og_text name = {e->name.data, e->name.length}, stand_in = {0}, domain = {0}, category = {0}, communicator = {0};
	struct og_cut_name cut;
	bool is_scope = entry.priority == OG_OPENS_SCOPE, names_members = is_scope && !e->is_scope;
	if (names_members && name.length > OG_MAX_SCOPE) {
		og_cut_name(&cut, e->name, OG_MAX_SCOPE);
		name = cut.kept;
		stand_in = cut.stand_in;
		og_count(OG_LOSS_MEMBERS_LEFT_OUT, cut.left_out);
		og_count(OG_LOSS_RANGE_NAME_CUT, !cut.left_out || e->name.length >= OG_NAME_LIMIT);
	} else if (!names_members && name.length > OG_MAX_RANGE_NAME) {
		name.length = OG_MAX_RANGE_NAME;
		og_count(OG_LOSS_RANGE_NAME_CUT, 1);
	}
	if (e->domain != OG_DEFAULT_DOMAIN && e->domain != OG_SCOPE_DOMAIN) domain = og_domain_name(e->domain);
	if (e->category) category = og_category_name(e->domain, e->category);
	if (e->payload_type == OG_PAYLOAD_COLLECTIVE) communicator = (struct og_text){(const char *)&e->communicator, sizeof e->communicator};

	// The texts are not kept in an array, since a loop over one slows every push.
	size_t size = sizeof(struct og_open_frame) + name.length + stand_in.length + domain.length + category.length + e->scope.length + communicator.length;
	struct heap_frame heap = {0};
	if (is_scope && size > SMALL_SCOPE && log->head - log->tail + size > SCOPE_TEXT_ROOM) {
		struct og_text texts[] = {name, stand_in, domain, category, e->scope, communicator};
		if (!(heap = new_heap_frame(texts, OG_LENGTH(texts), size)).block) return false;
		size = sizeof(struct og_open_frame) + sizeof heap;
		entry.kind |= ON_HEAP;
	}
	struct og_open_frame *frame = begin_frame(log, entry, OG_FRAME_OPEN, size);
	if (!frame) {
		if (heap.block) free_heap_frame(heap);
		return false;
	}
	frame->payload = e->payload;
	frame->payload_type = e->payload_type;
	frame->category = e->category;
	frame->is_scope = e->is_scope;
	frame->name_length = (uint32_t)(name.length + stand_in.length);
	frame->domain_length = (uint8_t)domain.length;
	frame->category_length = (uint8_t)category.length;
	frame->scope_length = (uint32_t)e->scope.length;
	size_t at = wrap(log, frame + 1);
	if (heap.block) {
		put_text(log, at, (struct og_text){(const char *)&heap, sizeof heap});
	} else {
		at = put_text(log, at, name);
		at = put_text(log, at, stand_in);
		at = put_text(log, at, domain);
		at = put_text(log, at, category);
		at = put_text(log, at, e->scope);
		put_text(log, at, communicator);
	}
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

static void copy_out(const struct og_log *log, uint64_t position, void *to, size_t size) {
	size_t at = (position - log->origin) % OG_LOG_SIZE;
	size_t before_wrap = size < OG_LOG_SIZE - at ? size : OG_LOG_SIZE - at;
	memcpy(to, log->ring + at, before_wrap);
	if (before_wrap < size) memcpy((uint8_t *)to + before_wrap, log->ring, size - before_wrap);
}

static struct og_header header_at(const struct og_log *log, uint64_t position) {
	struct og_header header;
	copy_out(log, position, &header, sizeof header);
	return header;
}

// Moves the fixed part of a frame that is ON_HEAP in front of its texts.
static struct heap_frame heap_frame_at(const struct og_log *log, uint64_t position) {
	struct heap_frame heap;
	copy_out(log, position + sizeof(struct og_open_frame), &heap, sizeof heap);
	copy_out(log, position, heap.block, sizeof(struct og_open_frame));
	struct og_header *header = (struct og_header *)heap.block;
	*header = og_header(OG_FRAME_OPEN, header->argument & ~(unsigned)ON_HEAP, heap.size);
	return heap;
}

static size_t read_log(struct og_log *log, uint8_t *to, size_t room) {
	size_t used = 0;
	uint64_t position = log->tail;
	while (position < log->snapshot) {
		struct og_header header = header_at(log, position);
		struct heap_frame heap = header.argument & ON_HEAP ? heap_frame_at(log, position) : (struct heap_frame){NULL, header.size};
		if (heap.size > room - used) break;
		if (heap.block) {
			memcpy(to + used, heap.block, heap.size);
			free_heap_frame(heap);
		} else {
			copy_out(log, position, to + used, header.size);
		}
		used += heap.size;
		position += header.size;
	}
	log->tail = position;
	return used;
}

size_t og_logs_read(uint8_t *to, size_t room) {
	size_t used = 0;
	for (; next_to_read < MAX_LOGS; next_to_read++) {
		struct og_log *log = logs[next_to_read];
		if (!log || log->snapshot == log->tail) continue;
		used += read_log(log, to + used, room - used);
		if (log->snapshot != log->tail) break;
	}
	return used;
}

size_t og_logs_lend(const uint8_t **frame) {
	static struct heap_frame lent;
	if (lent.block) free_heap_frame(lent);
	lent = (struct heap_frame){0};
	if (next_to_read == MAX_LOGS) return 0;
	struct og_log *log = logs[next_to_read];
	lent = heap_frame_at(log, log->tail); // No frame in a ring is as large as a chunk.
	log->tail += header_at(log, log->tail).size;
	*frame = lent.block;
	return lent.size;
}

void og_logs_discard(void) {
	for (size_t i = 0; i < MAX_LOGS; i++) {
		struct og_log *log = logs[i];
		if (!log) continue;
		log->snapshot = log->head;
		for (uint64_t position = log->tail; position < log->snapshot; position += header_at(log, position).size)
			if (header_at(log, position).argument & ON_HEAP) free_heap_frame(heap_frame_at(log, position));
		log->tail = log->snapshot;
	}
}
