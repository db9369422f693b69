// The contract between a client of NVTX's payload extension and a tool.
#ifndef OTELGPU_NVTX_PAYLOAD_ABI_H
#define OTELGPU_NVTX_PAYLOAD_ABI_H

#include <stddef.h>
#include <stdint.h>

// Each of these is NVTX's constant of the same name.
enum {
	OG_NVTX_EXT_PAYLOAD_MODULEID = 2,
	OG_NVTX_EXT_PAYLOAD_COMPATID = 0x0104,
	OG_NVTX_PAYLOAD_TYPE_EXT = (int32_t)0xdfbd0009,
	OG_NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME = 1 << 1,
	OG_NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES = 1 << 4,
	OG_NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES = 1 << 5,
	OG_NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID = 1 << 8,
	OG_NVTX_PAYLOAD_ENTRY_FLAG_POINTER = 1 << 1,
	OG_NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE = 1 << 10,
	OG_NVTX_PAYLOAD_ENTRY_TYPE_UINT64 = 18,
	OG_NVTX_PAYLOAD_ENTRY_TYPE_SIZE = 22,
	OG_NVTX_PAYLOAD_ENTRY_TYPE_CSTRING = 75,
	OG_NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8 = 76,
	OG_NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE = 80,
};

struct og_nvtx_payload_data { // nvtxPayloadData_t
	uint64_t schema_id;
	size_t size;
	const void *payload;
};

struct og_nvtx_schema_entry { // nvtxPayloadSchemaEntry_t
	uint64_t flags, type;
	const char *name, *description;
	uint64_t array_or_union_detail, offset;
	const void *semantics, *reserved;
};

struct og_nvtx_schema { // nvtxPayloadSchemaAttr_t
	uint64_t field_mask;
	const char *name;
	uint64_t type, flags;
	const struct og_nvtx_schema_entry *entries;
	size_t num_entries, payload_static_size, pack_align;
	uint64_t schema_id;
	void *extension; // Older clients' structs end before this.
};

struct og_nvtx_segment { // nvtxExtModuleSegment_t
	size_t segment_id, slot_count;
	intptr_t *function_slots;
};

struct og_nvtx_module { // nvtxExtModuleInfo_t
	uint16_t nvtx_ver, struct_size, module_id, compat_id;
	size_t segments_count;
	struct og_nvtx_segment *segments;
	void *get_export_function;
	const void *ext_info;
};

// X(slot, name, result, parameters)
#define OG_NVTX_PAYLOAD(X) \
	X(0, PayloadSchemaRegister, uint64_t, (void *, const struct og_nvtx_schema *)) \
	X(2, MarkPayload, void, (void *, const struct og_nvtx_payload_data *, size_t)) \
	X(3, RangePushPayload, int, (void *, const struct og_nvtx_payload_data *, size_t)) \
	X(4, RangePopPayload, int, (void *, const struct og_nvtx_payload_data *, size_t)) \
	X(5, RangeStartPayload, uint64_t, (void *, const struct og_nvtx_payload_data *, size_t)) \
	X(6, RangeEndPayload, void, (void *, uint64_t, const struct og_nvtx_payload_data *, size_t)) \
	X(7, DomainIsEnabled, uint8_t, (void *))

#endif
