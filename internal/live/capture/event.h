// A range or mark, as the application describes it. Its texts belong to the caller.
#ifndef OTELGPU_EVENT_H
#define OTELGPU_EVENT_H

#include "base.h"

#pragma GCC visibility push(hidden)

// Reading one byte past the longest name shows that a name was cut.
enum { OG_NAME_LIMIT = OG_MAX_RANGE_NAME + 1 };

struct og_event {
	struct og_text name;
	struct og_text scope;
	bool is_scope;
	uint16_t domain;
	uint8_t payload_type; // one of NVTX's, or OG_PAYLOAD_COLLECTIVE, or 0
	uint32_t category;
	uint64_t payload;
	uint64_t communicator; // of a collective
};

static inline bool og_names_context(struct og_text name) {
	static const char word[] = "traceparent=";
	return name.length >= sizeof word - 1 && memmem(name.data, name.length, word, sizeof word - 1);
}

#pragma GCC visibility pop

#endif
