//go:build cgo && linux && (amd64 || arm64)

// The stack is kept whether or not capture runs, so that a range may straddle a
// start, a pause or a stop. A pop is logged just if its push was, in the same session.
#include "ranges.h"

#include <pthread.h>

#include "contexts.h"
#include "early.h"
#include "load.h"
#include "log.h"
#include "names.h"
#include "state.h"

enum { IDS_AT_ONCE = 1 << 16 };

// In the id of a start that was not logged.
#define UNLOGGED (UINT64_C(1) << 63)

struct range {
	uint64_t id;
	uint32_t session; // in which it was logged, or 0
	uint16_t domain;
	uint16_t level;   // in its domain
	uint32_t evicted; // ranges of its domain, next inside it, whose pops are still to come
	bool claims;      // the work launched inside
	struct og_early *early;
};

struct thread {
	struct og_log *log;
	uint64_t next_id;
	uint64_t claim; // the id that CUPTI has from us, or 0
	int depth;
	bool behind; // it has early ranges to log
	struct range stack[OG_MAX_DEPTH];
};

static _Thread_local struct thread *self;
static pthread_key_t exit_key;
static bool has_exit_key;
static _Atomic uint64_t ids_taken;

static uint64_t new_id(struct thread *t) {
	if (t->next_id % IDS_AT_ONCE == 0) t->next_id = atomic_fetch_add(&ids_taken, IDS_AT_ONCE) + 1;
	return t->next_id++;
}

static bool has_log(struct thread *t) { return t->log || (t->log = og_log_new()); }

static bool log_open(struct thread *t, enum og_priority priority, enum og_range_kind kind, struct og_state state, uint64_t id, const struct og_event *e) {
	return has_log(t) && og_log_open(t->log, (struct og_log_entry){id, state.session, kind, priority}, e);
}

static bool log_close(struct thread *t, enum og_priority priority, enum og_range_kind kind, struct og_state state, uint64_t id) {
	return has_log(t) && og_log_close(t->log, (struct og_log_entry){id, state.session, kind, priority});
}

static bool or_count(bool logged) {
	if (!logged) og_count(OG_LOSS_RANGE_OVERFLOW, 1);
	return logged;
}

// CUPTI has one stack where NVTX has one for each domain, so it is only ever
// given the innermost scope.
static void set_claim(struct thread *t, uint64_t id) {
	if (id == t->claim || !og_may_call_cupti()) return;
	uint64_t popped;
	if (t->claim) og_api.cuptiActivityPopExternalCorrelationId(OG_CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2, &popped);
	t->claim = id && !og_api.cuptiActivityPushExternalCorrelationId(OG_CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2, id) ? id : 0;
}

static uint64_t innermost_claim(const struct thread *t) {
	for (int i = t->depth; i-- > 0;)
		if (t->stack[i].claims) return t->stack[i].id;
	return 0;
}

// Is the last use of a range. Returns whether it was one of this session's.
static bool log_pop(struct thread *t, const struct range *range) {
	if (range->early) free(range->early);
	struct og_state state = og_state;
	return state.mode != OG_OFF && range->session == state.session && log_close(t, OG_CLOSES_PUSH, OG_POP, state, range->id);
}

static bool close_range(struct thread *t, int index) {
	struct range *range = &t->stack[index];
	bool claimed = range->claims, logged = log_pop(t, range);
	if (index < --t->depth) memmove(range, range + 1, (size_t)(t->depth - index) * sizeof *range);
	if (claimed) set_claim(t, innermost_claim(t));
	return logged;
}

// CUPTI's external id goes with the thread, so there is no need to pop it.
static void thread_exits(void *value) {
	struct thread *t = value;
	while (t->depth > 0) og_count(OG_LOSS_UNCLOSED_RANGE, log_pop(t, &t->stack[--t->depth]));
	if (t->log) og_log_retire(t->log);
	self = NULL;
	free(t);
}

static void create_exit_key(void) { has_exit_key = !pthread_key_create(&exit_key, thread_exits); }

static struct thread *this_thread(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (self) return self;
	pthread_once(&once, create_exit_key);
	if (has_exit_key && (self = calloc(1, sizeof *self))) pthread_setspecific(exit_key, self);
	return self;
}

// Returns the index of a domain's innermost range among the first few, or -1.
static int innermost(const struct thread *t, int few, uint16_t domain) {
	int i = few - 1;
	while (i >= 0 && t->stack[i].domain != domain) i--;
	return i;
}

