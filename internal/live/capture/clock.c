//go:build cgo && linux && (amd64 || arm64)

#include "clock.h"

enum { READINGS = 3, RATE_TOLERANCE = 20 /* one part in this many */ };

#define MIN_JUMP OG_MILLISECOND
#define MAX_STEP (365 * 86400 * OG_SECOND)

_Atomic int64_t og_detached_offset;

static _Atomic int64_t good_offset; // CUPTI's time less the steady clock's, at the last sample
static int64_t good_skew;           // CUPTI's time less the wall clock's, then
static bool replaced;

static int64_t width(const struct og_clock_frame *sample) { return sample->steady_after - sample->steady_before; }
static int64_t offset_of(const struct og_clock_frame *sample) { return sample->cupti - sample->steady_before - width(sample) / 2; }
static int64_t skew_of(const struct og_clock_frame *sample) { return sample->cupti - sample->wall_before; }

// Takes the quickest of a few readings, since one may be interrupted.
static struct og_clock_frame read_clocks(void) {
	struct og_clock_frame best = {.steady_after = INT64_MAX}, next = {.header = og_header(OG_FRAME_CLOCK, 0, sizeof next)};
	for (int i = 0; i < READINGS; i++) {
		next.steady_before = og_steady();
		next.wall_before = og_clock(CLOCK_REALTIME);
		next.cupti = og_time();
		next.wall_after = og_clock(CLOCK_REALTIME);
		next.steady_after = og_steady();
		if (width(&next) < width(&best)) best = next;
	}
	return best;
}

// A step may fall within one measurement of the rate, so it takes two to say no.
static bool counts_nanoseconds(void) {
	for (int attempt = 0; attempt < 2; attempt++) {
		struct og_clock_frame first = read_clocks();
		og_sleep_a_millisecond();
		struct og_clock_frame second = read_clocks();
		int64_t tolerance = (second.steady_before - first.steady_before) / RATE_TOLERANCE + width(&first) + width(&second);
		if (llabs(offset_of(&second) - offset_of(&first)) <= tolerance) return true;
	}
	return false;
}

// When the system's time is stepped, CUPTI's clock moves with the wall clock, or on WSL stays
// with the steady clock. A clock that jumps against both needs a closer look.
static bool is_another_clock(const struct og_clock_frame *sample) {
	int64_t jump = llabs(offset_of(sample) - good_offset);
	if (jump < MIN_JUMP || llabs(skew_of(sample) - good_skew) < MIN_JUMP) return false;
	return (good_offset && jump > MAX_STEP) || !counts_nanoseconds();
}

struct og_clock_frame og_clock_sample(void) {
	struct og_clock_frame sample = read_clocks();
	if (og_detached_offset) return sample;
	if (is_another_clock(&sample)) {
		replaced = true;
		og_clock_detach();
		return read_clocks();
	}
	good_offset = offset_of(&sample);
	good_skew = skew_of(&sample);
	return sample;
}

bool og_clock_is_replaced(void) { return replaced; }

void og_clock_detach(void) {
	int64_t offset = good_offset;
	og_detached_offset = offset ? offset : 1;
}
