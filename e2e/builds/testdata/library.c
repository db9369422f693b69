// A library that launches a kernel inside a range of NVIDIA's NVTX client.
#include <nvtx3/nvToolsExt.h>

#include "cudasim.h"

void infer(void) {
	nvtxRangePushA("c range");
	cudasim_kernel("gemm", 50000, 0);
	nvtxRangePop();
	cudasim_synchronize();
}
