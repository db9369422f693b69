// Puts the core where the simulator alone would not: short of address space, at the
// end of a ring, or with a CUPTI that keeps its buffers. The first argument names the case.
#include "core.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cudasim.h"

enum { MIB = 1 << 20 };

static struct og_error error;

#define MUST(condition) \
	do { \
		if (!(condition)) fprintf(stderr, "line %d: %s is false; last error: %s\n", __LINE__, #condition, error.text), exit(1); \
	} while (0)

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
	MUST(!og_start(&error) && strstr(error.text, "321 MiB") && strstr(error.text, "ulimit -v"));
	MUST(address_space() < before + MIB); // the application gets it all back
	limit_to(before + 322 * MIB);
	MUST(og_start(&error));
}

static void no_room_for_a_log(void) {
	MUST(og_start(&error));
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
	MUST(og_start(&error));
	og_buffer_requested(&buffer, &size, &max_records);
	int64_t launched = og_steady();
	buffer[OG_OFFSET_KERNEL_NAME] = 1;
	usleep(30000); // past the watermark's margin
	MUST((int64_t)collect(OG_FRAME_WATERMARK, 0) < launched);
}

static void buffers_never_returned(void) {
	uint8_t *buffer, *last = NULL;
	size_t size, last_size = 0, max_records, total = 0;
	MUST(og_start(&error));
	while (total < 500 * MIB && (og_buffer_requested(&buffer, &size, &max_records), buffer)) total += size, last = buffer, last_size = size;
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
	return 2;
}
