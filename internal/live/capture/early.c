//go:build cgo && linux && (amd64 || arm64)

#include "early.h"

#include <unistd.h>

struct og_early {
	struct og_event event;
	pid_t process;
	char name[];
};

static atomic_bool keeping;

void og_early_keep(bool keep) { keeping = keep; }

struct og_early *og_early_copy(const struct og_event *e) {
	struct og_early *copy = keeping && !e->scope.length ? malloc(sizeof *copy + e->name.length) : NULL;
	if (!copy) return NULL;
	copy->event = *e;
	copy->event.name.data = memcpy(copy->name, e->name.data, e->name.length);
	copy->process = getpid();
	return copy;
}

const struct og_event *og_early_event(const struct og_early *copy) {
	// A worker that was forked during a request does not work for that request.
	return copy && copy->process == getpid() ? &copy->event : NULL;
}
