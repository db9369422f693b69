//go:build cgo && linux && (amd64 || arm64)

// Starts, pauses and stops CUPTI's tracing, and flushes it for each round.
#include "base.h"

#include <pthread.h>
#include <stdio.h>

#include "buffers.h"
#include "calls.h"
#include "clock.h"
#include "load.h"
#include "losses.h"
#include "round.h"
#include "stall.h"
#include "state.h"
#include "takeover.h"

// How long buffers may take to come back after a forced flush has returned.
#define LATE_BUFFER_TIME OG_SECOND

static struct og_options options;
static void *subscriber;
static bool subscribed, configured;
static bool enabled, ever_disabled, graphs_untrusted;

// Launches come before the work that they cause, so that no work is recorded
// without its launch. Claims need both kinds of API call, and tracing kernels
// without copies and memsets makes graphs leak device memory.
static const struct {
	int kind;
	enum { REQUIRED, EXPECTED, IF_KNOWN } need;
} kinds[] = {
	{OG_CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION, REQUIRED},
	{OG_CUPTI_ACTIVITY_KIND_RUNTIME, REQUIRED},
	{OG_CUPTI_ACTIVITY_KIND_DRIVER, REQUIRED},
	{OG_CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API, IF_KNOWN},
	{OG_CUPTI_ACTIVITY_KIND_MEMORY2, EXPECTED},
	{OG_CUPTI_ACTIVITY_KIND_MEMCPY, REQUIRED},
	{OG_CUPTI_ACTIVITY_KIND_MEMCPY2, EXPECTED},
	{OG_CUPTI_ACTIVITY_KIND_MEMSET, REQUIRED},
	{OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, REQUIRED},
	{OG_CUPTI_ACTIVITY_KIND_GRAPH_TRACE, EXPECTED}, // It is last because it is left out unless asked for.
};

static size_t wanted_kinds(void) { return OG_LENGTH(kinds) - !options.whole_graphs; }

static enum og_mode mode(void) {
	struct og_state state = og_state;
	return state.mode;
}

static void set_mode(enum og_mode next) {
	struct og_state state = og_state;
	state.session += state.mode == OG_OFF && next != OG_OFF;
	state.mode = next;
	og_state = state;
}

static void in_forked_child(void) {
	og_cupti_state = OG_CUPTI_FORKED;
	og_buffers_count_requests_at(NULL); // The count is in memory that the parent shares.
	set_mode(OG_OFF);
}

// Whether CUPTI is alive, and still ours to flush and to configure.
static bool owns_cupti(void) { return og_may_call_cupti() && !og_taken_over(); }

// 13.0.0 can deadlock when kernels are disabled, so there tracing goes on for
// good, and unwanted records are discarded.
static bool can_disable(void) { return og_loaded.cupti != OG_CUPTI_13_0_0; }

// CUPTI calls this on any thread, and then shuts itself down.
static void on_notification(void *user, int domain, uint32_t cbid, const void *data) {
	(void)user;
	if (domain != OG_CUPTI_CB_DOMAIN_STATE || cbid != OG_CUPTI_CBID_STATE_FATAL_ERROR || !og_may_call_cupti()) return;
	og_clock_detach();
	og_cupti_state = OG_CUPTI_FAILED;
	const struct og_notification *fatal = data;
	char text[1024];
	snprintf(text, sizeof text, "%s (error %d)", fatal && fatal->message ? fatal->message : "no message", fatal ? fatal->result : 0);
	og_count_with_detail(OG_LOSS_FATAL_ERROR, og_text_of(text, sizeof text));
}

// The subscription is also the lock that CUPTI's clients respect.
static bool subscribe(struct og_error *error) {
	if (subscribed) return true;
	int status = og_api.cuptiSubscribe(&subscriber, on_notification, NULL);
	if (status) return og_fail_cupti(error, "be attached", status);
	subscribed = true;
	if (og_api.cuptiEnableDomain && og_loaded.cupti >= OG_CUPTI_12_2) og_api.cuptiEnableDomain(1, subscriber, OG_CUPTI_CB_DOMAIN_STATE);
	return true;
}

