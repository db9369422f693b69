// Fills buffers through NVIDIA's own structs, has the core walk them with a real
// libcupti, and saves the stream. The build names the structs that vary.
#include "base.h"

#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>

#include "buffers.h"
#include "calls.h"
#include "clock.h"
#include "round.h"

static uint8_t *buffer;
static size_t size, valid;

#define ADD(type, KIND, ...) \
	do { \
		CUpti_Activity##type record = {.kind = CUPTI_ACTIVITY_KIND_##KIND, __VA_ARGS__}; \
		memcpy(buffer + valid, &record, sizeof record); \
		valid += sizeof record; \
	} while (0)
#define ADD_VERSIONED(type, ...) ADD(type, __VA_ARGS__)
#define TIMES(from, to) .start = now + from, .end = now + to

static void next_buffer(void) {
	size_t max_records;
	if (buffer) og_buffer_completed(NULL, 0, buffer, size, valid);
	og_buffer_requested(&buffer, &size, &max_records);
	valid = 0;
}

static void add_records(uint64_t now) {
	next_buffer();
	ADD(ExternalCorrelation, EXTERNAL_CORRELATION, .externalKind = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2, .externalId = 1ull << 40, .correlationId = 1);
	ADD(ExternalCorrelation, EXTERNAL_CORRELATION, .externalKind = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, .externalId = 9, .correlationId = 1);
	ADD(API, RUNTIME, .cbid = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_ptsz_v7000, TIMES(0, 1), .threadId = 31, .correlationId = 1);
	ADD(API, DRIVER, .cbid = CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2_ptsz, TIMES(2, 3), .threadId = 32, .correlationId = 2, .returnValue = 700);
	ADD(API, RUNTIME, .cbid = 99999, TIMES(4, 5), .threadId = 33, .correlationId = 3);
	// These are muted, by the names that this library gives them.
	ADD(ExternalCorrelation, EXTERNAL_CORRELATION, .externalKind = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2, .externalId = 1, .correlationId = 90);
	ADD(API, RUNTIME, .cbid = CUPTI_RUNTIME_TRACE_CBID_cudaEventQuery_v3020, TIMES(5, 6), .correlationId = 90);
	ADD(API, RUNTIME, .cbid = CUPTI_RUNTIME_TRACE_CBID_cudaStreamQuery_ptsz_v7000, TIMES(5, 6), .correlationId = 91);
	ADD(API, RUNTIME, .cbid = CUPTI_RUNTIME_TRACE_CBID_cudaStreamGetCaptureInfo_v2_ptsz_v11030, TIMES(5, 6), .correlationId = 92);
	ADD(API, DRIVER, .cbid = CUPTI_DRIVER_TRACE_CBID_cuStreamGetCaptureInfo_v2, TIMES(5, 6), .correlationId = 93);
	ADD(API, INTERNAL_LAUNCH_API, TIMES(6, 7), .threadId = 34, .correlationId = 4);
	ADD_VERSIONED(KERNEL_RECORD, CONCURRENT_KERNEL, TIMES(10, 11), .name = "_Z4gemmPf", .deviceId = 1, .contextId = 99, .streamId = 7, .correlationId = 1,
	              .gridX = 2, .gridY = 3, .gridZ = 4, .blockX = 5, .blockY = 6, .blockZ = 8, .registersPerThread = 40,
	              .staticSharedMemory = 100, .dynamicSharedMemory = 28, .graphId = 12);
	ADD_VERSIONED(MEMCPY_RECORD, MEMCPY, TIMES(12, 13), .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
	              .bytes = 1ull << 33, .deviceId = 2, .streamId = 8, .correlationId = 2, .runtimeCorrelationId = 99, .graphId = 13);
	ADD(MemcpyPtoP4, MEMCPY2, TIMES(14, 15), .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, .bytes = 64, .deviceId = 3, .streamId = 9,
	    .srcDeviceId = 99, .correlationId = 3, .graphId = 14);
	ADD(Memset4, MEMSET, TIMES(16, 17), .value = 0x01010101, .bytes = 32, .deviceId = 4, .streamId = 10, .correlationId = 4, .graphId = 15);
	ADD_VERSIONED(GRAPH_RECORD, GRAPH_TRACE, TIMES(18, 19), .deviceId = 5, .streamId = 11, .correlationId = 5, .graphId = 16);
	ADD(Stream, STREAM, .streamId = 7); // not asked for, but CUPTI can step over it
	ADD_VERSIONED(MEMORY_RECORD, MEMORY2, .memoryOperationType = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE,
	              .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, .bytes = 4096, .timestamp = now + 20, .deviceId = 6, .correlationId = 6);
	ADD_VERSIONED(DEVICE_RECORD, DEVICE, .id = 1, .name = "Made-up GPU", .isCudaVisible = 1, .uuid = {{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}});

	// Nothing can be read past a kind that CUPTI does not know.
	next_buffer();
	ADD(Memset4, MEMSET, TIMES(30, 31), .correlationId = 7);
	*(uint32_t *)(buffer + valid) = 9999;
	valid += 64;
	ADD(Memset4, MEMSET, TIMES(32, 33), .correlationId = 8);

	next_buffer();
	ADD(Memset4, MEMSET, TIMES(40, 41), .correlationId = 9);
	ADD_VERSIONED(KERNEL_RECORD, CONCURRENT_KERNEL, TIMES(42, 43), .name = "cut off");
	valid -= 8;

	next_buffer(); // which goes back empty
	next_buffer();
}

int main(int argc, char **argv) {
	// og_load would rightly refuse, for want of a driver.
	void *library = argc == 3 ? dlopen(argv[1], RTLD_LAZY) : NULL;
	FILE *out = library ? fopen(argv[2], "wb") : NULL;
	if (!out || !og_memory_init()) return 1;
#define FIND(name, parameters) *(void **)&og_api.name = dlsym(library, #name);
	OG_CUPTI_FUNCTIONS(FIND)

	og_calls_init();
	og_round_reset();
	og_buffers_discard_from(INT64_MAX);
	add_records((uint64_t)og_time());
	og_round_begin(0, 0);
	const uint8_t *chunk;
	for (size_t length; (length = og_next(&chunk));) fwrite(chunk, 1, length, out);
	return fclose(out);
}