// Makes room in a full stack by closing an old range, which the program has most likely
// forgotten to pop. A scope is kept if possible, since the work inside would lose its owner.
static void evict(struct thread *t) {
	int index = 0;
	while (index < OG_MAX_DEPTH / 2 && t->stack[index].claims) index++;
	if (t->stack[index].claims) index = 0;
	// If the range is popped after all, that must not close the one around it.
	int outer = innermost(t, index, t->stack[index].domain);
	if (outer >= 0) t->stack[outer].evicted += t->stack[index].evicted + 1;
	og_count(OG_LOSS_UNCLOSED_RANGE, close_range(t, index));
}

static void log_push(struct thread *t, struct range *range, const struct og_event *e, struct og_state state) {
	static const struct og_event nobody = {.is_scope = true};
	bool running = state.mode == OG_RUNNING;
	if (running || (state.mode == OG_PAUSED && innermost_claim(t))) range->claims = e->is_scope || og_names_context(e->name);
	bool logged = running && or_count(log_open(t, range->claims ? OG_OPENS_SCOPE : OG_ORDINARY, OG_PUSH, state, range->id, e));
	// A scope that is lost, or opened during a pause, must still keep its work from
	// the scope around it. If not even that can be logged, a claim on a range that
	// the reader never saw has the same effect.
	if (range->claims && !logged) logged = log_open(t, OG_IMPORTANT, OG_PUSH, state, range->id, &nobody);
	if (range->claims) set_claim(t, range->id);
	if (logged) range->session = state.session;
}

// Logs the ranges that were pushed before capture started, as if they began now.
// One that has no copy hides those around it, or they would get its work.
static void catch_up(struct thread *t, struct og_state state) {
	if (!t->behind || state.mode != OG_RUNNING) return;
	t->behind = false;
	int i = t->depth;
	while (i > 0 && og_early_event(t->stack[i - 1].early)) i--;
	for (; i < t->depth; i++) log_push(t, &t->stack[i], og_early_event(t->stack[i].early), state);
}

void og_ranges_catch_up(void) {
	if (self) catch_up(self, og_state);
}

static const struct range *push(const struct og_event *e) {
	struct thread *t = this_thread();
	if (!t) return NULL;
	if (t->depth == OG_MAX_DEPTH) evict(t);

	int outer = innermost(t, t->depth, e->domain);
	struct range *range = &t->stack[t->depth];
	*range = (struct range){.id = new_id(t), .domain = e->domain, .level = outer < 0 ? 0 : t->stack[outer].level + t->stack[outer].evicted + 1};
	struct og_state state = og_state;
	catch_up(t, state);
	if (state.mode != OG_OFF)
		log_push(t, range, e, state);
	else if ((range->early = og_early_copy(e)))
		t->behind = true;
	t->depth++;
	return range;
}

int og_range_push(const struct og_event *e) {
	const struct range *range = push(e);
	return range ? range->level : -1;
}

int og_range_pop(uint16_t domain) {
	struct thread *t = this_thread();
	if (!t) return -1;
	int index = innermost(t, t->depth, domain);
	if (index < 0) {
		struct og_state state = og_state;
		if (state.mode == OG_RUNNING) or_count(log_close(t, OG_ORDINARY, OG_POP, state, 0));
		return -1;
	}
	int level = t->stack[index].level;
	if (t->stack[index].evicted) return level + (int)t->stack[index].evicted--;
	close_range(t, index);
	return level;
}

uint64_t og_scope_push(const char *name, size_t name_length, const uint8_t *scope, size_t scope_length) {
	struct og_event e = {.name = {name, name_length}, .scope = {(const char *)scope, scope_length}, .is_scope = true, .domain = OG_SCOPE_DOMAIN};
	const struct range *range = push(&e);
	return range ? range->id : 0;
}

void og_scope_pop(uint64_t id) {
	struct thread *t = self;
	for (int i = t ? t->depth : 0; i-- > 0;) {
		if (t->stack[i].id == id) {
			close_range(t, i);
			return;
		}
	}
}

uint64_t og_range_start(const struct og_event *e) {
	struct og_state state = og_state;
	struct thread *t = state.mode == OG_RUNNING ? this_thread() : NULL;
	if (!t) return UNLOGGED;
	uint64_t id = new_id(t);
	return or_count(log_open(t, OG_ORDINARY, OG_START, state, id, e)) ? id : UNLOGGED;
}

void og_range_end(uint64_t id) {
	struct og_state state = og_state;
	struct thread *t = id != UNLOGGED && state.mode != OG_OFF ? this_thread() : NULL;
	if (t) or_count(log_close(t, OG_IMPORTANT, OG_END, state, id));
}

void og_range_mark(const struct og_event *e) {
	struct og_state state = og_state;
	struct thread *t = state.mode == OG_RUNNING ? this_thread() : NULL;
	if (t) or_count(log_open(t, OG_ORDINARY, OG_MARK, state, new_id(t), e));
}
