// Each thread logs its range events to a ring of its own, which the thread that
// makes the rounds reads. Neither ever waits for the other.
#ifndef OTELGPU_LOG_H
#define OTELGPU_LOG_H

#include "event.h"

#pragma GCC visibility push(hidden)

enum { OG_LOG_SIZE = 1 << 20, OG_CHUNK_SIZE = 512 << 10, OG_MAX_DEPTH = 1024 };

// How much of a log that is filling up an event may still use. Scopes outlast
// other ranges, because work whose scope is lost has no owner.
enum og_priority { OG_ORDINARY, OG_OPENS_SCOPE, OG_IMPORTANT, OG_CLOSES_PUSH };

// It fits in two registers.
struct og_log_entry {
	uint64_t id;
	uint32_t session;
	uint16_t kind;     // an og_range_kind
	uint16_t priority; // an og_priority
};

struct og_log;
struct og_log *og_log_new(void); // NULL if there are too many
void og_log_retire(struct og_log *log);

// These log that a range opens or closes now. They return false if there is no room.
bool og_log_open(struct og_log *log, struct og_log_entry entry, const struct og_event *event);
bool og_log_close(struct og_log *log, struct og_log_entry entry);

// Fixes what og_logs_read will give, lowers *settled to the start of any event
// that is half written, and returns whether there is anything to read.
bool og_logs_snapshot(int64_t *settled);

// Copies out as many frames as fit, and returns their size.
size_t og_logs_read(uint8_t *to, size_t room);

// Once og_logs_read gives nothing with a room of OG_CHUNK_SIZE, this gives the frame that is
// too large for that, or returns 0 if all has been read. The frame lasts until the next call.
size_t og_logs_lend(const uint8_t **frame);

void og_logs_discard(void);

#pragma GCC visibility pop

#endif
