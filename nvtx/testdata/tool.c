// An NVTX tool built on NVIDIA's own headers. It writes each call to TOOL_LOG.
#define NVTX_NO_IMPL
#include <inttypes.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

static FILE *out;

static void print(const char *call, nvtxDomainHandle_t domain, const nvtxEventAttributes_t *a) {
	if (a->version != NVTX_VERSION || a->size != NVTX_EVENT_ATTRIB_STRUCT_SIZE || a->messageType != NVTX_MESSAGE_TYPE_ASCII) abort();
	fprintf(out, "%s %" PRIuPTR " %s", call, (uintptr_t)domain, a->message.ascii);
	if (a->category) fprintf(out, " category=%u", a->category);
	if (a->payloadType == NVTX_PAYLOAD_TYPE_UNSIGNED_INT64) fprintf(out, " unsigned=%" PRIu64, a->payload.ullValue);
	if (a->payloadType == NVTX_PAYLOAD_TYPE_INT64) fprintf(out, " signed=%" PRId64, a->payload.llValue);
	if (a->payloadType == NVTX_PAYLOAD_TYPE_DOUBLE) fprintf(out, " double=%g", a->payload.dValue);
	fputc('\n', out);
}

static void DomainMarkEx(nvtxDomainHandle_t d, const nvtxEventAttributes_t *a) { print("mark", d, a); }
static int DomainRangePushEx(nvtxDomainHandle_t d, const nvtxEventAttributes_t *a) { return print("push", d, a), 0; }
static int DomainRangePop(nvtxDomainHandle_t d) { return fprintf(out, "pop %" PRIuPTR "\n", (uintptr_t)d), 0; }
static nvtxRangeId_t DomainRangeStartEx(nvtxDomainHandle_t d, const nvtxEventAttributes_t *a) { return print("start", d, a), 40 + (uintptr_t)d; }
static void DomainRangeEnd(nvtxDomainHandle_t d, nvtxRangeId_t id) { fprintf(out, "end %" PRIuPTR " %" PRIu64 "\n", (uintptr_t)d, id); }
static void DomainNameCategoryA(nvtxDomainHandle_t d, uint32_t id, const char *name) { fprintf(out, "category %" PRIuPTR " %u %s\n", (uintptr_t)d, id, name); }
static nvtxDomainHandle_t DomainCreateA(const char *name) { return fprintf(out, "domain %s\n", name), (nvtxDomainHandle_t)7; }
static void MarkEx(const nvtxEventAttributes_t *a) { DomainMarkEx(NULL, a); }
static int RangePushEx(const nvtxEventAttributes_t *a) { return DomainRangePushEx(NULL, a); }
static int RangePop(void) { return DomainRangePop(NULL); }
static nvtxRangeId_t RangeStartEx(const nvtxEventAttributes_t *a) { return DomainRangeStartEx(NULL, a); }
static void RangeEnd(nvtxRangeId_t id) { DomainRangeEnd(NULL, id); }
static void NameCategoryA(uint32_t id, const char *name) { DomainNameCategoryA(NULL, id, name); }

#define FILL(module, name) *table[NVTX_CBID_##module##_##name] = (NvtxFunctionPointer)(nvtx##name##_impl_fntype){name}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exports) {
	const NvtxExportTableCallbacks *callbacks = exports(NVTX_ETID_CALLBACKS);
	const NvtxExportTableVersionInfo *version = exports(NVTX_ETID_VERSIONINFO);
	if (callbacks->struct_size != sizeof *callbacks || version->struct_size != sizeof *version || version->version != NVTX_VERSION) return 0;
	version->SetInjectionNvtxVersion(NVTX_VERSION);
	if (!(out = fopen(getenv("TOOL_LOG"), "w"))) return 0;
	setvbuf(out, NULL, _IOLBF, 0);

	NvtxFunctionTable table;
	unsigned size;
	if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_SYNC, &table, &size) || size < NVTX_CBID_SYNC_SIZE) return 0;
	if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) || size != NVTX_CBID_CORE_SIZE) return 0;
	FILL(CORE, MarkEx), FILL(CORE, RangePushEx), FILL(CORE, RangePop), FILL(CORE, RangeStartEx), FILL(CORE, RangeEnd), FILL(CORE, NameCategoryA);
	if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) || size != NVTX_CBID_CORE2_SIZE) return 0;
	FILL(CORE2, DomainMarkEx), FILL(CORE2, DomainRangePushEx), FILL(CORE2, DomainRangePop), FILL(CORE2, DomainRangeStartEx);
	FILL(CORE2, DomainRangeEnd), FILL(CORE2, DomainNameCategoryA), FILL(CORE2, DomainCreateA);
	return 1;
}
