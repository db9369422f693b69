// Puts the core where the simulator alone would not: short of address space, at the
// end of a ring, or with a CUPTI that keeps its buffers. The first argument names the case.
#include "base.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "buffers.h"
#include "cudasim.h"
#include "load.h"
#include "log.h"
#include "queue.h"

enum { MIB = 1 << 20 };

static struct og_error error;

#define MUST(condition) \
	do { \
		if (!(condition)) fprintf(stderr, "line %d: %s is false; last error: %s\n", __LINE__, #condition, error.text), exit(1); \
	} while (0)

static bool start(void) { return og_start((struct og_options){0}, &error); }

static size_t address_space(void) {
	size_t pages;
	FILE *file = fopen("/proc/self/statm", "r");
	MUST(file && fscanf(file, "%zu", &pages) == 1 && !fclose(file));
	return pages * (size_t)getpagesize();
}

static void limit_to(rlim_t bytes) {
	struct rlimit limit;
	MUST(!getrlimit(RLIMIT_AS, &limit));
	limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
	MUST(!setrlimit(RLIMIT_AS, &limit));
}

// Makes a round, and returns the value of its last frame of a type and argument, or 0.
static uint64_t collect(enum og_frame_type type, unsigned argument) {
	uint64_t value = 0;
	MUST(og_collect(true, &error));
	const uint8_t *chunk;
	for (size_t size; (size = og_next(&chunk));) {
		for (const uint8_t *at = chunk; at < chunk + size; at += ((const struct og_header *)at)->size) {
			const struct og_number_frame *frame = (const void *)at;
			if (frame->header.type == type && frame->header.argument == argument) value = frame->value;
		}
	}
	return value;
}

static void no_room_to_start(void) {
	size_t before = address_space();
	limit_to(before + 300 * MIB);
	MUST(!start() && strstr(error.text, "321 MiB") && strstr(error.text, "ulimit -v"));
	MUST(address_space() < before + MIB); // the application gets it all back
	limit_to(before + 322 * MIB);
	MUST(start());
}

static void no_room_for_a_log(void) {
	MUST(start());
	limit_to(address_space() + OG_LOG_SIZE / 2);
	og_scope_pop(og_scope_push("lost", 4, NULL, 0));
	limit_to(RLIM_INFINITY);
	og_scope_pop(og_scope_push("kept", 4, NULL, 0));
	MUST(collect(OG_FRAME_LOSS, OG_LOSS_RANGE_OVERFLOW) == 1);
}

// CUPTI does not say in which order it writes a record, and takes an incomplete one for an invalid kind.
static void record_without_a_kind(void) {
	uint8_t *buffer;
	size_t size, max_records;
	MUST(start());
	og_buffer_requested(&buffer, &size, &max_records);
	int64_t launched = og_steady();
	buffer[OG_OFFSET_KERNEL_NAME] = 1;
	usleep(30000); // past the watermark's margin
	MUST((int64_t)collect(OG_FRAME_WATERMARK, 0) < launched);
}

static void buffers_never_returned(void) {
	uint8_t *buffer, *last = NULL;
	size_t size, last_size = 0, max_records, total = 0;
	MUST(start());
	while (total < 500 * MIB && (og_buffer_requested(&buffer, &size, &max_records), buffer)) total += max_records ? OG_BUFFER_SIZE : size, last = buffer, last_size = size;
	bool may_decline = og_loaded.cupti >= 27;
	MUST(may_decline ? !buffer && !size && total > 256 * MIB : total >= 500 * MIB);
	og_buffer_completed(NULL, 0, last, last_size, 0);
	og_buffer_requested(&buffer, &size, &max_records);
	MUST(buffer);
}

// A ring that is ever empty starts afresh, so here a pop is always left unread.
static void frames_across_the_end_of_a_ring(void) {
	static const char text[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", zeros[8];
	static _Alignas(8) uint8_t frames[256];
	struct og_log *log = og_log_new();
	MUST(log && og_log_close(log, (struct og_log_entry){.id = 0}));
	for (uint64_t id = 1; id < 150000; id++) {
		size_t length = (size_t)rand() % sizeof text;
		int64_t settled = 0;
		MUST(og_log_open(log, (struct og_log_entry){.id = id}, &(struct og_event){.name = {text, length}, .payload = ~id}));
		MUST(og_logs_snapshot(&settled) && og_log_close(log, (struct og_log_entry){.id = id}));

		const struct og_close_frame *pop = (const void *)frames;
		const struct og_open_frame *push = (const void *)(pop + 1);
		const char *name = (const char *)(push + 1);
		MUST(og_logs_read(frames, sizeof frames) == sizeof *pop + sizeof *push + og_padded(length));
		MUST(pop->header.size == sizeof *pop && pop->stamp.id == id - 1 && pop->stamp.thread == (uint32_t)getpid());
		MUST(push->stamp.id == id && push->payload == ~id && push->name_length == length && !push->scope_length);
		MUST(!memcmp(name, text, length) && !memcmp(name + length, zeros, og_padded(length) - length));
	}
}

// The watermark may not pass an event whose time has been read, but which is not in the log yet.
static int64_t settled_while_writing;

static int look_at_the_logs(uint64_t *timestamp) {
	settled_while_writing = INT64_MAX;
	og_logs_snapshot(&settled_while_writing);
	*timestamp = 1;
	return 0;
}

static void half_written_event(void) {
	struct og_log *log = og_log_new();
	og_api.cuptiGetTimestamp = look_at_the_logs;
	MUST(log && og_log_open(log, (struct og_log_entry){.id = 1}, &(struct og_event){.name = {"range", 5}}));
	MUST(settled_while_writing <= og_steady());
	int64_t settled = INT64_MAX;
	MUST(og_logs_snapshot(&settled) && settled == INT64_MAX);
}

static void merged_blocks_keep_the_oldest_age(void) {
	MUST(start());
	static const int64_t ages[] = {20, 10, 30};
	for (size_t i = 0; i < OG_LENGTH(ages); i++) {
		struct og_block *block = og_block_get();
		block->used = 8;
		block->since = ages[i];
		og_queue_put(block);
	}
	const struct og_block *merged = og_queue_take();
	MUST(merged && !merged->next && merged->used == 24 && merged->since == 10);
}

// A thread's buffers grow while it asks for them quickly, and are small again after a rest.
static void buffers_follow_the_rate(void) {
	uint8_t *buffer;
	size_t size, first, max_records = 0;
	MUST(start());
	og_buffer_requested(&buffer, &size, &first);
	for (int i = 0; i < 100000 && size < OG_BUFFER_SIZE; i++) {
		og_buffer_completed(NULL, 0, buffer, size, 0);
		og_buffer_requested(&buffer, &size, &max_records);
	}
	MUST(first > 0 && first < 10 && size == OG_BUFFER_SIZE);
	size_t largest = max_records;
	usleep(300000);
	og_buffer_requested(&buffer, &size, &max_records);
	MUST(max_records < largest);
}

int main(int argc, char **argv) {
	struct og_info info;
	MUST(argc == 2 && og_load(NULL, true, &info, &error));
#define CASE(name) \
	if (!strcmp(argv[1], #name)) return name(), 0;
	CASE(no_room_to_start)
	CASE(no_room_for_a_log)
	CASE(record_without_a_kind)
	CASE(buffers_never_returned)
	CASE(frames_across_the_end_of_a_ring)
	CASE(half_written_event)
	CASE(merged_blocks_keep_the_oldest_age)
	CASE(buffers_follow_the_rate)
	return 2;
}
