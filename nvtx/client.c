//go:build cgo && linux && (amd64 || arm64)

#define _GNU_SOURCE
#include "client.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// The tool fills these through the tables. Those that Go never calls are there
// too, since a tool may write any slot of any module without checking.
enum { MODULES = OG_NVTX_CB_MODULE_SYNC + 1, SLOTS = OG_NVTX_CBID_CORE_SIZE };
static og_nvtx_fn functions[MODULES][SLOTS];
static og_nvtx_fn *tables[MODULES][SLOTS + 1];

static int get_module(int module, og_nvtx_fn ***table, unsigned *slots) {
	if (module < 1 || module >= MODULES) return 0;
	if (table) *table = tables[module];
	if (slots) *slots = SLOTS;
	return 1;
}

static void ignore_tool_version(uint32_t version) { (void)version; }

static const void *exports(uint32_t table) {
	static const struct og_nvtx_callbacks callbacks = {sizeof callbacks, get_module};
	static const struct og_nvtx_version_info version = {sizeof version, OG_NVTX_VERSION, 0, ignore_tool_version};
	if (table == OG_NVTX_ETID_CALLBACKS) return &callbacks;
	return table == OG_NVTX_ETID_VERSIONINFO ? &version : NULL;
}

// The tool's function for a slot, or NULL. It is looked up on each call, as a
// tool may fill or change its slots at any time.
#define GETTER(module, slot, name, result, parameters) \
	__attribute__((unused)) static result(*name(void)) parameters { return (result(*) parameters)functions[module][slot]; }
#define CORE_GETTER(...) GETTER(OG_NVTX_CB_MODULE_CORE, __VA_ARGS__)
#define CORE2_GETTER(...) GETTER(OG_NVTX_CB_MODULE_CORE2, __VA_ARGS__)
OG_NVTX_CORE(CORE_GETTER)
OG_NVTX_CORE2(CORE2_GETTER)

// A thread's open ranges, by which a second or misplaced Pop is made harmless.
struct stack {
	uint64_t next_serial;
	size_t depth, room;
	struct pushed {
		uint64_t serial;
		uintptr_t domain;
	} ranges[];
};

static pthread_key_t stack_key;
static bool attached;

void og_client_attach(og_nvtx_entry_fn entry) {
	if (!entry) {
		const char *path = secure_getenv(OG_NVTX_VARIABLE);
		void *library = path ? dlopen(path, RTLD_LAZY) : NULL;
		if (library) *(void **)&entry = dlsym(library, OG_NVTX_ENTRY);
	}
	for (int module = 1; module < MODULES; module++)
		for (int slot = 1; slot < SLOTS; slot++) tables[module][slot] = &functions[module][slot];
	attached = entry && !pthread_key_create(&stack_key, free) && entry(exports);
	if (!attached) memset(functions, 0, sizeof functions);
}

static struct stack *stack_with_room(void) {
	static _Atomic uint64_t threads;
	struct stack *stack = pthread_getspecific(stack_key);
	if (stack && stack->depth < stack->room) return stack;
	bool fresh = !stack;
	size_t room = fresh ? 16 : 2 * stack->room;
	if (!(stack = realloc(stack, sizeof *stack + room * sizeof(struct pushed)))) return NULL;
	if (fresh) *stack = (struct stack){.next_serial = ++threads << 40};
	stack->room = room;
	pthread_setspecific(stack_key, stack);
	return stack;
}

// A name with a NUL after it, until the end of the block that declares it.
struct name {
	char *text;
	char small[256];
};

static void copy_name(struct name *name, const char *text, size_t length) {
	name->text = length < sizeof name->small ? NULL : malloc(length + 1);
	if (!name->text) {
		name->text = name->small;
		if (length >= sizeof name->small) length = sizeof name->small - 1;
	}
	if (length) memcpy(name->text, text, length);
	name->text[length] = '\0';
	// A NUL inside would hide the rest, and with it any context.
	for (char *nul = name->text; (nul += strlen(nul)) < name->text + length;) *nul = ' ';
}

static void free_name(struct name *name) {
	if (name->text != name->small) free(name->text);
}

#define NAME(variable, text, length) \
	struct name variable __attribute__((cleanup(free_name))); \
	copy_name(&variable, text, length)

static struct og_nvtx_attributes attributes(const struct name *name, struct og_client_details details) {
	return (struct og_nvtx_attributes){
		.version = OG_NVTX_VERSION,
		.size = sizeof(struct og_nvtx_attributes),
		.category = details.category,
		.payload_type = details.payload_type,
		.payload = details.payload,
		.message_type = OG_NVTX_MESSAGE_TYPE_ASCII,
		.message = name->text,
	};
}

uintptr_t og_client_domain(const char *text, size_t length) {
	NAME(name, text, length);
	return DomainCreateA() ? (uintptr_t)DomainCreateA()(name.text) : 0;
}

void og_client_name_category(uintptr_t domain, uint32_t id, const char *text, size_t length) {
	NAME(name, text, length);
	if (domain && DomainNameCategoryA()) DomainNameCategoryA()((void *)domain, id, name.text);
	if (!domain && NameCategoryA()) NameCategoryA()(id, name.text);
}

uint64_t og_client_push(uintptr_t domain, const char *text, size_t length, struct og_client_details details) {
	struct stack *stack = attached ? stack_with_room() : NULL;
	if (!stack) return 0;
	NAME(name, text, length);
	struct og_nvtx_attributes a = attributes(&name, details);
	if (domain && DomainRangePushEx())
		DomainRangePushEx()((void *)domain, &a);
	else if (!domain && RangePushEx())
		RangePushEx()(&a);
	else if (!domain && RangePushA())
		RangePushA()(name.text);
	else
		return 0;
	stack->ranges[stack->depth++] = (struct pushed){stack->next_serial, domain};
	return stack->next_serial++;
}

int og_client_pop(uint64_t serial) {
	struct stack *stack = pthread_getspecific(stack_key);
	size_t found = stack ? stack->depth : 0;
	while (found > 0 && stack->ranges[found - 1].serial != serial) found--;
	if (!found) return 0;

	uintptr_t domain = stack->ranges[--found].domain;
	size_t depth = stack->depth;
	stack->depth = found;
	for (size_t i = found; i < depth; i++) {
		if (stack->ranges[i].domain != domain)
			stack->ranges[stack->depth++] = stack->ranges[i];
		else if (domain && DomainRangePop())
			DomainRangePop()((void *)domain);
		else if (!domain && RangePop())
			RangePop()();
	}
	return (int)(depth - stack->depth);
}

uint64_t og_client_start(uintptr_t domain, const char *text, size_t length, struct og_client_details details) {
	NAME(name, text, length);
	struct og_nvtx_attributes a = attributes(&name, details);
	if (domain) return DomainRangeStartEx() ? DomainRangeStartEx()((void *)domain, &a) : 0;
	if (RangeStartEx()) return RangeStartEx()(&a);
	return RangeStartA() ? RangeStartA()(name.text) : 0;
}

void og_client_end(uintptr_t domain, uint64_t id) {
	if (domain && DomainRangeEnd()) DomainRangeEnd()((void *)domain, id);
	if (!domain && RangeEnd()) RangeEnd()(id);
}

void og_client_mark(uintptr_t domain, const char *text, size_t length, struct og_client_details details) {
	NAME(name, text, length);
	struct og_nvtx_attributes a = attributes(&name, details);
	if (domain && DomainMarkEx())
		DomainMarkEx()((void *)domain, &a);
	else if (!domain && MarkEx())
		MarkEx()(&a);
	else if (!domain && MarkA())
		MarkA()(name.text);
}
