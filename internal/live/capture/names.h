// The strings, domains, categories and schemas that NVTX clients register. Handles count from 1.
#ifndef OTELGPU_NAMES_H
#define OTELGPU_NAMES_H

#include "base.h"

#pragma GCC visibility push(hidden)

enum { OG_DEFAULT_DOMAIN = 0, OG_SCOPE_DOMAIN = 0xffff };

// Handles of strings for which there was no room.
enum { OG_LOST_STRING = 0x7ffffffe, OG_LOST_CONTEXT = 0x7fffffff };

uintptr_t og_string_register(struct og_text text);
struct og_text og_string(uintptr_t handle);
uint16_t og_domain_register(struct og_text name);
uint16_t og_domain(const void *handle);
struct og_text og_domain_name(uint16_t domain);
void og_category_register(uint16_t domain, uint32_t category, struct og_text name);
struct og_text og_category_name(uint16_t domain, uint32_t category);

// A schema is kept as the bytes that it was first given. One that is not known has none.
void og_schema_register(uint16_t domain, uint64_t id, struct og_text bytes);
struct og_text og_schema(uint16_t domain, uint64_t id);

#pragma GCC visibility pop

#endif
