// Works the core and our NVTX client from many short-lived threads, through every
// turn of the life cycle, and saves the stream of each session. It is linked with
// a library that uses NVIDIA's NVTX client.
#include "base.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "client.h"
#include "cudasim.h"
#include "early.h"
#include "log.h"
#include "ranges.h"

void use_everything(void), use_a_thread(void), register_strings(int count);

enum { SESSIONS = 2, LINES = 8, GENERATIONS = 3, LONG_NAME = OG_MAX_RANGE_NAME + 9 };

static struct og_error error;
static FILE *out;
static atomic_bool done;
static sem_t tickets; // one for each thread to start, so that a busy machine does no more work
static atomic_int threads_ended;
static char *long_name;

static void must(bool ok) {
	if (ok) return;
	fprintf(stderr, "%s\n", error.text);
	exit(1);
}

static void save_round(void) {
	const uint8_t *chunk;
	for (size_t size; (size = og_next(&chunk));) fwrite(chunk, 1, size, out);
}

static void *live_briefly(void *argument) {
	uint32_t n = (uint32_t)(uintptr_t)argument;
	static const char context[] = "step traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
	struct og_client_details details = {n % 3, OG_NVTX_PAYLOAD_TYPE_UNSIGNED_INT64, n};
	uintptr_t domain = og_client_domain(long_name, n % 300);
	og_client_name_category(domain, 1, long_name, n % 400);
	register_strings((int)(n % 200));

	uint64_t scope = og_scope_push("scope", 5, NULL, 0), interval = og_client_start(domain, NULL, 0, details);
	uint64_t outer = og_client_push(domain, context, sizeof context - 1, details);
	for (uint32_t i = 0; i < (n % 7 ? 20 : OG_MAX_DEPTH + 20); i++) og_client_push(i % 2 ? domain : 0, long_name, (n + i) % 700, details);
	for (int i = 0; i < 10; i++) cudasim_kernel("busy", 1000, 1 + n % 4);
	cudasim_free(cudasim_alloc(0, 4096));
	og_client_mark(0, long_name, n % 5 ? 1 : LONG_NAME, details);
	use_everything();
	use_a_thread();
	og_client_end(domain, interval);
	if (n % 2) { // the others exit with their ranges open
		og_client_pop(outer);
		og_scope_pop(scope);
	}
	threads_ended++;
	return NULL;
}

static void *start_threads(void *first) {
	for (uintptr_t n = (uintptr_t)first; !sem_wait(&tickets) && !done; n += LINES + 1) {
		pthread_t thread;
		must(!pthread_create(&thread, NULL, live_briefly, (void *)n) && !pthread_join(thread, NULL));
	}
	return NULL;
}

// Returns while the last generation is still at work.
static void read_while_threads_come_and_go(void) {
	static int started;
	for (int i = 0; i < LINES * GENERATIONS; i++, started++) sem_post(&tickets);
	for (int round = 0; threads_ended < started - LINES; round++) {
		must(og_collect(round % 3, &error));
		save_round();
		if (round % 7 == 0) og_announce();
		usleep(1000);
	}
}

// Fills this thread's log and the queue of records. Long names fill that soonest.
static void overflow(void) {
	for (int i = 0; i < 8; i++) og_client_mark(0, long_name, LONG_NAME, (struct og_client_details){0});
	cudasim_op nodes[16];
	for (size_t i = 0; i < OG_LENGTH(nodes); i++) nodes[i] = (cudasim_op){.name = long_name + LONG_NAME - OG_MAX_RECORD_NAME - 8 + i};
	static void *graph;
	graph = cudasim_graph(nodes, OG_LENGTH(nodes));
	for (int i = 0; i < 200; i++) cudasim_graph_launch(graph, 0, 0);
	cudasim_synchronize();
	must(og_collect(true, &error));
	save_round();
}

int main(int argc, char **argv) {
	struct og_info info;
	long_name = calloc(1, LONG_NAME + 1);
	must(argc == SESSIONS + 1 && long_name && og_load(NULL, true, &info, &error));
	memset(long_name, 'n', LONG_NAME);
	og_client_attach(InitializeInjectionNvtx2);
	use_everything(); // NVIDIA's client starts up without atomics

	og_early_keep(true); // as the injected library does
	sem_init(&tickets, 0, 0);
	pthread_t lines[LINES];
	for (uintptr_t i = 0; i < LINES; i++) must(!pthread_create(&lines[i], NULL, start_threads, (void *)i));
	for (int session = 1; session <= SESSIONS; session++) {
		uint64_t early = og_client_push(0, "early", 5, (struct og_client_details){0});
		must((out = fopen(argv[session], "wb")) && og_start((struct og_options){0}, &error));
		og_ranges_catch_up();
		og_client_pop(early);
		read_while_threads_come_and_go();
		must(og_pause(&error));
		read_while_threads_come_and_go();
		must(og_resume(&error));
		if (session == 2 && getenv("OVERFLOW")) overflow();
		read_while_threads_come_and_go();
		must(og_stop(&error));
		save_round();
		fclose(out);
	}
	done = true;
	for (int i = 0; i < LINES; i++) sem_post(&tickets);
	for (int i = 0; i < LINES; i++) pthread_join(lines[i], NULL);

	// The process ends while CUPTI's worker is still returning buffers.
	must(og_start((struct og_options){0}, &error));
	cudasim_bulk(&(cudasim_op){.name = "last"}, 5000, 0);
	return 0;
}
