// The format of the capture stream, which package stream decodes. Numbers are
// little-endian, and every frame is padded with zeros to a multiple of 8 bytes.
// Any change here needs a new OG_STREAM_VERSION.
#ifndef OTELGPU_STREAM_H
#define OTELGPU_STREAM_H

#include <stddef.h>
#include <stdint.h>

#define OG_STREAM_MAGIC "otelgpu"

enum {
	OG_STREAM_VERSION = 2,
	OG_NAME_SLOTS = 512,
	OG_NO_NAME = 0xffff,
	OG_MAX_REPEAT_DISTANCE = 512,
	OG_MAX_RECORD_NAME = 32 << 10,
	OG_MAX_RANGE_NAME = 128 << 10,
	OG_MAX_SCOPE = 4 << 20, // of its bytes, or of the name of a push that names contexts
	OG_MAX_LABEL = 255, // a domain's or a category's name
	OG_MAX_DETAIL = 8 << 10, // of a loss
};

enum og_frame_type {
	OG_FRAME_HELLO = 1,
	OG_FRAME_CLOCK,
	OG_FRAME_NAME,
	OG_FRAME_RECORD, // one of CUPTI's records, whole; the argument is its name's slot
	OG_FRAME_OPEN,
	OG_FRAME_CLOSE,
	OG_FRAME_LOSS,
	OG_FRAME_WATERMARK,
	OG_FRAME_REPEAT,
};

enum og_range_kind { OG_PUSH, OG_POP, OG_START, OG_END, OG_MARK };

enum og_loss {
	OG_LOSS_CUPTI_DROPPED,
	OG_LOSS_CAPTURE_OVERFLOW,
	OG_LOSS_UNREADABLE_BUFFER,
	OG_LOSS_CUPTI_ERROR,
	OG_LOSS_STARVED,
	OG_LOSS_RANGE_OVERFLOW,
	OG_LOSS_RANGE_NAME_CUT,
	OG_LOSS_NAME_TABLE_FULL,
	OG_LOSS_UNCLOSED_RANGE,
	OG_LOSS_STUCK_KERNEL, // The detail is its symbol.
	OG_LOSS_FATAL_ERROR,  // The detail is CUPTI's message.
	OG_LOSS_UNCLEAN_EXIT,
	OG_LOSS_MEMBERS_LEFT_OUT,
	OG_LOSSES,
};

struct og_header {
	uint32_t size; // with the header and the padding
	uint16_t type, argument;
};

struct og_hello_frame {
	struct og_header header;
	char magic[8];
	uint32_t version, pid, driver, cupti, session, unused;
};

// What a round's clock frame says of it.
enum {
	OG_GRAPHS_UNTRUSTED = 1, // A graph's operations may carry another launch's id.
	OG_FORCED_FLUSH = 2,     // An operation with no end had not finished.
	OG_IS_PAUSED = 4,
};

// One reading of CUPTI's clock between two each of CLOCK_REALTIME and of
// CLOCK_MONOTONIC, the steady clock. The argument has the flags above.
struct og_clock_frame {
	struct og_header header;
	int64_t steady_before, wall_before, cupti, wall_after, steady_after;
};

// Fills the slot in the argument with the text that follows. A record never
// relies on a name from another chunk, so a chunk can be dropped alone.
struct og_name_frame {
	struct og_header header;
	uint32_t length, unused;
};

// Stands for the record of a kernel that differs from an earlier one of this chunk in these
// fields alone, as far as a reader cares. The argument says which: 1 is the latest kernel
// that came as a whole record, 2 the one before, and so on.
struct og_repeat_frame {
	struct og_header header;
	int64_t start;
	uint32_t duration, correlation;
};

struct og_stamp {
	int64_t cupti;
	int64_t steady; // up to a timer tick early
	uint64_t id;
	uint32_t thread;
	// A thread that was held up across a restart may log an event of the session
	// before, whose pop will never come. A reader skips all but the hello's.
	uint32_t session;
};

// A payload type beside NVTX's own. The payload is the collective's bytes, and the
// hash of its communicator follows the frame's texts. Either may be OG_UNKNOWN.
enum { OG_PAYLOAD_COLLECTIVE = 0x80 };
#define OG_UNKNOWN UINT64_MAX

// The argument is OG_PUSH, OG_START or OG_MARK. The name, the domain, the
// category's name and the scope follow.
struct og_open_frame {
	struct og_header header;
	struct og_stamp stamp;
	uint64_t payload;
	uint32_t category;
	uint8_t payload_type, domain_length, category_length, is_scope;
	uint32_t name_length, scope_length;
};

// The argument is OG_POP or OG_END.
struct og_close_frame {
	struct og_header header;
	struct og_stamp stamp;
};

// A watermark on the steady clock, or a loss. A loss's argument is the reason, and
// a text with its detail may follow.
struct og_number_frame {
	struct og_header header;
	uint64_t value;
};

static inline size_t og_padded(size_t size) { return (size + 7) & ~(size_t)7; }

static inline struct og_header og_header(enum og_frame_type type, unsigned argument, size_t size) {
	return (struct og_header){(uint32_t)og_padded(size), (uint16_t)type, (uint16_t)argument};
}

#endif
