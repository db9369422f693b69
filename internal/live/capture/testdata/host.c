// Hosts the core with no Go runtime, as an injection library does. It starts
// before CUDA, and writes the stream to two files in turn, as if to a reader
// that went away and came back.
#include "buffers.h"

#include <stdio.h>
#include <unistd.h>

#include "cudasim.h"

static struct og_error error;

static void must(bool ok) {
	if (ok) return;
	fprintf(stderr, "%s\n", error.text);
	exit(1);
}

static void save_round(const char *path) {
	FILE *file = fopen(path, "wb");
	must(file);
	const uint8_t *chunk;
	for (size_t size; (size = og_next(&chunk));) fwrite(chunk, 1, size, file);
	fclose(file);
}

static void work(const char *name) {
	uint64_t scope = og_scope_push(name, strlen(name), NULL, 0);
	cudasim_kernel("gemm", 1000, 0);
	cudasim_synchronize();
	og_scope_pop(scope);
}

int main(int argc, char **argv) {
	struct og_info info;
	must(argc == 3 && og_load(NULL, false, &info, &error) && og_start((struct og_options){.driver_is_starting = true}, &error));

	// CUPTI may keep an empty buffer for an idle thread, which the simulator never does.
	uint8_t *idle;
	size_t size, max_records;
	og_buffer_requested(&idle, &size, &max_records);

	work("first");
	usleep(30000); // past the watermark's margin
	must(og_collect(true, &error));
	save_round(argv[1]);

	og_announce();
	work("second");
	must(og_stop(&error));
	save_round(argv[2]);
	return 0;
}
