//go:build cgo && linux && (amd64 || arm64)

// Loads the driver and CUPTI. Neither is ever unloaded or finalized, as some
// versions crash on that.
#include "load.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

#define INSTALL_CUPTI \
	"install CUPTI (the toolkit's cuda-cupti package, conda's cuda-cupti or pip's nvidia-cuda-cupti), " \
	"and name its libcupti in " OG_LIBRARY_VARIABLE

struct og_api og_api;
struct og_info og_loaded;

static void *cupti;

bool og_fail(struct og_error *error, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->text, sizeof error->text, format, arguments);
	va_end(arguments);
	return false;
}

bool og_fail_cupti(struct og_error *error, const char *action, int status) {
	const char *name = NULL, *remedy = "run otelgpu doctor for more";
	if (og_api.cuptiGetResultString(status, &name) || !name) name = "an unknown error";
	switch (status) {
	case OG_CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
		remedy = "another profiler or a debugger (Nsight, torch.profiler, cuda-gdb) has taken CUPTI, which serves only one; run without it";
		break;
	case OG_CUPTI_ERROR_NOT_INITIALIZED:
		remedy = "the driver is probably too old for this CUPTI, or the GPU too old or too new; "
		         "update the driver, or name a matching libcupti in " OG_LIBRARY_VARIABLE;
		break;
	case OG_CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
		remedy = "this system lets only administrators trace the GPU; run as root, or allow profiling in the driver's options";
		break;
	case OG_CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED:
		remedy = "this CUPTI cannot trace a virtual GPU; use a newer driver and CUPTI, or have the whole GPU passed through to this machine";
		break;
	case OG_CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
		remedy = "the hypervisor forbids profiling this virtual GPU; ask its administrator to set the vGPU parameter enable_profiling=1";
		break;
	case OG_CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED:
		remedy = "the GPU is in confidential computing mode, which forbids tracing; only its devtools mode allows it, and that gives up the protection";
		break;
	case OG_CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED:
		remedy = "CUPTI does not support mining (CMP) cards; use another GPU";
		break;
	case OG_CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED:
		remedy = "this CUPTI cannot trace a MIG instance; name a newer libcupti in " OG_LIBRARY_VARIABLE ", or use a whole GPU";
		break;
	case OG_CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED:
		remedy = "CUPTI cannot trace GPUs that are joined by SLI; turn SLI off";
		break;
	case OG_CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED:
		remedy = "this CUPTI or driver cannot trace under WSL; use WSL 2, update the Windows driver, and name a newer libcupti in " OG_LIBRARY_VARIABLE;
		break;
	}
	return og_fail(error, "CUPTI (%s) could not %s: %s (%d); %s", og_loaded.library.path, action, name, status, remedy);
}

#define FIND(name, parameters) *(void **)&og_api.name = dlsym(library, #name);
#define REQUIRE(name, parameters) \
	FIND(name, parameters) \
	if (!og_api.name) missing = #name;

// No CUPTI function may be called unless this succeeds: without a working
// driver, some versions crash in every one.
static bool load_driver(bool init, struct og_error *error) {
	void *library = dlopen("libcuda.so.1", RTLD_LAZY);
	if (!library)
		return og_fail(error, "there is no NVIDIA driver (%s); install one, or give the container a GPU (docker run --gpus all)", dlerror());
	const char *missing = NULL;
	OG_DRIVER_FUNCTIONS(REQUIRE)
	if (missing) return og_fail(error, "libcuda.so.1 has no %s, so it is not NVIDIA's driver; check LD_LIBRARY_PATH", missing);

	int version = 0, status = og_api.cuDriverGetVersion(&version);
	if (!status) og_loaded.driver = version;
	if (!status && init) status = og_api.cuInit(0);
	switch (status) {
	case 0:
		return true;
	case OG_CUDA_ERROR_STUB_LIBRARY:
		return og_fail(error, "libcuda.so.1 is the toolkit's stub, not a driver; take the stubs folder out of LD_LIBRARY_PATH and the program's rpath");
	case OG_CUDA_ERROR_NO_DEVICE:
		return og_fail(error, "the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES and nvidia-smi, and that a container was given a GPU");
	default:
		return og_fail(error, "the NVIDIA driver does not start (CUDA error %d); check nvidia-smi, and reboot if the driver was just updated", status);
	}
}

static bool load_cupti(const struct og_candidate *candidate, struct og_error *error) {
	if (candidate->major > og_loaded.driver / 1000)
		return og_fail(error, "%s is for CUDA %d, but the driver supports only %d.%d; update the driver, or name an older libcupti in " OG_LIBRARY_VARIABLE,
		               candidate->path, candidate->major, og_loaded.driver / 1000, og_loaded.driver % 1000 / 10);
	void *library = dlopen(candidate->path, RTLD_LAZY | RTLD_NODELETE);
	if (!library) return og_fail(error, "CUPTI does not load (%s); " INSTALL_CUPTI, dlerror());
	const char *missing = NULL;
	OG_CUPTI_FUNCTIONS(REQUIRE)
	OG_CUPTI_OPTIONAL_FUNCTIONS(FIND)
	if (missing) return og_fail(error, "%s has no %s, so it is not a CUPTI of 11.8 or later; " INSTALL_CUPTI, candidate->path, missing);
	uint32_t version = 0;
	if (og_api.cuptiGetVersion(&version) || version < OG_CUPTI_11_8)
		return og_fail(error, "%s is older than the CUPTI of CUDA 11.8 (its API version is %u); " INSTALL_CUPTI, candidate->path, version);

	cupti = library;
	og_loaded.cupti = version;
	og_loaded.library = *candidate;
	Dl_info found;
	if (!strchr(candidate->path, '/') && dladdr(*(void **)&og_api.cuptiGetVersion, &found))
		snprintf(og_loaded.library.path, OG_MAX_PATH, "%s", found.dli_fname);
	return true;
}

static bool load_first(const struct og_candidates *found, struct og_error *error) {
	const struct og_candidate *first = &found->list[0];
	if (cupti) {
		if (!first->is_named || dlopen(first->path, RTLD_LAZY | RTLD_NOLOAD) == cupti) return true;
		return og_fail(error, "%s was asked for, but this process has loaded %s and cannot unload it; restart the process to change",
		               first->path, og_loaded.library.path);
	}
	// The fault of the first library that is known to exist says the most.
	bool explained = false;
	for (int i = 0; i < found->count; i++) {
		struct og_error ignored;
		const struct og_candidate *candidate = &found->list[i];
		bool explains = !explained && (candidate->is_named || strchr(candidate->path, '/'));
		if (load_cupti(candidate, explains ? error : &ignored)) return true;
		explained |= explains;
	}
	if (explained) return false;
	return og_fail(error, "the driver works, but no libcupti for CUDA %d or older was found; " INSTALL_CUPTI, og_loaded.driver / 1000);
}

static bool load(const char *library, bool init_driver, struct og_error *error) {
	if (!cupti && !load_driver(init_driver, error)) return false;
	struct og_candidates *found = malloc(sizeof *found);
	if (!found) return og_fail(error, "there is no memory left to look for CUPTI");
	og_search(library, found);
	bool loaded = load_first(found, error);
	free(found);
	return loaded;
}

bool og_load(const char *library, bool init_driver, struct og_info *info, struct og_error *error) {
	bool loaded = load(library, init_driver, error);
	*info = og_loaded;
	return loaded;
}
