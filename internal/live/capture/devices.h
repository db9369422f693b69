// The devices that CUPTI has described. They are kept apart from other records, since
// they must outlast an overflow, and be told to each new reader.
#ifndef OTELGPU_DEVICES_H
#define OTELGPU_DEVICES_H

#include "base.h"

#pragma GCC visibility push(hidden)

void og_devices_clear(void);
void og_device_save(const uint8_t *record, size_t length);

// Writes the frames of the devices from *next on, in at most 64 KiB.
size_t og_devices_put(uint8_t *to, unsigned *next);

bool og_devices_are_known(void);

// Whether a device has been described twice, as only a repeated dump does.
bool og_devices_repeat(void);

#pragma GCC visibility pop

#endif
