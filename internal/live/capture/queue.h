// Holds the frames of completed buffers until the next round.
#ifndef OTELGPU_QUEUE_H
#define OTELGPU_QUEUE_H

#include "base.h"

#pragma GCC visibility push(hidden)

// A block takes a full buffer with its frames and names, so the names go once.
enum { OG_BLOCK_SIZE = 384 << 10, OG_QUEUE_SIZE = 64 << 20 };

// No record in a block is from a buffer that was handed out before the block's since.
struct og_block {
	struct og_block *next;
	size_t used;
	int64_t since; // on the steady clock, or 0 if that is not known
	uint8_t data[OG_BLOCK_SIZE - 24];
};

void og_queue_init(void *memory); // of OG_QUEUE_SIZE
void og_queue_clear(void);
struct og_block *og_block_get(void); // NULL if all are in use
void og_block_free(struct og_block *block);
void og_queue_put(struct og_block *block);
struct og_block *og_queue_take(void);

#pragma GCC visibility pop

#endif
