// The simulator's controls, for C programs, Python's ctypes and the Go package.
// They are in libcudasim.so, and can also be looked up through libcuda.so.1.
// Like the CUDA runtime, a control that needs the GPU starts the driver first.
#ifndef CUDASIM_H
#define CUDASIM_H

#include <stddef.h>
#include <stdint.h>

enum {
  CUDASIM_KERNEL,
  CUDASIM_COPY_HTOD,
  CUDASIM_COPY_DTOH,
  CUDASIM_COPY_DTOD,
  CUDASIM_COPY_HTOH,
  CUDASIM_COPY_PEER, // to the next device
  CUDASIM_MEMSET,
};

// One operation for the GPU. Stream 0 is the default stream, which CUPTI reports
// as 7; any other number is made on first use and reported as it is.
typedef struct {
  const char *name;
  uint64_t duration_ns, bytes;
  uint32_t kind, device, stream;
  uint32_t grid[3], block[3];
} cudasim_op;

// What really happened to an operation, on the wall clock, whatever CUPTI says.
typedef struct {
  cudasim_op op;
  uint64_t launched, start, end;
  uint64_t external_id; // the top of the launching thread's CUSTOM2 stack, or 0
  uint32_t correlation_id, thread_id;
} cudasim_truth;

// Settings and counters go by the names in sim.h. An unknown name aborts.
void cudasim_set(const char *setting, int64_t value);
int64_t cudasim_get(const char *setting_or_counter);

// Each of these makes one API call and returns its correlation id, or 0 if it failed.
uint32_t cudasim_kernel(const char *name, uint64_t duration_ns, uint32_t stream);
uint32_t cudasim_launch(const cudasim_op *ops, size_t n);
uint32_t cudasim_launch_from_thread(const cudasim_op *ops, size_t n);
uint32_t cudasim_call(const char *api); // a call that starts no work, such as cudaGetDevice
uint32_t cudasim_graph_launch(void *graph, uint32_t device, uint32_t stream);

// Launches op count times, at per_second or, if that is 0, as fast as the GPU runs it.
void cudasim_bulk(const cudasim_op *op, uint64_t count, uint64_t per_second);

// Launches each of ops with a call of its own. Their names must come from cudasim_intern.
void cudasim_launch_each(const cudasim_op *ops, size_t n);

// Nodes on stream 0 run on the stream that the graph is launched on.
void *cudasim_graph(const cudasim_op *nodes, size_t n);
int cudasim_begin_capture(uint32_t device, uint32_t stream);
void *cudasim_end_capture(uint32_t device, uint32_t stream); // NULL if it was invalidated

uint64_t cudasim_alloc(uint32_t device, uint64_t bytes);
int cudasim_free(uint64_t address);

void cudasim_synchronize(void);                         // every device
void *cudasim_stream(uint32_t device, uint32_t stream); // its CUstream

// Kernels compute nothing, unless a function is set to do it for them. cuLaunchKernel
// calls it with the kernel's parameters, except during a stream capture.
typedef void (*cudasim_compute)(const cudasim_op *kernel, void **params);
void cudasim_set_compute(cudasim_compute compute);

// Forks a child that calls exit at once, and returns the child's wait status.
int cudasim_fork(void);

// Returns a copy of name that is never freed.
const char *cudasim_intern(const char *name);

// Copies up to max entries of the log that keep_truth fills, and returns its length.
size_t cudasim_read_truth(cudasim_truth *out, size_t max);

#endif
