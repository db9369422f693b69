// The library that the CUDA driver and NVTX load into a foreign process. It hosts
// the capture core, and sends the core's stream to an agent.
#ifndef OTELGPU_INJECTION_H
#define OTELGPU_INJECTION_H

#include "base.h"

#define OG_SOCKET_VARIABLE "OTELGPU_SOCKET"
#define OG_AGENT_UID_VARIABLE "OTELGPU_AGENT_UID"
#define OG_GRAPHS_VARIABLE "OTELGPU_GRAPHS"

#pragma GCC visibility push(default)

int InitializeInjection(void);

// An NVTX range of the default domain, on the calling thread. Both return its
// depth, or -1.
int otelgpu_push(const char *name);
int otelgpu_pop(void);

// Waits until the GPU work launched so far has ended and the agent has been given
// it. Returns 0, or -1 if time ran out or there is no agent.
int otelgpu_flush(int timeout_ms);

// These stop and restart the recording of new work. They return 0, or -1 if time ran
// out, CUPTI refused, or this process is not being traced. It records only while neither
// the program nor the agent has paused it.
int otelgpu_pause(int timeout_ms);
int otelgpu_resume(int timeout_ms);

#pragma GCC visibility pop
#pragma GCC visibility push(hidden)

// trust.c

void og_trust_init(void);

// Whether records may go to a listener of a user, at a path.
bool og_trusts_listener(uid_t uid, const char *path);

// status.c

enum og_phase { OG_PHASE_RUNNING, OG_PHASE_EXITING, OG_PHASE_FINISHED };

// Called before capture starts.
void og_status_init(void);

// The page, to pass to an agent, or -1.
int og_status_fd(void);

// Says that the round has been sent, or else counted as dropped.
void og_status_round_sent(void);
void og_status_set_phase(enum og_phase phase);

// link.c: the connection to the agent. Only the library's own thread uses it,
// except where noted.

// Writes a line to standard error, which is the only way to a user when the agent is not.
__attribute__((format(printf, 1, 2))) void og_say(const char *format, ...);

// Called once, before that thread starts. It greets the agent without waiting for it, so that
// the agent knows even of a process that dies at once. failure is why capture cannot run, or NULL.
bool og_link_init(const char *failure);

// Connects, unless it is connected. Returns whether the connection is a new one.
bool og_link_connect(void);

// Sends the round that the core has prepared, or else counts what is in it.
// Returns whether it was sent, and moves *watermark up to the round's.
bool og_link_send_round(int64_t *watermark);

// Reads what the agent has sent, and returns whether its last word was to pause. A new
// agent's silence means that it was not.
bool og_link_wants_pause(void);

void og_link_close(void);

// From any thread: the process is exiting, so the agent gets little more time.
void og_link_hurry(void);

// In a forked child: lets go of the parent's connection.
void og_link_forget(void);

#pragma GCC visibility pop

#endif
