// The library that the CUDA driver and NVTX load into a foreign process. It hosts
// the capture core, and sends the core's stream to an agent.
#ifndef OTELGPU_INJECTION_H
#define OTELGPU_INJECTION_H

#include "core.h"

#define OG_SOCKET_VARIABLE "OTELGPU_SOCKET"

#pragma GCC visibility push(default)

int InitializeInjection(void);

// An NVTX range of the default domain, on the calling thread. Both return its
// depth, or -1.
int otelgpu_push(const char *name);
int otelgpu_pop(void);

// Waits until the GPU work launched so far has ended and the agent has been given
// it. Returns 0, or -1 if time ran out or there is no agent.
int otelgpu_flush(int timeout_ms);

#pragma GCC visibility pop
#pragma GCC visibility push(hidden)

// link.c: the connection to the agent. Only the library's own thread uses it,
// except where noted.

// Called once, before that thread starts. failure is why capture cannot run, or NULL.
bool og_link_init(const char *failure);

// Connects, unless it is connected. Returns whether the connection is a new one.
bool og_link_connect(void);

// Sends the round that the core has prepared, or else counts what is in it.
// Returns whether it was sent, and moves *watermark up to the round's.
bool og_link_send_round(int64_t *watermark);

void og_link_close(void);

// From any thread: the process is exiting, so the agent gets little more time.
void og_link_hurry(void);

// In a forked child: lets go of the parent's connection.
void og_link_forget(void);

#pragma GCC visibility pop

#endif
