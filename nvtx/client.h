// A small NVTX client, for Go. Names are not NUL-terminated.
#ifndef OTELGPU_NVTX_CLIENT_H
#define OTELGPU_NVTX_CLIENT_H

#include "nvtx_abi.h"

#pragma GCC visibility push(hidden)

struct og_client_details {
	uint32_t category;
	int32_t payload_type;
	uint64_t payload;
};

// Attaches to a tool, or if that is NULL to the one that the environment names.
// It must come first, and once.
void og_client_attach(og_nvtx_entry_fn tool);

uintptr_t og_client_domain(const char *name, size_t length);
void og_client_name_category(uintptr_t domain, uint32_t id, const char *name, size_t length);

// Returns what og_client_pop takes, or 0 if nothing was pushed.
uint64_t og_client_push(uintptr_t domain, const char *name, size_t length, struct og_client_details details);
// Returns how many ranges it closed.
int og_client_pop(uint64_t serial);

uint64_t og_client_start(uintptr_t domain, const char *name, size_t length, struct og_client_details details);
void og_client_end(uintptr_t domain, uint64_t id);
void og_client_mark(uintptr_t domain, const char *name, size_t length, struct og_client_details details);

#pragma GCC visibility pop

#endif
