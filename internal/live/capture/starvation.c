//go:build cgo && linux && (amd64 || arm64)

// Notices when another client has registered buffers in place of ours, of which
// CUPTI tells nobody. Silence alone may be an idle GPU, so it is put to a test:
// CUPTI is asked to describe the devices again, which must touch our buffers.
#include "core.h"

// The test is rare because newer versions leak each device's name on it.
#define SILENCE_WITH_RANGES OG_SECOND
#define SILENCE (60 * OG_SECOND)

enum { MISSES_TO_STARVE = 2, TRIALS = 3 };

static struct watch {
	int64_t quiet_since;
	uint64_t traffic, fill;
	bool saw_ranges, testing, starved;
	int misses, trials;
} watch;

void og_starvation_reset(void) { watch = (struct watch){.quiet_since = og_steady(), .traffic = og_buffers_traffic()}; }

bool og_starved(void) { return watch.starved; }

void og_starvation_before_flush(void) {
	if (watch.starved || !og_api.cuptiActivityEnableAndDump) return;
	bool silent = watch.traffic == og_buffers_traffic() &&
	              og_steady() - watch.quiet_since >= (watch.saw_ranges ? SILENCE_WITH_RANGES : SILENCE);
	// No answer means something only after this CUPTI has been seen to give one.
	bool trusted = og_devices_repeat();
	if (!trusted && watch.trials < TRIALS)
		watch.trials++;
	else if (!silent)
		return;
	watch.fill = og_buffers_fill();
	watch.testing = !og_api.cuptiActivityEnableAndDump(OG_CUPTI_ACTIVITY_KIND_DEVICE) && trusted;
	if (!watch.testing) watch.quiet_since = og_steady();
}

void og_starvation_after_flush(bool saw_ranges) {
	// Beside a long kernel, the answer lands in a buffer that CUPTI keeps.
	if (watch.traffic != og_buffers_traffic() || (watch.testing && watch.fill != og_buffers_fill())) {
		watch = (struct watch){.quiet_since = og_steady(), .traffic = og_buffers_traffic(), .trials = watch.trials};
		return;
	}
	watch.saw_ranges |= saw_ranges;
	if (watch.testing && ++watch.misses == MISSES_TO_STARVE) {
		watch.starved = true;
		og_buffers_abandon();
		og_count(OG_LOSS_STARVED, 1);
	}
	watch.testing = false;
}
