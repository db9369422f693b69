// Writes the frames of a record and of its name. Each function returns the size that it wrote.
#ifndef OTELGPU_FRAMES_H
#define OTELGPU_FRAMES_H

#include "base.h"

#pragma GCC visibility push(hidden)

size_t og_put_name(uint8_t *to, unsigned slot, struct og_text name);
size_t og_put_record(uint8_t *to, unsigned slot, const uint8_t *record, size_t length);

#pragma GCC visibility pop

#endif
