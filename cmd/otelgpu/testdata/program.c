// A CUDA program that knows nothing of otelgpu but its flush. It takes commands from
// its arguments, or else from standard input, where it answers each with a number.
#include <dlfcn.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cudasim.h"

static void *injected(const char *name) { return dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), name); }
static int flush(int timeout_ms) { return ((int (*)(int))injected("otelgpu_flush"))(timeout_ms); }

static nvtxEventAttributes_t named(const char *name) {
	return (nvtxEventAttributes_t){
		.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
		.messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name,
	};
}

static void *end_range(void *id) {
	nvtxRangeEnd(*(nvtxRangeId_t *)id);
	return NULL;
}

static void use_all_of_nvtx(void) {
	nvtxRangePushW(L"wide é€😀");
	cudasim_kernel("in_wide", 1000, 0);

	// Start/end ranges own nothing, and may end on another thread.
	nvtxRangeId_t id = nvtxRangeStartA("across threads");
	cudasim_kernel("beside_start", 1000, 0);
	pthread_t thread;
	pthread_create(&thread, NULL, end_range, &id);
	pthread_join(thread, NULL);

	// Ranges of two domains need not nest.
	nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
	nvtxDomainNameCategoryA(domain, 3, "layers");
	nvtxEventAttributes_t a = named(NULL);
	a.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
	a.message.registered = nvtxDomainRegisterStringA(domain, "registered");
	a.category = 3;
	a.payloadType = NVTX_PAYLOAD_TYPE_INT64;
	a.payload.llValue = -42;
	nvtxDomainRangePushEx(domain, &a);
	nvtxRangePop();
	cudasim_kernel("in_domain", 1000, 0);
	a = named("checkpoint");
	a.payloadType = NVTX_PAYLOAD_TYPE_DOUBLE;
	a.payload.dValue = 0.5;
	nvtxMarkEx(&a);
	nvtxDomainRangePop(domain);

	nvtxRangePushA("unclosed");
	cudasim_kernel("in_unclosed", 1000, 0);
}

enum { THREADS = 4, REQUESTS_EACH = 2500 }; // as many as a thread's log surely holds

static void *serve_requests(void *unused) {
	static atomic_long served;
	for (int i = 0; i < REQUESTS_EACH; i++) {
		char name[128];
		long n = ++served;
		snprintf(name, sizeof name, "request traceparent=00-%032lx-%016lx-01", n, n);
		nvtxRangePushA(name);
		cudasim_kernel("k", 100, 0);
		nvtxRangePop();
	}
	return unused;
}

static long serve(long requests) {
	for (; requests > 0; requests -= THREADS * REQUESTS_EACH) {
		pthread_t threads[THREADS];
		for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, serve_requests, NULL);
		for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
		if (flush(60000)) return -1;
	}
	return 0;
}

// As in a program that closes all descriptors, and then opens connections of its own.
enum { FIRST_REUSED = 3, LAST_REUSED = 63, PEER };
static const char unread[64];

static long reuse_descriptors(void) {
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) || dup2(pair[1], PEER) < 0) return -1;
	if (write(PEER, unread, sizeof unread) < 0) return -1;
	for (int fd = FIRST_REUSED; fd <= LAST_REUSED; fd++) dup2(pair[0], fd);
	return 0;
}

// Returns a bit for each way in which somebody else has used them: 1 wrote, 2 read, 4 closed.
static long descriptor_damage(void) {
	char data[sizeof unread];
	long damage = (read(PEER, data, sizeof data) >= 0) | (read(LAST_REUSED, data, sizeof data) != sizeof data) << 1;
	for (int fd = FIRST_REUSED; fd <= LAST_REUSED; fd++) damage |= (fcntl(fd, F_GETFD) != 0) << 2;
	return damage;
}

static void nest(long depth) {
	for (long i = 0; i < depth; i++) nvtxRangePushA("nested");
	cudasim_kernel("deepest", 1000, 0);
	for (long i = 0; i < depth; i++) nvtxRangePop();
}

static long obey(char *command);

// Returns the wait status of a child that obeys a list of commands, and exits.
static long in_child(char *commands) {
	int status = -1;
	pid_t child = fork();
	if (child == 0) {
		alarm(60);
		for (char *next; (next = strsep(&commands, ";"));) obey(next);
		exit(0);
	}
	waitpid(child, &status, 0);
	return status;
}

static long obey(char *command) {
	char *rest = command, *verb = strsep(&rest, " ");
	long number = rest ? atol(rest) : 0;
	if (!strcmp(verb, "start")) return cudasim_synchronize(), 0;
	if (!strcmp(verb, "kernel")) return cudasim_kernel(rest, 1000, 0);
	if (!strcmp(verb, "endless")) return cudasim_kernel("endless", 3600000000000, 0);
	if (!strcmp(verb, "bulk")) return cudasim_bulk(&(cudasim_op){.name = "bulk", .duration_ns = 100}, (uint64_t)number, 0), 0;
	if (!strcmp(verb, "push")) return nvtxRangePushA(rest);
	if (!strcmp(verb, "pop")) return nvtxRangePop();
	if (!strcmp(verb, "plain-push")) return ((int (*)(const char *))injected("otelgpu_push"))(rest);
	if (!strcmp(verb, "plain-pop")) return ((int (*)(void))injected("otelgpu_pop"))();
	if (!strcmp(verb, "flush")) return flush(rest ? (int)number : 60000);
	if (!strcmp(verb, "nvtx")) return use_all_of_nvtx(), 0;
	if (!strcmp(verb, "serve")) return serve(number);
	if (!strcmp(verb, "fork")) return in_child(rest);
	if (!strcmp(verb, "_exit")) _exit(0);
	if (!strcmp(verb, "pause") || !strcmp(verb, "resume")) return ((int (*)(int))injected(*verb == 'p' ? "otelgpu_pause" : "otelgpu_resume"))(60000);
	if (!strcmp(verb, "graph")) return cudasim_graph_launch(cudasim_graph((cudasim_op[]){{.name = "node"}, {.name = "node"}}, 2), 0, 0);
	if (!strcmp(verb, "nest")) return nest(number), 0;
	if (!strcmp(verb, "get")) return cudasim_get(rest);
	if (!strcmp(verb, "set")) {
		char *setting = strsep(&rest, " ");
		return cudasim_set(setting, atol(rest)), 0;
	}
	if (!strcmp(verb, "hang-cupti")) return cudasim_set("hang", 1), 0;
	if (!strcmp(verb, "reuse-descriptors")) return reuse_descriptors();
	if (!strcmp(verb, "descriptor-damage")) return descriptor_damage();
	if (!strcmp(verb, "pid")) return getpid();
	if (!strcmp(verb, "raise")) return raise((int)number);
	if (!strcmp(verb, "shell")) return execl("/bin/sh", "sh", "-c", rest, NULL);
	if (!strcmp(verb, "linger")) { // a forked child that outlives this process
		if (!fork()) getchar(), _exit(0);
		return 0;
	}
	abort();
}

int main(int argc, char **argv) {
	for (int i = 1; i < argc; i++) obey(argv[i]);
	for (char line[4096]; argc == 1 && fgets(line, sizeof line, stdin);) {
		line[strcspn(line, "\n")] = 0;
		printf("%ld\n", obey(line));
		fflush(stdout);
	}
	return 0;
}
