//go:build cgo && linux && (amd64 || arm64)

#include "devices.h"

#include <pthread.h>

#include "frames.h"

enum { MAX_DEVICES = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct device {
	uint8_t record[256];
	char name[256];
	size_t record_length, name_length;
} devices[MAX_DEVICES];
static _Atomic unsigned device_count;
static atomic_bool devices_repeat;

void og_devices_clear(void) {
	pthread_mutex_lock(&lock);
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

bool og_devices_are_known(void) { return device_count > 0; }