static void unsubscribe(void) {
	if (enabled || !og_may_call_cupti()) return;
	og_api.cuptiUnsubscribe(subscriber);
	subscribed = false;
}

// Makes the settings that must come first and never change.
static bool configure(struct og_error *error) {
	if (configured) return true;
	int status = og_api.cuptiSetThreadIdType(OG_CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
	if (status) return og_fail_cupti(error, "use the system's thread ids", status);
	// Flushing per-thread buffers became safe in an update of 12.6 that the version does not show.
	uint8_t per_thread = og_loaded.cupti >= OG_CUPTI_12_8;
	if (og_loaded.cupti >= OG_CUPTI_12_3)
		og_api.cuptiActivitySetAttribute(OG_CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &(size_t){sizeof per_thread}, &per_thread);
	og_calls_init();
	pthread_atfork(NULL, NULL, in_forked_child);
	configured = true;
	return true;
}

static bool register_buffers(struct og_error *error) {
	int status = og_api.cuptiActivityRegisterCallbacks(og_buffer_requested, og_buffer_completed);
	og_takeover_reset();
	og_stall_reset();
	return !status || og_fail_cupti(error, "take our buffers", status);
}

static void disable_kinds(size_t count) {
	if (!can_disable()) return;
	while (owns_cupti() && count-- > 0) og_api.cuptiActivityDisable(kinds[count].kind);
	ever_disabled |= enabled;
	enabled = false;
}

static bool enable_kinds(struct og_error *error) {
	graphs_untrusted = ever_disabled && og_loaded.cupti < OG_CUPTI_13_1_UPDATE_1;
	for (size_t i = 0; i < wanted_kinds(); i++) {
		int status = og_api.cuptiActivityEnable(kinds[i].kind);
		if (status && kinds[i].need == REQUIRED) {
			disable_kinds(i);
			return og_fail_cupti(error, "start tracing", status);
		}
		og_count(OG_LOSS_CUPTI_ERROR, status && kinds[i].need == EXPECTED);
	}
	enabled = true;
	og_calls_mute();
	return true;
}

static bool start_tracing(struct og_error *error) {
	if (enabled) og_api.cuptiActivityFlushAll(0); // What could not be turned off is discarded.
	og_buffers_discard_from(INT64_MAX);
	set_mode(OG_RUNNING);
	return enable_kinds(error);
}

// A driver that is starting has no devices to dump yet, and describes them when it has found them.
static void describe_devices(void) {
	bool can_dump = og_api.cuptiActivityEnableAndDump && !options.driver_is_starting;
	if (!can_dump || og_api.cuptiActivityEnableAndDump(OG_CUPTI_ACTIVITY_KIND_DEVICE)) og_api.cuptiActivityEnable(OG_CUPTI_ACTIVITY_KIND_DEVICE);
}

static bool flush(uint32_t flags, struct og_error *error) {
	if (!owns_cupti()) return true;
	int status = og_api.cuptiActivityFlushAll(flags);
	if (!og_may_call_cupti()) return true; // The fatal error has been counted.
	size_t dropped = 0;
	bool counted = !og_api.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped);
	og_count(OG_LOSS_CUPTI_DROPPED, counted ? dropped : 0);
	og_count(OG_LOSS_CUPTI_ERROR, status || !counted);
	return !status || og_fail_cupti(error, "flush its records", status);
}

// Has CUPTI give up every buffer, finished or not, and returns whether all came back.
static bool force_flush(bool *flushed, struct og_error *error) {
	int64_t began = og_steady();
	*flushed = flush(OG_CUPTI_ACTIVITY_FLAG_FLUSH_FORCED, error);
	for (int64_t deadline = og_steady() + LATE_BUFFER_TIME; owns_cupti() && og_buffers_oldest(began) < began; og_sleep_a_millisecond())
		if (og_steady() > deadline) return false;
	return true;
}

static bool is_started(struct og_error *error) {
	return mode() != OG_OFF || og_fail(error, "capture is not running in this process");
}

