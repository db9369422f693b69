//go:build cgo && linux && (amd64 || arm64)

// The lock is never held across a call to CUPTI, and a launching thread never takes it.
#include "queue.h"

#include <pthread.h>

#include "backlog.h"

enum {
	BLOCKS = OG_QUEUE_SIZE / OG_BLOCK_SIZE,
	// Every round has a fixed cost, so an ordinary busy server must not fill this many between two timed rounds.
	BACKLOG_BLOCKS = 4,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct og_block *blocks, *free_list, *first, *last;
static unsigned touched, queued;

void og_queue_init(void *memory) { blocks = memory; }

struct og_block *og_block_get(void) {
	pthread_mutex_lock(&lock);
	struct og_block *block = free_list;
	if (block)
		free_list = block->next;
	else if (touched < BLOCKS)
		block = &blocks[touched++];
	pthread_mutex_unlock(&lock);
	if (block) block->next = NULL, block->used = 0;
	return block;
}

static void free_locked(struct og_block *block) {
	block->next = free_list;
	free_list = block;
}

void og_block_free(struct og_block *block) {
	pthread_mutex_lock(&lock);
	free_locked(block);
	pthread_mutex_unlock(&lock);
}

void og_queue_put(struct og_block *block) {
	bool piling_up = false;
	pthread_mutex_lock(&lock);
	// Hundreds of threads may each return a few records.
	if (last && last->used + block->used <= sizeof last->data) {
		memcpy(last->data + last->used, block->data, block->used);
		last->used += block->used;
		if (block->since < last->since) last->since = block->since;
		free_locked(block);
	} else {
		*(last ? &last->next : &first) = block;
		last = block;
		piling_up = ++queued == BACKLOG_BLOCKS;
	}
	pthread_mutex_unlock(&lock);
	if (piling_up) og_signal_backlog();
}

struct og_block *og_queue_take(void) {
	pthread_mutex_lock(&lock);
	struct og_block *taken = first;
	first = last = NULL;
	queued = 0;
	pthread_mutex_unlock(&lock);
	return taken;
}

void og_queue_clear(void) {
	struct og_block *stale = og_queue_take();
	pthread_mutex_lock(&lock);
	for (struct og_block *next; stale; stale = next) {
		next = stale->next;
		free_locked(stale);
	}
	pthread_mutex_unlock(&lock);
}
