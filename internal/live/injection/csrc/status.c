// A page of memory that the agent can still read when this process is gone. From it the agent
// learns whether all GPU work was handed over, even after SIGKILL or _exit. Package agent
// has the other half, in status.go.
#include "injection.h"

#include <unistd.h>

#include "buffers.h"
#include "round.h"

// Every record has been sent if the phase is FINISHED, or if it is RUNNING and the two counts are equal.
struct status {
	_Atomic uint64_t buffers_requested; // by CUPTI, before it writes a record to one
	_Atomic uint64_t buffers_sent;
	_Atomic uint64_t phase;
};

static struct status unshared, *status = &unshared;
static int status_fd = -1;

void og_status_init(void) {
	int fd = memfd_create("otelgpu", MFD_CLOEXEC);
	void *page = fd < 0 || ftruncate(fd, sizeof *status) ? MAP_FAILED : mmap(NULL, sizeof *status, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED) {
		if (fd >= 0) close(fd);
		return;
	}
	og_mark_fd(fd, OG_STATUS_MARK);
	status_fd = fd;
	status = page;
	og_buffers_count_requests_at(&status->buffers_requested);
}

int og_status_fd(void) { return og_fd_is_marked(status_fd, OG_STATUS_MARK) ? status_fd : -1; }

void og_status_round_sent(void) { status->buffers_sent = og_round_buffers(); }

void og_status_set_phase(enum og_phase phase) { status->phase = phase; }
