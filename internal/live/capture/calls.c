//go:build cgo && linux && (amd64 || arm64)

#include "calls.h"

#include <ctype.h>

#include "load.h"

enum { MAX_CBID = 2048 };

// Polls and frequent getters, which launch nothing and never wait for the GPU. A list of the
// calls to keep would orphan the work of any launch that it forgot. Calls are found by name,
// since each has several ids, and new versions of CUDA add more.
static const char *const muted_names[] = {
	"cudaEventQuery", "cuEventQuery",
	"cudaStreamQuery", "cuStreamQuery",
	"cudaEventElapsedTime", "cuEventElapsedTime",
	"cudaStreamIsCapturing", "cuStreamIsCapturing",
	"cudaStreamGetCaptureInfo", "cuStreamGetCaptureInfo",
	"cudaThreadExchangeStreamCaptureMode", "cuThreadExchangeStreamCaptureMode",
	"cudaStreamGetPriority", "cuStreamGetPriority",
	"cudaDeviceGetStreamPriorityRange", "cuCtxGetStreamPriorityRange",
	"cudaDeviceGetAttribute", "cuDeviceGetAttribute",
	"cudaPointerGetAttributes", "cuPointerGetAttribute", "cuPointerGetAttributes",
	"cudaFuncGetAttributes", "cuFuncGetAttribute", "cuKernelGetAttribute",
	"cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cuOccupancyMaxActiveBlocksPerMultiprocessor",
	"cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", "cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
	"cudaGetDevice", "cuCtxGetDevice", "cuCtxGetCurrent", "cuStreamGetCtx", "cuDevicePrimaryCtxGetState",
	"cudaGetDeviceCount", "cuDeviceGetCount",
	"cudaDriverGetVersion", "cuDriverGetVersion",
	"cudaGetDriverEntryPoint", "cuGetProcAddress",
	"cudaGetLastError", "cudaPeekAtLastError",
};

static bool muted_driver[MAX_CBID], muted_runtime[MAX_CBID];

// Takes "_ptsz", "_ptds", and versions such as "_v2" or "_v11060", off the end.
static struct og_text without_suffixes(struct og_text name) {
	for (const char *suffix; (suffix = memrchr(name.data, '_', name.length));) {
		bool version = suffix[1] == 'v' && isdigit((unsigned char)suffix[2]);
		if (!version && strncmp(suffix, "_ptsz", 5) && strncmp(suffix, "_ptds", 5)) break;
		name.length = (size_t)(suffix - name.data);
	}
	return name;
}

struct og_text og_call_name(uint32_t kind, uint32_t cbid) {
	int domain = kind == OG_CUPTI_ACTIVITY_KIND_DRIVER ? OG_CUPTI_CB_DOMAIN_DRIVER_API : OG_CUPTI_CB_DOMAIN_RUNTIME_API;
	const char *name = NULL;
	if (og_api.cuptiGetCallbackName(domain, cbid, &name) || !name) return OG_TEXT("unknown call");
	return without_suffixes(og_text_of(name, OG_MAX_RECORD_NAME));
}

static bool has_muted_name(uint32_t kind, uint32_t cbid) {
	struct og_text name = og_call_name(kind, cbid);
	for (size_t i = 0; i < OG_LENGTH(muted_names); i++)
		if (!strncmp(muted_names[i], name.data, name.length) && !muted_names[i][name.length]) return true;
	return false;
}

void og_calls_init(void) {
	for (uint32_t cbid = 1; cbid < MAX_CBID; cbid++) {
		muted_driver[cbid] = has_muted_name(OG_CUPTI_ACTIVITY_KIND_DRIVER, cbid);
		muted_runtime[cbid] = has_muted_name(OG_CUPTI_ACTIVITY_KIND_RUNTIME, cbid);
	}
}

void og_calls_mute(void) {
	if (!og_api.cuptiActivityEnableDriverApi || !og_api.cuptiActivityEnableRuntimeApi) return;
	for (uint32_t cbid = 1; cbid < MAX_CBID; cbid++) {
		if (muted_driver[cbid]) og_api.cuptiActivityEnableDriverApi(cbid, 0);
		if (muted_runtime[cbid]) og_api.cuptiActivityEnableRuntimeApi(cbid, 0);
	}
}

bool og_call_is_muted(uint32_t kind, uint32_t cbid) {
	if (cbid >= MAX_CBID) return false;
	return kind == OG_CUPTI_ACTIVITY_KIND_RUNTIME ? muted_runtime[cbid] : kind == OG_CUPTI_ACTIVITY_KIND_DRIVER && muted_driver[cbid];
}
