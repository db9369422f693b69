// A library that pops a range through NVTX's payload extension.
#include <nvtx3/nvToolsExtPayload.h>

void push_and_pop(void) {
	nvtxRangePushA("init");
	nvtxRangePopPayload(NULL, NULL, 0);
}
