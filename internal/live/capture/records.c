//go:build cgo && linux && (amd64 || arm64)

// Turns one of CUPTI's buffers into frames, while the strings that its records
// point to are sure to be alive. No lock is held, as this calls CUPTI.
#include "core.h"

#include <ctype.h>

enum { MAX_RECORD = 1024 }; // what is read of any record lies well within this

struct writer {
	struct og_block *block;
	int64_t handed_out;
	// What each name slot holds in this block: a string's address or a call's
	// id. An address says nothing beyond the buffer, since modules get reloaded.
	uint64_t keys[OG_NAME_SLOTS];
	unsigned names;
};

size_t og_put_name(uint8_t *to, unsigned slot, struct og_text name) {
	struct og_name_frame frame = {og_header(OG_FRAME_NAME, slot, sizeof frame + name.length), (uint32_t)name.length, 0};
	memset(to + frame.header.size - 8, 0, 8);
	memcpy(to, &frame, sizeof frame);
	memcpy(to + sizeof frame, name.data, name.length);
	return frame.header.size;
}

// Inlined, the copy becomes a string instruction that is slow to start.
__attribute__((noinline)) size_t og_put_record(uint8_t *to, unsigned slot, const uint8_t *record, size_t length) {
	struct og_header header = og_header(OG_FRAME_RECORD, slot, sizeof header + length);
	memset(to + header.size - 8, 0, 8);
	memcpy(to, &header, sizeof header);
	memcpy(to + sizeof header, record, length);
	return header.size;
}

static uint32_t u32_at(const uint8_t *record, size_t at) {
	uint32_t value;
	memcpy(&value, record + at, sizeof value);
	return value;
}

// Takes "_ptsz", "_ptds", and versions such as "_v2" or "_v11060", off the end.
static struct og_text without_suffixes(struct og_text name) {
	for (const char *suffix; (suffix = memrchr(name.data, '_', name.length));) {
		bool version = suffix[1] == 'v' && isdigit((unsigned char)suffix[2]);
		if (!version && strncmp(suffix, "_ptsz", 5) && strncmp(suffix, "_ptds", 5)) break;
		name.length = (size_t)(suffix - name.data);
	}
	return name;
}

static struct og_text name_of(uint32_t kind, uint64_t key) {
	const char *name = NULL;
	switch (kind) {
	case OG_CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API:
		name = "internal launch";
		break;
	case OG_CUPTI_ACTIVITY_KIND_DRIVER:
	case OG_CUPTI_ACTIVITY_KIND_RUNTIME: {
		int domain = kind == OG_CUPTI_ACTIVITY_KIND_DRIVER ? OG_CUPTI_CB_DOMAIN_DRIVER_API : OG_CUPTI_CB_DOMAIN_RUNTIME_API;
		if (og_api.cuptiGetCallbackName(domain, (uint32_t)key, &name) || !name) name = "unknown call";
		return without_suffixes((struct og_text){name, strnlen(name, OG_MAX_RECORD_NAME)});
	}
	default:
		name = (const char *)(uintptr_t)key;
	}
	return (struct og_text){name, strnlen(name, OG_MAX_RECORD_NAME)};
}

// Returns 0 for a record that has no name.
static uint64_t key_of(uint32_t kind, const uint8_t *record, size_t length) {
	uint64_t address = 0;
	switch (kind) {
	case OG_CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
	case OG_CUPTI_ACTIVITY_KIND_KERNEL:
		if (length >= OG_OFFSET_KERNEL_NAME + sizeof address) memcpy(&address, record + OG_OFFSET_KERNEL_NAME, sizeof address);
		return address;
	case OG_CUPTI_ACTIVITY_KIND_DRIVER:
	case OG_CUPTI_ACTIVITY_KIND_RUNTIME:
	case OG_CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API:
		return UINT64_C(1) << 63 | (uint64_t)kind << 32 | u32_at(record, OG_OFFSET_API_CBID);
	}
	return 0;
}

static unsigned slot_of(const struct writer *w, uint64_t key) {
	unsigned slot = (unsigned)(key * UINT64_C(0x9e3779b97f4a7c15) >> 40) % OG_NAME_SLOTS;
	while (w->keys[slot] && w->keys[slot] != key) slot = (slot + 1) % OG_NAME_SLOTS;
	return slot;
}

static void forget_names(struct writer *w) {
	memset(w->keys, 0, sizeof w->keys);
	w->names = 0;
}

// Makes sure of room for a record and the longest name.
static bool make_room(struct writer *w) {
	enum { NEEDED = sizeof(struct og_name_frame) + OG_MAX_RECORD_NAME + sizeof(struct og_header) + MAX_RECORD };
	if (w->block && w->block->used + NEEDED <= sizeof w->block->data) return true;
	if (w->block) og_queue_put(w->block);
	w->block = og_block_get();
	if (!w->block) return false;
	w->block->since = w->handed_out;
	forget_names(w);
	return true;
}

static void copy_record(struct writer *w, const uint8_t *record, size_t length) {
	if (length > MAX_RECORD) length = MAX_RECORD;
	uint32_t kind = u32_at(record, 0);
	if (kind == OG_CUPTI_ACTIVITY_KIND_DEVICE) {
		og_device_save(record, length);
		return;
	}
	if (!make_room(w)) {
		og_count(OG_LOSS_CAPTURE_OVERFLOW, 1);
		return;
	}
	struct og_block *block = w->block;
	uint64_t key = key_of(kind, record, length);
	unsigned slot = key ? slot_of(w, key) : OG_NO_NAME;
	if (key && !w->keys[slot]) {
		w->keys[slot] = key;
		block->used += og_put_name(block->data + block->used, slot, name_of(kind, key));
		if (++w->names == OG_NAME_SLOTS * 3 / 4) forget_names(w);
	}
	block->used += og_put_record(block->data + block->used, slot, record, length);
}

void og_records_copy(uint8_t *buffer, size_t valid, int64_t handed_out) {
	if (valid < 8) return;
	struct writer w;
	w.block = NULL;
	w.handed_out = handed_out;
	// Sizes differ between versions, so a record is as long as the step to the next.
	void *next = NULL;
	int status = og_api.cuptiActivityGetNextRecord(buffer, valid, &next);
	while (!status) {
		uint8_t *record = next;
		status = og_api.cuptiActivityGetNextRecord(buffer, valid, &next);
		uint8_t *end = status ? buffer + valid : next;
		if (end - record < 8) {
			status = -1;
			break;
		}
		__builtin_prefetch(end + MAX_RECORD); // The launching thread wrote it, on another core.
		copy_record(&w, record, (size_t)(end - record));
	}
	if (status != OG_CUPTI_ERROR_MAX_LIMIT_REACHED) og_count(OG_LOSS_UNREADABLE_BUFFER, 1);
	if (w.block) og_queue_put(w.block);
}
