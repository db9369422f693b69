// The contract between an NVTX client and a tool, for both of which this
// project has an implementation of its own.
#ifndef OTELGPU_NVTX_ABI_H
#define OTELGPU_NVTX_ABI_H

#include <stddef.h>
#include <stdint.h>
#include <wchar.h>

#define OG_NVTX_VARIABLE "NVTX_INJECTION64_PATH"
#define OG_NVTX_ENTRY "InitializeInjectionNvtx2"

// Each of these is NVTX's constant of the same name.
enum {
	OG_NVTX_VERSION = 3,
	OG_NVTX_ETID_CALLBACKS = 1,
	OG_NVTX_ETID_VERSIONINFO = 3,
	OG_NVTX_CB_MODULE_CORE = 1,
	OG_NVTX_CB_MODULE_CORE2 = 5,
	OG_NVTX_CB_MODULE_SYNC = 6,
	OG_NVTX_CBID_CORE_SIZE = 16,
	OG_NVTX_CBID_CORE2_SIZE = 16,
	OG_NVTX_MESSAGE_TYPE_ASCII = 1,
	OG_NVTX_MESSAGE_TYPE_UNICODE = 2,
	OG_NVTX_MESSAGE_TYPE_REGISTERED = 3,
	OG_NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 = 1,
	OG_NVTX_PAYLOAD_TYPE_FLOAT = 6,
};

struct og_nvtx_attributes { // nvtxEventAttributes_t
	uint16_t version, size;
	uint32_t category;
	int32_t color_type;
	uint32_t color;
	int32_t payload_type, reserved;
	uint64_t payload;
	int32_t message_type;
	const void *message;
};

// X(slot, name, result, parameters). Handles are pointers that only the tool understands.
#define OG_NVTX_CORE(X) \
	X(1, MarkEx, void, (const struct og_nvtx_attributes *)) \
	X(2, MarkA, void, (const char *)) \
	X(3, MarkW, void, (const wchar_t *)) \
	X(4, RangeStartEx, uint64_t, (const struct og_nvtx_attributes *)) \
	X(5, RangeStartA, uint64_t, (const char *)) \
	X(6, RangeStartW, uint64_t, (const wchar_t *)) \
	X(7, RangeEnd, void, (uint64_t)) \
	X(8, RangePushEx, int, (const struct og_nvtx_attributes *)) \
	X(9, RangePushA, int, (const char *)) \
	X(10, RangePushW, int, (const wchar_t *)) \
	X(11, RangePop, int, (void)) \
	X(12, NameCategoryA, void, (uint32_t, const char *)) \
	X(13, NameCategoryW, void, (uint32_t, const wchar_t *))

#define OG_NVTX_CORE2(X) \
	X(1, DomainMarkEx, void, (void *, const struct og_nvtx_attributes *)) \
	X(2, DomainRangeStartEx, uint64_t, (void *, const struct og_nvtx_attributes *)) \
	X(3, DomainRangeEnd, void, (void *, uint64_t)) \
	X(4, DomainRangePushEx, int, (void *, const struct og_nvtx_attributes *)) \
	X(5, DomainRangePop, int, (void *)) \
	X(8, DomainNameCategoryA, void, (void *, uint32_t, const char *)) \
	X(9, DomainNameCategoryW, void, (void *, uint32_t, const wchar_t *)) \
	X(10, DomainRegisterStringA, void *, (void *, const char *)) \
	X(11, DomainRegisterStringW, void *, (void *, const wchar_t *)) \
	X(12, DomainCreateA, void *, (const char *)) \
	X(13, DomainCreateW, void *, (const wchar_t *))

typedef void (*og_nvtx_fn)(void);

struct og_nvtx_callbacks { // NvtxExportTableCallbacks
	size_t size;
	// Gives the addresses of a module's function pointers, indexed by slot.
	int (*get_module)(int module, og_nvtx_fn ***table, unsigned *slots);
};

struct og_nvtx_version_info { // NvtxExportTableVersionInfo
	size_t size;
	uint32_t version, reserved;
	void (*set_tool_version)(uint32_t version);
};

typedef const void *(*og_nvtx_exports_fn)(uint32_t table);
typedef int (*og_nvtx_entry_fn)(og_nvtx_exports_fn exports);

#endif
