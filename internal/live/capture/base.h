// What every file of the core uses. Each other part has a header of its own, and
// includes only the parts below it: the includes never form a circle.
#ifndef OTELGPU_BASE_H
#define OTELGPU_BASE_H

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

#define OG_LENGTH(array) (sizeof(array) / sizeof *(array))
#define OG_MILLISECOND INT64_C(1000000)
#define OG_SECOND (1000 * OG_MILLISECOND)

struct og_text {
	const char *data;
	size_t length;
};

#define OG_TEXT(literal) ((struct og_text){literal, sizeof literal - 1})

// Views a C string, which may be NULL, as far as a limit.
static inline struct og_text og_text_of(const char *text, size_t limit) {
	return (struct og_text){text ? text : "", text ? strnlen(text, limit) : 0};
}

static inline uint32_t og_u32_at(const uint8_t *data, size_t at) {
	uint32_t value;
	memcpy(&value, data + at, sizeof value);
	return value;
}

static inline uint64_t og_u64_at(const uint8_t *data, size_t at) {
	uint64_t value;
	memcpy(&value, data + at, sizeof value);
	return value;
}

static inline int64_t og_clock(clockid_t clock) {
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * OG_SECOND + now.tv_nsec;
}

static inline int64_t og_steady(void) { return og_clock(CLOCK_MONOTONIC); }

static inline void og_sleep_a_millisecond(void) { nanosleep(&(struct timespec){.tv_nsec = OG_MILLISECOND}, NULL); }

// Returns zeroed memory that takes up no room until it is written, or NULL.
static inline void *og_reserve(size_t size) {
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED) return NULL;
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

// A program may close all descriptors, and its next files then get the numbers of
// ours. So ours carry a mark: the signal for O_ASYNC, which they never use.
enum og_fd_mark { OG_BACKLOG_MARK = 61, OG_LINK_MARK, OG_STATUS_MARK };

static inline void og_mark_fd(int fd, enum og_fd_mark mark) { fcntl(fd, F_SETSIG, (int)mark); }

static inline bool og_fd_is_marked(int fd, enum og_fd_mark mark) {
	int found = fcntl(fd, F_GETSIG);
	return found < 0 ? errno != EBADF : found == (int)mark; // a sandbox may have no marks
}

#endif
