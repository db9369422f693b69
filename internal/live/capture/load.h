// The functions of the driver and of CUPTI, once og_load has found them.
#ifndef OTELGPU_LOAD_H
#define OTELGPU_LOAD_H

#include "base.h"

#pragma GCC visibility push(hidden)

#define OG_POINTER(name, parameters) int(*name) parameters;
extern struct og_api {
	OG_DRIVER_FUNCTIONS(OG_POINTER) OG_CUPTI_FUNCTIONS(OG_POINTER) OG_CUPTI_OPTIONAL_FUNCTIONS(OG_POINTER)
} og_api;
extern struct og_info og_loaded;

// Both return false.
__attribute__((format(printf, 2, 3))) bool og_fail(struct og_error *error, const char *format, ...);
bool og_fail_cupti(struct og_error *error, const char *action, int status);

#pragma GCC visibility pop

#endif
