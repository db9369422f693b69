// Notices when another client has taken CUPTI from us, of which CUPTI tells nobody.
#ifndef OTELGPU_TAKEOVER_H
#define OTELGPU_TAKEOVER_H

#include "base.h"

#pragma GCC visibility push(hidden)

// Called whenever our buffer callbacks have been registered.
void og_takeover_reset(void);

// Once this is true, CUPTI is the other client's, and must be left alone.
bool og_taken_over(void);

// Called after each ordinary flush while tracing runs, and once more before it stops.
void og_takeover_check(void);
void og_takeover_check_now(void);

// Says that the program seems to be at work, so that silence is put to the test sooner.
void og_takeover_suspect(void);

// Says that there is other proof of a takeover.
void og_takeover_declare(void);

// Counts the probes so far. Each adds records of our own to a buffer.
unsigned og_takeover_probes(void);

#pragma GCC visibility pop

#endif
