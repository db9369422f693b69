//go:build cgo && linux && (amd64 || arm64)

// Starts, pauses and stops CUPTI's tracing.
#include "core.h"

#include <pthread.h>

_Atomic struct og_state og_state;
atomic_bool og_forked;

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
};

// Frequent calls that launch nothing. A list of the calls to keep would orphan
// the work of any launch that it forgot.
static const uint32_t silent_runtime_calls[] = {
	OG_CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020,
	OG_CUPTI_RUNTIME_TRACE_CBID_cudaPeekAtLastError_v3020,
	OG_CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020,
};
static const uint32_t silent_driver_calls[] = {
	OG_CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice,
	OG_CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent,
	OG_CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxGetState,
	OG_CUPTI_DRIVER_TRACE_CBID_cuKernelGetAttribute,
};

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
	og_forked = true;
	set_mode(OG_OFF);
}

// 13.0.0 can deadlock when kernels are disabled, so there tracing goes on for
// good, and unwanted records are discarded.
static bool can_disable(void) { return og_loaded.cupti != OG_CUPTI_13_0_0; }

static int set_flag(int attribute, uint8_t value) {
	size_t size = sizeof value;
	return og_api.cuptiActivitySetAttribute(attribute, &size, &value);
}

static void ignore_callback(void *user, int domain, uint32_t cbid, const void *data) {
	(void)user, (void)domain, (void)cbid, (void)data;
}

// The subscription delivers nothing. It is the lock that CUPTI's clients respect.
static bool subscribe(struct og_error *error) {
	int status = subscribed ? 0 : og_api.cuptiSubscribe(&subscriber, ignore_callback, NULL);
	if (status) return og_fail_cupti(error, "be attached", status);
	subscribed = true;
	return true;
}

static void unsubscribe(void) {
	if (enabled) return;
	set_flag(OG_CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, 0); // the next client has not promised that
	og_api.cuptiUnsubscribe(subscriber);
	subscribed = false;
}

// Makes the settings that must come first and never change.
static bool configure(struct og_error *error) {
	if (configured) return true;
	int status = og_api.cuptiSetThreadIdType(OG_CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
	if (status) return og_fail_cupti(error, "use the system's thread ids", status);
	// Flushing per-thread buffers became safe in an update of 12.6 that the version does not show.
	if (og_loaded.cupti >= OG_CUPTI_12_3)
		set_flag(OG_CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, og_loaded.cupti >= OG_CUPTI_12_8);
	pthread_atfork(NULL, NULL, in_forked_child);
	configured = true;
	return true;
}

static bool register_buffers(struct og_error *error) {
	set_flag(OG_CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, 1);
	int status = og_api.cuptiActivityRegisterCallbacks(og_buffer_requested, og_buffer_completed);
	og_starvation_reset();
	return !status || og_fail_cupti(error, "take our buffers", status);
}

static void disable_kinds(size_t count) {
	if (!can_disable()) return;
	// Once another client has taken over, the kinds are its own.
	while (!og_starved() && count-- > 0) og_api.cuptiActivityDisable(kinds[count].kind);
	ever_disabled |= enabled;
	enabled = false;
}

static bool enable_kinds(struct og_error *error) {
	graphs_untrusted = ever_disabled && og_loaded.cupti < OG_CUPTI_13_1_UPDATE_1;
	for (size_t i = 0; i < OG_LENGTH(kinds); i++) {
		int status = og_api.cuptiActivityEnable(kinds[i].kind);
		if (status && kinds[i].need == REQUIRED) {
			disable_kinds(i);
			return og_fail_cupti(error, "start tracing", status);
		}
		og_count(OG_LOSS_CUPTI_ERROR, status && kinds[i].need == EXPECTED);
	}
	enabled = true;
	// Enabling a kind resets these.
	for (size_t i = 0; og_api.cuptiActivityEnableRuntimeApi && i < OG_LENGTH(silent_runtime_calls); i++)
		og_api.cuptiActivityEnableRuntimeApi(silent_runtime_calls[i], 0);
	for (size_t i = 0; og_api.cuptiActivityEnableDriverApi && i < OG_LENGTH(silent_driver_calls); i++)
		og_api.cuptiActivityEnableDriverApi(silent_driver_calls[i], 0);
	return true;
}

static bool start_tracing(struct og_error *error) {
	if (enabled) og_api.cuptiActivityFlushAll(0); // what could not be turned off is discarded
	og_buffers_discard_from(INT64_MAX);
	set_mode(OG_RUNNING);
	return enable_kinds(error);
}

static void describe_devices(void) {
	if (!og_api.cuptiActivityEnableAndDump || og_api.cuptiActivityEnableAndDump(OG_CUPTI_ACTIVITY_KIND_DEVICE))
		og_api.cuptiActivityEnable(OG_CUPTI_ACTIVITY_KIND_DEVICE);
}

static size_t take_dropped(void) {
	size_t dropped = 0;
	return og_api.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) ? 0 : dropped;
}

