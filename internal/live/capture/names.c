//go:build cgo && linux && (amd64 || arm64)

// A handle must stay good for ever, so the tables only grow, up to a limit. They
// take no lock, which also keeps them usable after a fork.
#include "names.h"

#include "contexts.h"

#include "event.h"

struct entry {
	uint64_t key;
	size_t length;
	char text[];
};

struct table {
	struct entry *_Atomic *slots;
	size_t size, max_bytes;
	bool keyed_by_text;
	_Atomic size_t entries, bytes;
};

enum { DOMAINS = 1024, LOST_DOMAIN = DOMAINS + 1 };

static struct entry *_Atomic string_slots[1 << 15], *_Atomic domain_slots[DOMAINS], *_Atomic category_slots[1 << 12], *_Atomic schema_slots[1 << 10];

static struct table strings = {string_slots, OG_LENGTH(string_slots), 8 << 20, true, 0, 0};
static struct table domains = {domain_slots, OG_LENGTH(domain_slots), SIZE_MAX, true, 0, 0};
static struct table categories = {category_slots, OG_LENGTH(category_slots), SIZE_MAX, false, 0, 0};
static struct table schemas = {schema_slots, OG_LENGTH(schema_slots), SIZE_MAX, false, 0, 0};

static const char placeholder[] = "(too many NVTX names)";
static const struct og_text no_room = {placeholder, sizeof placeholder - 1};

static uint64_t hash(struct og_text text) { // FNV-1a
	uint64_t sum = UINT64_C(0xcbf29ce484222325);
	for (size_t i = 0; i < text.length; i++) sum = (sum ^ (uint8_t)text.data[i]) * UINT64_C(0x100000001b3);
	return sum;
}

static struct entry *new_entry(struct table *table, uint64_t key, struct og_text text) {
	if (table->entries >= table->size * 3 / 4 || table->bytes + text.length > table->max_bytes) return NULL;
	struct entry *entry = malloc(sizeof *entry + text.length);
	if (!entry) return NULL;
	entry->key = key;
	entry->length = text.length;
	memcpy(entry->text, text.data, text.length);
	return entry;
}

// Returns an entry's handle, or 0 if it is not there and may not or cannot be added.
static size_t find(struct table *table, uint64_t key, struct og_text text, bool add) {
	size_t first = (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> 32);
	for (size_t i = 0; i < table->size; i++) {
		size_t slot = (first + i) % table->size;
		struct entry *found = table->slots[slot];
		if (!found) {
			struct entry *fresh = add ? new_entry(table, key, text) : NULL;
			if (!fresh) break;
			if (atomic_compare_exchange_strong(&table->slots[slot], &found, fresh)) {
				table->entries++;
				table->bytes += text.length;
				return slot + 1;
			}
			free(fresh);
		}
		if (found->key == key && (!table->keyed_by_text || (found->length == text.length && !memcmp(found->text, text.data, text.length))))
			return slot + 1;
	}
	og_count(OG_LOSS_NAME_TABLE_FULL, add);
	return 0;
}

static struct og_text text_of(const struct table *table, uintptr_t handle) {
	const struct entry *entry = handle >= 1 && handle <= table->size ? table->slots[handle - 1] : NULL;
	return entry ? (struct og_text){entry->text, entry->length} : (struct og_text){"", 0};
}

static struct og_text label(struct og_text name) {
	if (name.length > OG_MAX_LABEL) name.length = OG_MAX_LABEL;
	return name;
}

uintptr_t og_string_register(struct og_text text) {
	size_t handle = find(&strings, hash(text), text, true);
	if (handle) return handle;
	return og_names_context(text) ? OG_LOST_CONTEXT : OG_LOST_STRING;
}

struct og_text og_string(uintptr_t handle) {
	return handle == OG_LOST_STRING || handle == OG_LOST_CONTEXT ? no_room : text_of(&strings, handle);
}

uint16_t og_domain_register(struct og_text name) {
	size_t handle = find(&domains, hash(name), label(name), true);
	return handle ? (uint16_t)handle : LOST_DOMAIN;
}

uint16_t og_domain(const void *handle) { return (uintptr_t)handle <= LOST_DOMAIN ? (uint16_t)(uintptr_t)handle : OG_DEFAULT_DOMAIN; }

struct og_text og_domain_name(uint16_t domain) { return domain == LOST_DOMAIN ? no_room : text_of(&domains, domain); }

// A category keeps the first name that it is given.
void og_category_register(uint16_t domain, uint32_t category, struct og_text name) {
	find(&categories, (uint64_t)domain << 32 | category, label(name), true);
}

struct og_text og_category_name(uint16_t domain, uint32_t category) {
	return text_of(&categories, find(&categories, (uint64_t)domain << 32 | category, (struct og_text){"", 0}, false));
}

// A schema's id has at most 33 bits.
static uint64_t schema_key(uint16_t domain, uint64_t id) { return (uint64_t)domain << 48 ^ id; }

void og_schema_register(uint16_t domain, uint64_t id, struct og_text bytes) { find(&schemas, schema_key(domain, id), bytes, true); }

struct og_text og_schema(uint16_t domain, uint64_t id) {
	return text_of(&schemas, find(&schemas, schema_key(domain, id), (struct og_text){"", 0}, false));
}
