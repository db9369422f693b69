// The capture core, as its host sees it: a Go program, or the library that is
// injected into a foreign one.
//
// The host calls og_load and og_start, then about every 100 ms og_collect and
// og_next until that returns 0. It ends with og_stop and a last og_next loop.
// It must make these calls one at a time; ranges and scopes come from any thread.
#ifndef OTELGPU_CAPTURE_H
#define OTELGPU_CAPTURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nvtx_abi.h"
#include "nvtx_payload_abi.h"
#include "stream.h"

#pragma GCC visibility push(hidden)

enum { OG_MAX_PATH = 1024, OG_MAX_CANDIDATES = 32 };

// A function that returns false says here why, and what to do about it.
struct og_error {
	char text[2 * OG_MAX_PATH];
};

#define OG_LIBRARY_VARIABLE "OTELGPU_CUPTI_PATH"

struct og_candidate {
	char path[OG_MAX_PATH];
	const char *origin;
	bool is_named; // by the user, and so the only candidate
	int major; // of CUDA, by the file's name; 0 if that does not say
};

struct og_candidates {
	int count;
	struct og_candidate list[OG_MAX_CANDIDATES];
};

struct og_info {
	int driver;
	uint32_t cupti;
	struct og_candidate library;
};

// Lists the copies of libcupti in the order to try them, and loads none. An
// empty library means OTELGPU_CUPTI_PATH's, or else a search.
void og_search(const char *library, struct og_candidates *found);

// Loads the driver and CUPTI for good. A host that is called during the
// driver's own start-up must not ask for init_driver.
bool og_load(const char *library, bool init_driver, struct og_info *info, struct og_error *error);

struct og_options {
	bool driver_is_starting; // The host is called from within the driver's start-up.
	bool whole_graphs;       // A graph's launch is timed as one operation, not node by node.
};

bool og_start(struct og_options options, struct og_error *error);
bool og_pause(struct og_error *error);
bool og_resume(struct og_error *error);

// Stops capturing, forces a flush, and prepares the last round of the stream.
bool og_stop(struct og_error *error);

// Prepares a round of the stream, even if it fails. Only a flush moves the watermark.
bool og_collect(bool flush, struct og_error *error);

// Gives the round's next chunk of whole frames, valid until the next call, and
// returns its size.
size_t og_next(const uint8_t **chunk);

// Makes the next round begin with the hello and the devices, for a new reader.
void og_announce(void);

// An eventfd that becomes readable when a round is due early, or -1.
int og_backlog_fd(void);

// Adds to a loss that the next round reports.
void og_count(enum og_loss loss, uint64_t count);

// Opens a scope that is described by bytes from stream.AppendScope. Returns
// what og_scope_pop takes on the same thread, or 0 if there is nothing to pop.
uint64_t og_scope_push(const char *name, size_t name_length, const uint8_t *scope, size_t scope_length);
void og_scope_pop(uint64_t id);

#pragma GCC visibility pop

// An NVTX client calls these to have its function slots filled.
__attribute__((visibility("default"))) int InitializeInjectionNvtx2(og_nvtx_exports_fn exports);
__attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(struct og_nvtx_module *module);

#endif
