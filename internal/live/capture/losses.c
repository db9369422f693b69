//go:build cgo && linux && (amd64 || arm64)

#include "losses.h"

#include <pthread.h>

static _Atomic uint64_t counts[OG_LOSSES];

static pthread_mutex_t details_lock = PTHREAD_MUTEX_INITIALIZER;
static struct detail {
	size_t length;
	char text[OG_MAX_DETAIL];
} details[OG_LOSSES];

void og_count(enum og_loss loss, uint64_t count) {
	if (count) atomic_fetch_add_explicit(&counts[loss], count, memory_order_relaxed);
}

void og_count_with_detail(enum og_loss loss, struct og_text detail) {
	pthread_mutex_lock(&details_lock);
	details[loss].length = detail.length < OG_MAX_DETAIL ? detail.length : OG_MAX_DETAIL;
	memcpy(details[loss].text, detail.data, details[loss].length);
	pthread_mutex_unlock(&details_lock);
	og_count(loss, 1);
}

void og_losses_clear(void) {
	for (int i = 0; i < OG_LOSSES; i++)
		if (i != OG_LOSS_NAME_TABLE_FULL) counts[i] = 0; // Names are registered before a start too.
}

size_t og_losses_put(uint8_t *to) {
	size_t used = 0;
	pthread_mutex_lock(&details_lock);
	for (unsigned i = 0; i < OG_LOSSES; i++) {
		if (!counts[i]) continue;
		struct og_number_frame frame = {og_header(OG_FRAME_LOSS, i, sizeof frame + details[i].length), atomic_exchange(&counts[i], 0)};
		memset(to + used, 0, frame.header.size);
		memcpy(to + used, &frame, sizeof frame);
		memcpy(to + used + sizeof frame, details[i].text, details[i].length);
		used += frame.header.size;
	}
	pthread_mutex_unlock(&details_lock);
	return used;
}
