// A stand-in for the CUDA runtime, over the simulator. NVIDIA's header holds it to
// the real signatures, so it sees just what the real one would of gpucheck's calls.
#include <cuda_runtime_api.h>
#include <string.h>

#include "cudasim.h"

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
	if (!to || value || !stream) return cudaErrorInvalidValue;
	cudasim_launch(&(cudasim_op){.kind = CUDASIM_MEMSET, .bytes = bytes, .duration_ns = 1000}, 1);
	return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
	return stream && cudasim_graph_launch(graph, 0, 0) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code, enum cudaJitOption *jit, void **jit_values, unsigned jit_count,
                                enum cudaLibraryOption *options, void **values, unsigned count) {
	*library = (cudaLibrary_t)code;
	return jit || jit_values || jit_count || options || values || count ? cudaErrorInvalidValue : cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t library, const char *name) {
	*kernel = (cudaKernel_t)cudasim_intern(name);
	return strstr((const char *)library, name) ? cudaSuccess : cudaErrorSymbolNotFound;
}

static int is_one(dim3 size) { return size.x == 1 && size.y == 1 && size.z == 1; }

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream) {
	if (!is_one(grid) || !is_one(block) || arguments || shared || !stream) return cudaErrorInvalidValue;
	cudasim_kernel(kernel, 1000, 0);
	return cudaSuccess;
}
