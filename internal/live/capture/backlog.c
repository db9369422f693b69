//go:build cgo && linux && (amd64 || arm64)

#include "backlog.h"

#include <sys/eventfd.h>

static int backlog_fd = -1;

void og_backlog_init(void) {
	backlog_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	og_mark_fd(backlog_fd, OG_BACKLOG_MARK);
}

int og_backlog_fd(void) { return og_fd_is_marked(backlog_fd, OG_BACKLOG_MARK) ? backlog_fd : -1; }

void og_signal_backlog(void) {
	int saved = errno;
	eventfd_write(og_backlog_fd(), 1);
	errno = saved;
}
