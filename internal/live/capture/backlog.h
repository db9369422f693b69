// The signal that a round is due early. The host waits for it on og_backlog_fd.
#ifndef OTELGPU_BACKLOG_H
#define OTELGPU_BACKLOG_H

#include "base.h"

#pragma GCC visibility push(hidden)

void og_backlog_init(void);

// Any thread may call this. It never blocks, and leaves errno as it was.
void og_signal_backlog(void);

#pragma GCC visibility pop

#endif