// Says why tracing can never run in this process again, if that is so.
static bool can_trace(struct og_error *error) {
	if (og_cupti_state == OG_CUPTI_FORKED)
		return og_fail(error, "this process was forked from a traced one, and CUPTI does not survive that; start it with exec");
	if (og_cupti_state == OG_CUPTI_FAILED) return og_fail(error, "CUPTI has shut itself down after a fatal error; restart the process");
	og_clock_sample();
	return !og_clock_is_replaced() ||
	       og_fail(error, "another profiler, such as torch.profiler, has given CUPTI its own clock for good; restart the process without it");
}

bool og_start(struct og_options wanted, struct og_error *error) {
	if (!og_loaded.cupti) return og_fail(error, "CUPTI has not been loaded");
	if (mode() != OG_OFF) return og_fail(error, "capture is already running in this process");
	if (!can_trace(error)) return false;
	if (!og_memory_init())
		return og_fail(error, "321 MiB of address space could not be reserved for buffers; raise the limit on virtual memory (ulimit -v), "
		                      "or add swap if vm.overcommit_memory is 2");
	if (!subscribe(error)) return false;
	options = wanted;
	og_buffers_abandon();
	og_round_reset();
	if (!configure(error) || !register_buffers(error) || !start_tracing(error)) {
		set_mode(OG_OFF);
		og_buffers_discard_from(0);
		unsubscribe();
		return false;
	}
	describe_devices();
	return true;
}

bool og_pause(struct og_error *error) {
	if (mode() != OG_RUNNING) return is_started(error);
	disable_kinds(wanted_kinds());
	bool flushed = !enabled || flush(0, error);
	if (enabled) og_buffers_discard_from(og_steady());
	set_mode(OG_PAUSED);
	return flushed;
}

bool og_resume(struct og_error *error) {
	if (mode() != OG_PAUSED) return is_started(error);
	if (!can_trace(error) || (og_taken_over() && !register_buffers(error))) return false;
	if (start_tracing(error)) return true;
	set_mode(OG_PAUSED);
	return false;
}

static void begin_round(int64_t settled, bool forced) {
	unsigned flags = (graphs_untrusted ? OG_GRAPHS_UNTRUSTED : 0) | (forced ? OG_FORCED_FLUSH : 0) | (mode() == OG_PAUSED ? OG_IS_PAUSED : 0);
	if (og_round_begin(settled, flags)) og_takeover_suspect();
	if (og_clock_is_replaced()) og_takeover_declare();
}

bool og_stop(struct og_error *error) {
	if (!is_started(error)) return false;
	if (mode() == OG_RUNNING && owns_cupti()) og_takeover_check_now();
	disable_kinds(wanted_kinds());
	if (!enabled && owns_cupti()) og_api.cuptiActivityDisable(OG_CUPTI_ACTIVITY_KIND_DEVICE);
	bool flushed, complete = force_flush(&flushed, error);
	og_count(OG_LOSS_UNCLEAN_EXIT, !flushed || !complete);
	og_buffers_discard_from(0);
	set_mode(OG_OFF);
	unsubscribe();
	begin_round(og_steady(), true);
	return flushed;
}

// A buffer that not even a forced flush brings back is given up, or nothing would ever move again.
static bool end_stall(struct og_error *error) {
	uint64_t traffic = og_buffers_traffic();
	bool flushed;
	if (force_flush(&flushed, error)) return flushed;
	if (flushed && traffic == og_buffers_traffic()) {
		og_takeover_declare();
	} else {
		og_count(OG_LOSS_CUPTI_ERROR, 1);
		og_buffers_abandon();
	}
	return flushed;
}

bool og_collect(bool with_flush, struct og_error *error) {
	if (!is_started(error)) return false;
	if (!with_flush) {
		begin_round(0, false);
		return true;
	}
	int64_t began = og_steady();
	bool flushed = flush(0, error);
	if (flushed && mode() == OG_RUNNING && owns_cupti()) og_takeover_check();
	bool forced = flushed && owns_cupti() && og_stall_check(began);
	if (forced) flushed = end_stall(error);
	if (!og_may_call_cupti()) og_buffers_abandon();
	begin_round(flushed ? og_buffers_oldest(began) - OG_WATERMARK_MARGIN : 0, forced);
	return flushed;
}
