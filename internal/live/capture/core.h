// What the files of the core share.
#ifndef OTELGPU_CORE_H
#define OTELGPU_CORE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "abi.h"
#include "capture.h"

#pragma GCC visibility push(hidden)

#define OG_LENGTH(array) (sizeof(array) / sizeof *(array))
#define OG_MILLISECOND INT64_C(1000000)
#define OG_SECOND (1000 * OG_MILLISECOND)

struct og_text {
	const char *data;
	size_t length;
};

static inline int64_t og_clock(clockid_t clock) {
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * OG_SECOND + now.tv_nsec;
}

static inline int64_t og_steady(void) { return og_clock(CLOCK_MONOTONIC); }

// Returns zeroed memory that takes up no room until it is written, or NULL.
static inline void *og_reserve(size_t size) {
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED) return NULL;
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

// search.c

// The origins of a library that the user named.
#define OG_LIBRARY_VARIABLE "OTELGPU_CUPTI_PATH"
#define OG_ORIGIN_OPTION "option"

// load.c

#define OG_POINTER(name, parameters) int(*name) parameters;
extern struct og_api {
	OG_DRIVER_FUNCTIONS(OG_POINTER) OG_CUPTI_FUNCTIONS(OG_POINTER) OG_CUPTI_OPTIONAL_FUNCTIONS(OG_POINTER)
} og_api;
extern struct og_info og_loaded;

// Both return false.
__attribute__((format(printf, 2, 3))) bool og_fail(struct og_error *error, const char *format, ...);
bool og_fail_cupti(struct og_error *error, const char *action, int status);

static inline int64_t og_cupti_time(void) {
	uint64_t now = 0;
	og_api.cuptiGetTimestamp(&now);
	return (int64_t)now;
}

// A program may close all descriptors, and its next files then get the numbers of
// ours. So ours carry a mark: the signal for O_ASYNC, which they never use.
enum og_fd_mark { OG_BACKLOG_MARK = 61, OG_LINK_MARK };

static inline void og_mark_fd(int fd, enum og_fd_mark mark) { fcntl(fd, F_SETSIG, (int)mark); }

static inline bool og_fd_is_marked(int fd, enum og_fd_mark mark) {
	int found = fcntl(fd, F_GETSIG);
	return found < 0 ? errno != EBADF : found == (int)mark; // a sandbox may have no marks
}

// Allows for a call whose record is written a little after the call began.
#define OG_WATERMARK_MARGIN (20 * OG_MILLISECOND)

// session.c

enum og_mode { OG_OFF, OG_RUNNING, OG_PAUSED };

struct og_state {
	uint32_t mode : 2;
	uint32_t session : 30; // counts from 1
};

// Reserves all the memory of capture for good, or none of it.
bool og_memory_init(void);

extern _Atomic struct og_state og_state;
extern atomic_bool og_forked; // this is a child, in which CUPTI would hang

// starvation.c

void og_starvation_reset(void);
bool og_starved(void);
void og_starvation_before_flush(void);
void og_starvation_after_flush(bool saw_ranges);

// buffers.c: the buffers that CUPTI fills

enum { OG_POOL_SIZE = 256 << 20 };

void og_buffers_init(void *memory); // of OG_POOL_SIZE
void og_buffer_requested(uint8_t **buffer, size_t *size, size_t *max_records);
void og_buffer_completed(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid);
// Drops the records of buffers that were handed out at or after a steady time.
void og_buffers_discard_from(int64_t time);
// Stops waiting for the records that are in CUPTI's hands.
void og_buffers_abandon(void);
// The time before which CUPTI holds no record, after a flush that began at flushed.
int64_t og_buffers_oldest(int64_t flushed);
// Changes whenever a buffer changes hands.
uint64_t og_buffers_traffic(void);
// Changes whenever CUPTI writes to a buffer that it holds.
uint64_t og_buffers_fill(void);

// records.c

void og_records_copy(uint8_t *buffer, size_t valid, int64_t handed_out);
size_t og_put_name(uint8_t *to, unsigned slot, struct og_text name);
size_t og_put_record(uint8_t *to, unsigned slot, const uint8_t *record, size_t length);

// queue.c: frames that wait for the next round, and devices

