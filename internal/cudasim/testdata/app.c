// A program that uses the controls from several threads: 4 x (5000 + 200 x 4) kernels.
#include <pthread.h>

#include "cudasim.h"

int cuptiActivityFlushAll(uint32_t flag);
int cuptiActivityPushExternalCorrelationId(unsigned kind, uint64_t id);

static void *work(void *arg) {
  uint32_t stream = (uint32_t)(uintptr_t)arg;
  cudasim_op ops[] = {{.name = "a", .stream = stream}, {.kind = CUDASIM_MEMSET}, {.name = "b"}};
  void *graph = cudasim_graph(ops, 3);
  cudasim_bulk(ops, 5000, 0);
  for (int i = 0; i < 200; i++) {
    cuptiActivityPushExternalCorrelationId(5, (uint64_t)i);
    cudasim_kernel("c", 1000, stream);
    cudasim_graph_launch(graph, 0, stream);
    cudasim_launch_from_thread(ops, 2);
    cudasim_free(cudasim_alloc(0, 4096));
    cudasim_set("zero_every", i % 3);
    if (i % 10 == 0) cuptiActivityFlushAll(0);
  }
  cudasim_synchronize();
  return NULL;
}

int main(void) {
  pthread_t threads[4];
  for (uintptr_t i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, (void *)(i + 1));
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  return cudasim_get("kernels") != cudasim_get("recorded") - cudasim_get("memsets");
}
