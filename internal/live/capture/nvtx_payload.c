//go:build cgo && linux && (amd64 || arm64)

// NCCL needs this extension: it pops some of its ranges through it, and describes each
// collective with a payload. Of a payload we read only the event's name and NCCL's two fields.
#include "nvtx_payload.h"

#include "names.h"
#include "ranges.h"

#define DECLARE(slot, name, result, parameters) static result name parameters;
OG_NVTX_PAYLOAD(DECLARE)

typedef const struct og_nvtx_payload_data payload_data;

enum { ABSENT = -1, MAX_OFFSET = 1 << 20, MAX_PAYLOADS = 64 };

// Where the fields that we read lie in the payloads of one schema.
struct layout {
	int32_t communicator, bytes, message;
	enum { POINTER, REGISTERED, EMBEDDED } message_form;
	uintptr_t schema_name; // a registered string, or 0
};

static bool is_named(const struct og_nvtx_schema_entry *entry, const char *name) { return entry->name && !strcmp(entry->name, name); }

static void add_message(struct layout *layout, const struct og_nvtx_schema_entry *entry) {
	if (entry->type == OG_NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE)
		layout->message_form = REGISTERED;
	else if (entry->type != OG_NVTX_PAYLOAD_ENTRY_TYPE_CSTRING && entry->type != OG_NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8)
		return;
	else // An embedded string is at worst read wrongly, while a wrong pointer would crash the program.
		layout->message_form = entry->flags & OG_NVTX_PAYLOAD_ENTRY_FLAG_POINTER ? POINTER : EMBEDDED;
	layout->message = (int32_t)entry->offset;
}

static struct layout layout_of(const struct og_nvtx_schema *schema) {
	struct layout layout = {.communicator = ABSENT, .bytes = ABSENT, .message = ABSENT};
	if (schema->field_mask & OG_NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME && schema->name)
		layout.schema_name = og_string_register(og_text_of(schema->name, OG_MAX_LABEL));
	bool has_entries = schema->field_mask & OG_NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES && schema->entries;
	bool has_count = schema->field_mask & OG_NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
	for (size_t i = 0; has_entries && has_count && i < schema->num_entries; i++) {
		const struct og_nvtx_schema_entry *entry = &schema->entries[i];
		// After the first entry, an offset of 0 leaves it to the tool to work out the layout. We do not.
		if ((i > 0 && !entry->offset) || entry->offset > MAX_OFFSET) continue;
		if (entry->flags & OG_NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE)
			add_message(&layout, entry);
		else if (entry->type == OG_NVTX_PAYLOAD_ENTRY_TYPE_UINT64 && is_named(entry, "NCCL communicator ID"))
			layout.communicator = (int32_t)entry->offset;
		else if (entry->type == OG_NVTX_PAYLOAD_ENTRY_TYPE_SIZE && is_named(entry, "Message size [bytes]"))
			layout.bytes = (int32_t)entry->offset;
	}
	return layout;
}

static uint64_t PayloadSchemaRegister(void *domain, const struct og_nvtx_schema *schema) {
	static _Atomic uint64_t next_id = UINT64_C(1) << 32; // where NVTX has a tool's own ids begin
	if (!schema) return 0;
	bool has_id = schema->field_mask & OG_NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID && schema->schema_id;
	uint64_t id = has_id ? schema->schema_id : next_id++;
	struct layout layout = layout_of(schema);
	og_schema_register(og_domain(domain), id, (struct og_text){(const char *)&layout, sizeof layout});
	return id;
}

// Returns the eight bytes at an offset, or a stand-in if the payload has none there.
static uint64_t field(payload_data *data, int32_t offset, uint64_t otherwise) {
	return offset != ABSENT && (size_t)offset + 8 <= data->size ? og_u64_at(data->payload, (size_t)offset) : otherwise;
}

static struct og_text message(payload_data *data, const struct layout *layout) {
	if (layout->message == ABSENT || (size_t)layout->message >= data->size) return og_string(layout->schema_name);
	size_t room = data->size - (size_t)layout->message;
	switch (layout->message_form) {
	case POINTER: return og_text_of((const char *)(uintptr_t)field(data, layout->message, 0), OG_NAME_LIMIT);
	case REGISTERED: return og_string(field(data, layout->message, 0));
	default: return og_text_of((const char *)data->payload + layout->message, room < OG_NAME_LIMIT ? room : OG_NAME_LIMIT);
	}
}

void og_payloads_read(struct og_event *e, payload_data *payloads, size_t count) {
	for (size_t i = 0; payloads && i < count && i < MAX_PAYLOADS; i++) {
		payload_data *data = &payloads[i];
		struct og_text schema = og_schema(e->domain, data->schema_id);
		struct layout layout;
		if (schema.length != sizeof layout || !data->payload) continue;
		memcpy(&layout, schema.data, sizeof layout);
		if (!e->name.length) e->name = message(data, &layout);
		if (layout.communicator == ABSENT && layout.bytes == ABSENT) continue;
		e->payload_type = OG_PAYLOAD_COLLECTIVE;
		e->payload = field(data, layout.bytes, OG_UNKNOWN);
		e->communicator = field(data, layout.communicator, OG_UNKNOWN);
	}
}

static const struct og_event *read_event(struct og_event *e, void *domain, payload_data *payloads, size_t count) {
	*e = (struct og_event){.name = OG_TEXT(""), .domain = og_domain(domain)};
	og_payloads_read(e, payloads, count);
	return e;
}

static void MarkPayload(void *domain, payload_data *payloads, size_t count) {
	struct og_event e;
	og_range_mark(read_event(&e, domain, payloads, count));
}

static int RangePushPayload(void *domain, payload_data *payloads, size_t count) {
	struct og_event e;
	return og_range_push(read_event(&e, domain, payloads, count));
}

static int RangePopPayload(void *domain, payload_data *payloads, size_t count) {
	(void)payloads, (void)count;
	return og_range_pop(og_domain(domain));
}

static uint64_t RangeStartPayload(void *domain, payload_data *payloads, size_t count) {
	struct og_event e;
	return og_range_start(read_event(&e, domain, payloads, count));
}

static void RangeEndPayload(void *domain, uint64_t id, payload_data *payloads, size_t count) {
	(void)domain, (void)payloads, (void)count;
	og_range_end(id);
}

static uint8_t DomainIsEnabled(void *domain) {
	(void)domain;
	return 1;
}

#define FILL(slot, name, result, parameters) \
	if (slot < (ptrdiff_t)segment->slot_count) segment->function_slots[slot] = (intptr_t)name;

// A client makes no-ops of the slots that stay empty, which is all of another extension's.
int InitializeInjectionNvtxExtension(struct og_nvtx_module *module) {
	if (!module || module->struct_size < sizeof *module) return 0;
	// All versions so far have the same structs, and differ only in the low byte of this id.
	bool is_known = module->module_id == OG_NVTX_EXT_PAYLOAD_MODULEID && module->compat_id >> 8 == OG_NVTX_EXT_PAYLOAD_COMPATID >> 8;
	struct og_nvtx_segment *segment = module->segments;
	if (is_known && module->segments_count && segment && segment->function_slots) {
		OG_NVTX_PAYLOAD(FILL)
	}
	return 1;
}
