// Uses NVTX's payload extension as NCCL does, and with an argument, calls the real NCCL at that path.
#include <dlfcn.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stdio.h>

#include "cudasim.h"

enum { COLLECTIVE_ID = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 5 };

struct collective {
	uint64_t communicator;
	size_t bytes;
};

struct named {
	int32_t number;
	const char *name;
};

static uint64_t register_schema(nvtxDomainHandle_t domain, uint64_t id, const nvtxPayloadSchemaEntry_t entries[2]) {
	nvtxPayloadSchemaAttr_t schema = {
		.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES | (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0),
		.entries = entries, .numEntries = 2, .schemaId = id,
	};
	return nvtxPayloadSchemaRegister(domain, &schema);
}

static void push(nvtxDomainHandle_t domain, const char *name, const nvtxPayloadData_t *data) {
	nvtxEventAttributes_t attributes = {
		.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name,
		.payloadType = data ? NVTX_PAYLOAD_TYPE_EXT : 0, .reserved0 = 1, .payload.ullValue = (uintptr_t)data,
	};
	nvtxDomainRangePushEx(domain, &attributes);
}

static int use_payloads(void) {
	nvtxDomainHandle_t domain = nvtxDomainCreateA("like NCCL");
	register_schema(domain, COLLECTIVE_ID, (nvtxPayloadSchemaEntry_t[]){
		{.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT64, .name = "NCCL communicator ID"},
		{.type = NVTX_PAYLOAD_ENTRY_TYPE_SIZE, .name = "Message size [bytes]", .offset = offsetof(struct collective, bytes)},
	});
	uint64_t named_id = register_schema(domain, 0, (nvtxPayloadSchemaEntry_t[]){
		{.type = NVTX_PAYLOAD_ENTRY_TYPE_INT32},
		{.flags = NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE | NVTX_PAYLOAD_ENTRY_FLAG_POINTER, .type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING,
		 .offset = offsetof(struct named, name)},
	});
	nvtxPayloadData_t collective = {COLLECTIVE_ID, sizeof(struct collective), &(struct collective){0xfeedface12345678, 4096}};
	nvtxPayloadData_t named = {named_id, sizeof(struct named), &(struct named){1, "by payload"}};

	push(domain, "init", NULL);
	cudasim_kernel("in_init", 1000, 0);
	nvtxRangePopPayload(domain, &collective, 1);

	push(domain, "all-reduce", &collective);
	cudasim_kernel("in_all_reduce", 1000, 0);
	nvtxDomainRangePop(domain);

	collective.size = 8; // Its bytes lie beyond its end, and must not be read.
	push(domain, "cut short", &collective);
	cudasim_kernel("in_cut_short", 1000, 0);
	nvtxDomainRangePop(domain);

	nvtxRangeId_t id = nvtxRangeStartPayload(domain, &named, 1);
	nvtxRangeEndPayload(domain, id, NULL, 0);
	nvtxRangePushPayload(domain, &named, 1);
	cudasim_kernel("in_named", 1000, 0);
	nvtxRangePopPayload(domain, NULL, 0);
	cudasim_kernel("outside", 1000, 0);
	return !nvtxDomainIsEnabled(domain);
}

// With no GPU each call fails, but only after it has pushed its range.
static int use_nccl(const char *path) {
	enum { FLOAT32 = 7, SUM = 0 };
	void *nccl = dlopen(path, RTLD_NOW);
	if (!nccl) return fprintf(stderr, "%s\n", dlerror());
	int (*all_reduce)(const void *, void *, size_t, int, int, void *, void *) = dlsym(nccl, "ncclAllReduce");
	int (*destroy)(void *) = dlsym(nccl, "ncclCommDestroy");
	int (*finalize)(void *) = dlsym(nccl, "ncclCommFinalize");
	all_reduce(NULL, NULL, 1000, FLOAT32, SUM, NULL, NULL);
	finalize(NULL);
	destroy(NULL);
	cudasim_kernel("outside", 1000, 0);
	return 0;
}

int main(int argc, char **argv) {
	cudasim_synchronize(); // Capture starts with CUDA.
	return argc > 1 ? use_nccl(argv[1]) : use_payloads();
}
