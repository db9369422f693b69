//go:build cgo && linux && (amd64 || arm64)

// Silence alone may be an idle GPU, so it is put to a test, the probe: CUPTI is
// asked to describe the devices again, which must touch our buffers.
#include "takeover.h"

#include "buffers.h"
#include "devices.h"
#include "load.h"
#include "records.h"

// Probes get rarer as a silence goes on, since newer versions leak each device's name on one.
#define SUSPECT_SILENCE OG_SECOND
#define FIRST_SILENCE (2 * OG_SECOND)
#define LONGEST_SILENCE (60 * OG_SECOND)

#define ANSWER_TIME (50 * OG_MILLISECOND)
#define FIRST_TRIAL_GAP (50 * OG_MILLISECOND) // It doubles after each trial.

enum { MISSES_TO_BE_SURE = 2, TRIALS = 12 };

static struct watch {
	int64_t quiet_since, allowed_silence;
	uint64_t traffic;
	int misses;
	bool suspected;
} watch;
static unsigned probes;
static int trials;
static int64_t next_trial;
static bool taken_over;

static void wait_for_silence(int64_t length) {
	watch = (struct watch){
		.quiet_since = og_steady(),
		.allowed_silence = length < LONGEST_SILENCE ? length : LONGEST_SILENCE,
		.traffic = og_buffers_traffic(),
	};
}

void og_takeover_reset(void) {
	wait_for_silence(FIRST_SILENCE);
	trials = 0;
	next_trial = 0;
	taken_over = false;
}

bool og_taken_over(void) { return taken_over; }

unsigned og_takeover_probes(void) { return probes; }

void og_takeover_suspect(void) { watch.suspected = true; }

void og_takeover_declare(void) {
	og_count(OG_LOSS_STARVED, !taken_over);
	taken_over = true;
	og_buffers_abandon();
}

// Returns false only if CUPTI took the request, and none of our buffers got the answer.
static bool probe(void) {
	uint64_t traffic = og_buffers_traffic(), fill = og_buffers_fill();
	probes++;
	if (og_api.cuptiActivityEnableAndDump(OG_CUPTI_ACTIVITY_KIND_DEVICE)) return true;
	for (int64_t deadline = og_steady() + ANSWER_TIME; og_steady() < deadline; og_sleep_a_millisecond()) {
		// Beside a long kernel, the answer lands in a buffer that CUPTI keeps.
		if (og_api.cuptiActivityFlushAll(0) || traffic != og_buffers_traffic() || fill != og_buffers_fill()) return true;
	}
	return false;
}

// No answer means something only after this CUPTI has been seen to give one, so the first probes
// are trials. They wait for a sign that the driver has started, which can take seconds.
static bool can_probe(void) {
	if (!og_api.cuptiActivityEnableAndDump) return false;
	bool has_driver = og_devices_are_known() || og_records_latest_launch();
	if (!og_devices_repeat() && has_driver && trials < TRIALS && og_steady() >= next_trial) {
		next_trial = og_steady() + (FIRST_TRIAL_GAP << trials++);
		probe();
	}
	return og_devices_repeat();
}

static void put_silence_to_the_test(void) {
	if (probe())
		wait_for_silence(2 * watch.allowed_silence);
	else if (++watch.misses == MISSES_TO_BE_SURE)
		og_takeover_declare();
}

void og_takeover_check(void) {
	if (!can_probe() || watch.traffic != og_buffers_traffic())
		wait_for_silence(FIRST_SILENCE);
	else if (og_steady() - watch.quiet_since >= (watch.suspected ? SUSPECT_SILENCE : watch.allowed_silence))
		put_silence_to_the_test();
}

void og_takeover_check_now(void) {
	if (!can_probe()) return;
	do put_silence_to_the_test();
	while (watch.misses && !taken_over);
}
