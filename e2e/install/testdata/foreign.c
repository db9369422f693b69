// A CUDA program that knows nothing of otelgpu.
#include "cudasim.h"

int main(void) {
  int ok = cudasim_kernel("embed", 1000, 0) && cudasim_kernel("attend", 1000, 0) && cudasim_kernel("score", 1000, 0);
  cudasim_synchronize();
  return !ok;
}
