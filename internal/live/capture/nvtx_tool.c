//go:build cgo && linux && (amd64 || arm64)

// The NVTX tool: the functions that every NVTX client in the process calls, on
// its own threads.
#include "names.h"
#include "nvtx_payload.h"
#include "ranges.h"

typedef const struct og_nvtx_attributes attributes;

#define DECLARE(slot, name, result, parameters) static result name parameters;
OG_NVTX_CORE(DECLARE)
OG_NVTX_CORE2(DECLARE)

// Holds a wide string as UTF-8, until the end of the block that declares it.
struct scratch {
	char *heap;
	char small[256];
};

static void free_scratch(struct scratch *scratch) {
	if (scratch->heap) free(scratch->heap);
}

#define SCRATCH(name) \
	struct scratch name __attribute__((cleanup(free_scratch))); \
	name.heap = NULL

static struct og_text narrow(const char *text) { return og_text_of(text, OG_NAME_LIMIT); }

static size_t put_utf8(char *to, uint32_t code) {
	if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) code = 0xfffd;
	size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
	for (size_t i = length - 1; i > 0; i--, code >>= 6) to[i] = (char)(0x80 | (code & 0x3f));
	to[0] = (char)(length == 1 ? code : (0xf00 >> length & 0xf0) | code);
	return length;
}

static struct og_text wide(const wchar_t *text, struct scratch *scratch) {
	size_t count = text ? wcsnlen(text, OG_NAME_LIMIT) : 0, length = 0;
	char *to = count * 4 <= sizeof scratch->small ? scratch->small : (scratch->heap = malloc(count * 4));
	if (!to) return narrow(NULL);
	for (size_t i = 0; i < count; i++) length += put_utf8(to + length, (uint32_t)text[i]);
	return (struct og_text){to, length};
}

static const struct og_event *read_event(struct og_event *e, void *domain, attributes *a, struct scratch *scratch) {
	*e = (struct og_event){.name = narrow(NULL), .domain = og_domain(domain)};
	if (!a) return e;
	e->category = a->category;
	if (a->payload_type >= OG_NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 && a->payload_type <= OG_NVTX_PAYLOAD_TYPE_FLOAT) {
		e->payload_type = (uint8_t)a->payload_type;
		e->payload = a->payload;
	}
	switch (a->message_type) {
	case OG_NVTX_MESSAGE_TYPE_ASCII:
		e->name = narrow(a->message);
		break;
	case OG_NVTX_MESSAGE_TYPE_UNICODE:
		e->name = wide(a->message, scratch);
		break;
	case OG_NVTX_MESSAGE_TYPE_REGISTERED:
		e->name = og_string((uintptr_t)a->message);
		e->is_scope = (uintptr_t)a->message == OG_LOST_CONTEXT; // of nobody, so its work goes to no other request
		break;
	}
	// Such a payload is a pointer to a list, whose length is in the reserved field.
	if (a->payload_type == OG_NVTX_PAYLOAD_TYPE_EXT) og_payloads_read(e, (const void *)(uintptr_t)a->payload, (size_t)a->reserved);
	return e;
}

#define ASCII(text) (&(attributes){.message_type = OG_NVTX_MESSAGE_TYPE_ASCII, .message = (text)})
#define UNICODE(text) (&(attributes){.message_type = OG_NVTX_MESSAGE_TYPE_UNICODE, .message = (text)})

static void DomainMarkEx(void *domain, attributes *a) {
	SCRATCH(scratch);
	struct og_event e;
	og_range_mark(read_event(&e, domain, a, &scratch));
}

static uint64_t DomainRangeStartEx(void *domain, attributes *a) {
	SCRATCH(scratch);
	struct og_event e;
	return og_range_start(read_event(&e, domain, a, &scratch));
}

static void DomainRangeEnd(void *domain, uint64_t id) {
	(void)domain;
	og_range_end(id);
}

static int DomainRangePushEx(void *domain, attributes *a) {
	SCRATCH(scratch);
	struct og_event e;
	return og_range_push(read_event(&e, domain, a, &scratch));
}

static int DomainRangePop(void *domain) { return og_range_pop(og_domain(domain)); }

static void DomainNameCategoryA(void *domain, uint32_t id, const char *name) { og_category_register(og_domain(domain), id, narrow(name)); }

static void DomainNameCategoryW(void *domain, uint32_t id, const wchar_t *name) {
	SCRATCH(scratch);
	og_category_register(og_domain(domain), id, wide(name, &scratch));
}

static void *DomainRegisterStringA(void *domain, const char *text) {
	(void)domain;
	return (void *)og_string_register(narrow(text));
}

static void *DomainRegisterStringW(void *domain, const wchar_t *text) {
	(void)domain;
	SCRATCH(scratch);
	return (void *)og_string_register(wide(text, &scratch));
}

static void *DomainCreateA(const char *name) { return (void *)(uintptr_t)og_domain_register(narrow(name)); }

static void *DomainCreateW(const wchar_t *name) {
	SCRATCH(scratch);
	return (void *)(uintptr_t)og_domain_register(wide(name, &scratch));
}

static void MarkEx(attributes *a) { DomainMarkEx(NULL, a); }
static void MarkA(const char *name) { MarkEx(ASCII(name)); }
static void MarkW(const wchar_t *name) { MarkEx(UNICODE(name)); }
static uint64_t RangeStartEx(attributes *a) { return DomainRangeStartEx(NULL, a); }
static uint64_t RangeStartA(const char *name) { return RangeStartEx(ASCII(name)); }
static uint64_t RangeStartW(const wchar_t *name) { return RangeStartEx(UNICODE(name)); }
static void RangeEnd(uint64_t id) { og_range_end(id); }
static int RangePushEx(attributes *a) { return DomainRangePushEx(NULL, a); }
static int RangePushA(const char *name) { return RangePushEx(ASCII(name)); }
static int RangePushW(const wchar_t *name) { return RangePushEx(UNICODE(name)); }
static int RangePop(void) { return og_range_pop(OG_DEFAULT_DOMAIN); }
static void NameCategoryA(uint32_t id, const char *name) { DomainNameCategoryA(NULL, id, name); }
static void NameCategoryW(uint32_t id, const wchar_t *name) { DomainNameCategoryW(NULL, id, name); }

// A client makes no-ops of the slots that stay empty. Older ones have fewer.
#define FILL(slot, name, result, parameters) \
	if (slot < slots && table[slot]) *table[slot] = (og_nvtx_fn)name;

int InitializeInjectionNvtx2(og_nvtx_exports_fn exports) {
	const struct og_nvtx_callbacks *client = exports ? exports(OG_NVTX_ETID_CALLBACKS) : NULL;
	og_nvtx_fn **table;
	unsigned slots;
	if (!client || client->size < sizeof *client || !client->get_module(OG_NVTX_CB_MODULE_CORE, &table, &slots)) return 0;
	OG_NVTX_CORE(FILL)
	if (client->get_module(OG_NVTX_CB_MODULE_CORE2, &table, &slots)) {
		OG_NVTX_CORE2(FILL)
	}
	return 1;
}
