// The entry points, and the one thread that moves records from the core to the
// agent. The program's threads share only atomics with it, so no fork or signal
// handler can find a lock taken.
#include "injection.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "backlog.h"
#include "early.h"
#include "names.h"
#include "ranges.h"
#include "state.h"

#define FLUSH_PERIOD (100 * OG_MILLISECOND)
#define HURRIED_PERIOD (5 * OG_MILLISECOND) // while somebody waits
#define GPU_TIME_AT_EXIT OG_SECOND
#define TIME_AT_EXIT (5 * OG_SECOND) // in all, even if CUPTI hangs

static _Atomic pid_t traced;    // the process in which the thread runs, or 0
static _Atomic int waiting;     // calls of otelgpu_flush
static _Atomic int64_t settled; // all work launched before this steady time is sent or dropped
static atomic_bool connected;   // in the latest round
static _Atomic int64_t exit_began;
static atomic_bool finished;
static atomic_bool program_wants_pause;
static _Atomic uint64_t requests, requests_served; // for a change of mode, by the program

// A forked child has the parent's variables, but not its thread.
static bool is_traced(void) { return traced == getpid(); }

// Returns early when the core, or a thread that waits for a round, asks for one.
static void wait_until(int64_t time) {
	struct pollfd backlog = {.fd = og_backlog_fd(), .events = POLLIN};
	int64_t left = time - og_steady();
	eventfd_t count;
	if (poll(&backlog, 1, left > 0 ? (int)(left / OG_MILLISECOND) + 1 : 0) > 0) eventfd_read(og_backlog_fd(), &count);
}

static void send_round(void) {
	int64_t watermark = settled;
	connected = og_link_send_round(&watermark);
	settled = watermark;
}

// A change that fails is not tried again until something else is wanted.
static void change_mode(void) {
	static bool tried_pause;
	struct og_error error;
	uint64_t serving = requests;
	bool pause = og_link_wants_pause() || program_wants_pause;
	if (pause != tried_pause && !(pause ? og_pause(&error) : og_resume(&error))) og_say("%s", error.text);
	tried_pause = pause;
	requests_served = serving;
}

static bool may_stop(void) {
	int64_t began = exit_began;
	return began && (settled >= began || og_steady() - began >= GPU_TIME_AT_EXIT);
}

static void *stream_rounds(void *unused) {
	struct og_error counted; // by the core, as a loss
	for (int64_t flushed = og_steady();;) {
		// Each connection is a stream of its own, which begins with a round. Nothing is
		// ever left out of its middle, where a lost pop would keep a request's range open.
		if (og_link_connect()) og_announce();
		if (may_stop()) break;
		change_mode();
		bool flush = og_steady() - flushed >= (waiting || exit_began ? HURRIED_PERIOD : FLUSH_PERIOD);
		if (flush) flushed = og_steady();
		og_collect(flush, &counted);
		send_round();
		wait_until(flushed + (waiting || exit_began ? HURRIED_PERIOD : FLUSH_PERIOD));
	}
	og_stop(&counted);
	send_round();
	if (connected) og_status_set_phase(OG_PHASE_FINISHED);
	og_link_close();
	finished = true;
	return unused;
}

// The greeting says what went wrong.
static void *report_failure(void *unused) {
	og_link_connect();
	og_link_close();
	finished = true;
	return unused;
}

static void finish(void) {
	if (!is_traced()) return;
	og_status_set_phase(OG_PHASE_EXITING);
	int64_t began = exit_began = og_steady();
	og_link_hurry();
	og_signal_backlog();
	while (!finished && og_steady() - began < TIME_AT_EXIT) og_sleep_a_millisecond();
}

// The thread blocks every signal: they are all the program's.
static bool start_thread(void *(*run)(void *)) {
	sigset_t all, saved;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	bool started = !pthread_create(&thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (!started) return false;
	pthread_setname_np(thread, "otelgpu");
	pthread_detach(thread);
	return true;
}

static bool wants_whole_graphs(void) {
	const char *value = getenv(OG_GRAPHS_VARIABLE);
	if (!value || !*value || !strcasecmp(value, "nodes")) return false;
	if (!strcasecmp(value, "whole")) return true;
	og_say(OG_GRAPHS_VARIABLE " is neither nodes nor whole, so graphs are traced node by node");
	return false;
}

static bool is_disabled(void) {
	const char *value = getenv("OTEL_SDK_DISABLED");
	return value && !strcasecmp(value, "true");
}

static void start(void) {
	if (is_disabled()) {
		og_early_keep(false);
		return;
	}
	struct og_info info;
	struct og_error error;
	struct og_options options = {.driver_is_starting = true, .whole_graphs = wants_whole_graphs()};
	og_status_init();
	bool capturing = og_load(NULL, false, &info, &error) && og_start(options, &error);
	og_early_keep(false);
	og_ranges_catch_up();
	if (!og_link_init(capturing ? NULL : error.text) || !start_thread(capturing ? stream_rounds : report_failure)) {
		if (capturing) og_stop(&error);
		og_link_forget();
		return;
	}
	traced = getpid();
	pthread_atfork(NULL, NULL, og_link_forget);
	atexit(finish);
}

// Capture starts with CUDA and no sooner: a process that only makes ranges may go
// on to fork its workers, and CUPTI does not survive a fork.
int InitializeInjection(void) {
	static atomic_flag called = ATOMIC_FLAG_INIT;
	int saved = errno;
	if (!atomic_flag_test_and_set(&called)) start();
	errno = saved;
	return 1; // the program's CUDA must work, whether or not we do
}

__attribute__((constructor)) static void expect_a_start(void) { og_early_keep(true); }

int otelgpu_push(const char *name) { return og_range_push(&(struct og_event){.name = og_text_of(name, OG_NAME_LIMIT)}); }

int otelgpu_pop(void) { return og_range_pop(OG_DEFAULT_DOMAIN); }

int otelgpu_flush(int timeout_ms) {
	if (!is_traced()) return 0;
	int64_t began = og_steady();
	waiting++;
	og_signal_backlog();
	while (settled < began && !finished && og_steady() - began < timeout_ms * OG_MILLISECOND) og_sleep_a_millisecond();
	waiting--;
	return settled >= began && connected ? 0 : -1;
}

static int ask_for_mode(enum og_mode wanted, int timeout_ms) {
	if (!is_traced()) return -1;
	int64_t began = og_steady();
	program_wants_pause = wanted == OG_PAUSED;
	uint64_t request = ++requests;
	og_signal_backlog();
	while (requests_served < request && !finished && og_steady() - began < timeout_ms * OG_MILLISECOND) og_sleep_a_millisecond();
	struct og_state state = og_state;
	return requests_served >= request && state.mode == wanted ? 0 : -1;
}

int otelgpu_pause(int timeout_ms) { return ask_for_mode(OG_PAUSED, timeout_ms); }

int otelgpu_resume(int timeout_ms) { return ask_for_mode(OG_RUNNING, timeout_ms); }