// A block takes a full buffer with its frames and names, so the names go once.
enum { OG_BLOCK_SIZE = 384 << 10, OG_QUEUE_SIZE = 64 << 20 };

struct og_block {
	struct og_block *next;
	size_t used;
	int64_t since; // when the oldest buffer in it was handed out, or 0 if that is not known
	uint8_t data[OG_BLOCK_SIZE - 24];
};

void og_queue_init(void *memory); // of OG_QUEUE_SIZE
void og_queue_clear(void);
struct og_block *og_block_get(void); // NULL if all are in use
void og_block_free(struct og_block *block);
void og_queue_put(struct og_block *block);
struct og_block *og_queue_take(void);
void og_signal_backlog(void);

void og_device_save(const uint8_t *record, size_t length);
// Writes the frames of the devices from *next on, in at most 64 KiB.
size_t og_devices_put(uint8_t *to, unsigned *next);
// Whether a device has been described twice, as only a repeated dump does.
bool og_devices_repeat(void);

// round.c

void og_round_init(void *memory); // of OG_LOG_SIZE
void og_round_reset(void);
// Takes what has been captured so far, and returns whether that includes ranges.
// All records from before settled are in the queue; 0 promises nothing.
bool og_round_begin(int64_t settled, bool graphs_untrusted);

// log.c: each thread's range events

enum { OG_LOG_SIZE = 512 << 10, OG_MAX_DEPTH = 512 };

// How much of a log that is filling up an event may still use.
enum og_priority { OG_ORDINARY, OG_IMPORTANT, OG_CLOSES_PUSH };

// It fits in two registers.
struct og_log_entry {
	uint64_t id;
	uint32_t session;
	uint16_t kind;     // an og_range_kind
	uint16_t priority; // an og_priority
};

struct og_event;
struct og_log;
struct og_log *og_log_new(void); // NULL if there are too many
void og_log_retire(struct og_log *log);
// These log that a range opens or closes now. They return false if there is no room.
bool og_log_open(struct og_log *log, struct og_log_entry entry, const struct og_event *event);
bool og_log_close(struct og_log *log, struct og_log_entry entry);
// Fixes what og_logs_read will give, lowers *settled to the start of any event
// that is half written, and returns whether there is anything to read.
bool og_logs_snapshot(int64_t *settled);
// Copies out as much as fits, and returns its size. OG_LOG_SIZE is always enough to get on.
size_t og_logs_read(uint8_t *to, size_t room);
void og_logs_discard(void);

// ranges.c

struct og_event {
	struct og_text name;
	struct og_text scope;
	bool is_scope;
	uint16_t domain;
	uint8_t payload_type;
	uint32_t category;
	uint64_t payload;
};

static inline bool og_names_context(struct og_text name) {
	static const char word[] = "traceparent=";
	return name.length >= sizeof word - 1 && memmem(name.data, name.length, word, sizeof word - 1);
}

// Push and pop return the range's depth in its domain, or -1.
int og_range_push(const struct og_event *event);
int og_range_pop(uint16_t domain);
uint64_t og_range_start(const struct og_event *event);
void og_range_end(uint64_t id);
void og_range_mark(const struct og_event *event);
// Logs this thread's early ranges. Other threads log theirs at their next push.
void og_ranges_catch_up(void);

// early.c: pushes from before capture starts

struct og_early;
void og_early_keep(bool keep);
// Returns NULL unless they are being kept. The caller frees the copy.
struct og_early *og_early_copy(const struct og_event *event);
// Returns NULL for no copy, and for one that a parent process made.
const struct og_event *og_early_event(const struct og_early *copy);

// names.c: what NVTX clients register. Handles count from 1.

enum { OG_DEFAULT_DOMAIN = 0, OG_SCOPE_DOMAIN = 0xffff };
// Handles of strings for which there was no room.
enum { OG_LOST_STRING = 0x7ffffffe, OG_LOST_CONTEXT = 0x7fffffff };

uintptr_t og_string_register(struct og_text text);
struct og_text og_string(uintptr_t handle);
uint16_t og_domain_register(struct og_text name);
uint16_t og_domain(const void *handle);
struct og_text og_domain_name(uint16_t domain);
void og_category_register(uint16_t domain, uint32_t category, struct og_text name);
struct og_text og_category_name(uint16_t domain, uint32_t category);

#pragma GCC visibility pop

#endif