static bool flush(uint32_t flags, struct og_error *error) {
	if (og_starved()) return true;
	int status = og_api.cuptiActivityFlushAll(flags);
	og_count(OG_LOSS_CUPTI_DROPPED, take_dropped());
	og_count(OG_LOSS_CUPTI_ERROR, status != 0);
	return !status || og_fail_cupti(error, "flush its records", status);
}

static bool is_started(struct og_error *error) {
	return mode() != OG_OFF || og_fail(error, "capture is not running in this process");
}

bool og_memory_init(void) {
	static uint8_t *memory;
	if (memory) return true;
	if (!(memory = og_reserve(OG_POOL_SIZE + OG_QUEUE_SIZE + OG_LOG_SIZE))) return false;
	og_buffers_init(memory);
	og_queue_init(memory + OG_POOL_SIZE);
	og_round_init(memory + OG_POOL_SIZE + OG_QUEUE_SIZE);
	return true;
}

bool og_start(struct og_error *error) {
	if (og_forked) return og_fail(error, "this process was forked from a traced one, and CUPTI does not survive that; start it with exec");
	if (!og_loaded.cupti) return og_fail(error, "CUPTI has not been loaded");
	if (mode() != OG_OFF) return og_fail(error, "capture is already running in this process");
	if (!og_memory_init())
		return og_fail(error, "321 MiB of address space could not be reserved for buffers; raise the limit on virtual memory (ulimit -v), "
		                      "or add swap if vm.overcommit_memory is 2");
	if (!subscribe(error)) return false;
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
	disable_kinds(OG_LENGTH(kinds));
	bool flushed = !enabled || flush(0, error);
	if (enabled) og_buffers_discard_from(og_steady());
	set_mode(OG_PAUSED);
	return flushed;
}

bool og_resume(struct og_error *error) {
	if (mode() != OG_PAUSED) return is_started(error);
	if (og_starved() && !register_buffers(error)) return false;
	if (start_tracing(error)) return true;
	set_mode(OG_PAUSED);
	return false;
}

bool og_stop(struct og_error *error) {
	if (!is_started(error)) return false;
	disable_kinds(OG_LENGTH(kinds));
	if (!enabled && !og_starved()) og_api.cuptiActivityDisable(OG_CUPTI_ACTIVITY_KIND_DEVICE);
	bool flushed = flush(OG_CUPTI_ACTIVITY_FLAG_FLUSH_FORCED, error);
	og_buffers_discard_from(0);
	set_mode(OG_OFF);
	unsubscribe();
	og_round_begin(og_steady(), graphs_untrusted);
	return flushed;
}

bool og_collect(bool with_flush, struct og_error *error) {
	if (!is_started(error)) return false;
	if (!with_flush) {
		og_round_begin(0, graphs_untrusted);
		return true;
	}
	bool running = mode() == OG_RUNNING;
	if (running) og_starvation_before_flush();
	int64_t began = og_steady();
	bool flushed = flush(0, error);
	bool saw_ranges = og_round_begin(flushed ? og_buffers_oldest(began) - OG_WATERMARK_MARGIN : 0, graphs_untrusted);
	if (running) og_starvation_after_flush(saw_ranges);
	return flushed;
}
