// A range or mark, as the application describes it. Its texts belong to the caller.
#ifndef OTELGPU_EVENT_H
#define OTELGPU_EVENT_H

#include "base.h"

#pragma GCC visibility push(hidden)

// A name is read this far, since the members past its cut still count.
enum { OG_NAME_LIMIT = 16 * OG_MAX_SCOPE };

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

#pragma GCC visibility pop

#endif
