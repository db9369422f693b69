//go:build cgo && linux && (amd64 || arm64)

// Holds the frames of completed buffers until the next round. The lock is never
// held across a call to CUPTI, and a launching thread never takes it.
#include "core.h"

#include <pthread.h>
#include <sys/eventfd.h>

enum { BLOCKS = OG_QUEUE_SIZE / OG_BLOCK_SIZE, BACKLOG_BLOCKS = 6, MAX_DEVICES = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct og_block *blocks, *free_list, *first, *last;
static unsigned touched, queued;
static int backlog_fd = -1;

// Devices are kept apart: they must outlast an overflow, and be told to each reader.
static struct device {
	uint8_t record[256];
	char name[256];
	size_t record_length, name_length;
} devices[MAX_DEVICES];
static unsigned device_count;
static atomic_bool devices_repeat;

void og_queue_init(void *memory) {
	blocks = memory;
	backlog_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	og_mark_fd(backlog_fd, OG_BACKLOG_MARK);
}

int og_backlog_fd(void) { return og_fd_is_marked(backlog_fd, OG_BACKLOG_MARK) ? backlog_fd : -1; }

void og_signal_backlog(void) {
	int saved = errno; // of the application's thread
	eventfd_write(og_backlog_fd(), 1);
	errno = saved;
}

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
	device_count = 0;
	pthread_mutex_unlock(&lock);
}

static bool same_device(const uint8_t *a, const uint8_t *b) {
	return !memcmp(a + OG_OFFSET_DEVICE_ID, b + OG_OFFSET_DEVICE_ID, 4) && !memcmp(a + OG_OFFSET_DEVICE_UUID, b + OG_OFFSET_DEVICE_UUID, 16);
}

void og_device_save(const uint8_t *record, size_t length) {
	// Whether the name is ours to free depends on the version, so it is left alone.
	const char *name;
	if (length < OG_OFFSET_DEVICE_NAME + sizeof name) return;
	memcpy(&name, record + OG_OFFSET_DEVICE_NAME, sizeof name);
	if (!name) name = "";

	pthread_mutex_lock(&lock);
	unsigned i = 0;
	while (i < device_count && !same_device(devices[i].record, record)) i++;
	if (i < device_count) {
		devices_repeat = true;
	} else if (i < MAX_DEVICES) {
		struct device *device = &devices[device_count++];
		device->record_length = length < sizeof device->record ? length : sizeof device->record;
		device->name_length = strnlen(name, sizeof device->name);
		memcpy(device->record, record, device->record_length);
		memcpy(device->name, name, device->name_length);
	}
	pthread_mutex_unlock(&lock);
}

size_t og_devices_put(uint8_t *to, unsigned *next) {
	size_t size = 0;
	pthread_mutex_lock(&lock);
	for (; *next < device_count; ++*next) {
		const struct device *device = &devices[*next];
		size += og_put_name(to + size, 0, (struct og_text){device->name, device->name_length});
		size += og_put_record(to + size, 0, device->record, device->record_length);
	}
	pthread_mutex_unlock(&lock);
	return size;
}

bool og_devices_repeat(void) { return devices_repeat; }
