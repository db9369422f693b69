// A CUDA program that knows nothing of otelgpu, for otelgpu run to trace.
//
//   launcher PTX KERNEL [fork|release|running|_exit]
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "driver.h"

enum { LAUNCHES = 10, CHILD_SECONDS = 20, RUNNING_SECONDS = 15 };

#define CHECK(call) check(#call, otelgpu_##call)

static void check(const char *call, CUresult result) {
	if (!result) return;
	fprintf(stderr, "launcher: %s returned %d\n", call, result);
	exit(1);
}

static void launch(CUfunction kernel) {
	for (int i = 0; i < LAUNCHES; i++) CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, NULL, NULL));
	CHECK(cuCtxSynchronize());
}

// The child runs the exit handlers that it inherited. One that hangs shows as SIGALRM.
static void fork_and_wait(void) {
	pid_t child = fork();
	if (child == 0) {
		alarm(CHILD_SECONDS);
		exit(0);
	}
	int status = -1;
	if (child > 0 && waitpid(child, &status, 0) == child && status == 0) return;
	fprintf(stderr, "launcher: the forked child ended with the wait status %d\n", status);
	exit(1);
}

int main(int argc, char **argv) {
	char error[512] = "usage: launcher PTX KERNEL [fork|release|running|_exit]";
	if (argc < 3 || !otelgpu_cuda_load(error, sizeof error)) {
		fprintf(stderr, "launcher: %s\n", error);
		return 1;
	}
	const char *mode = argc > 3 ? argv[3] : "";
	CUdevice device;
	CUcontext context;
	CUmodule module;
	CUfunction kernel;
	CHECK(cuInit(0));
	CHECK(cuDeviceGet(&device, 0));
	CHECK(cuDevicePrimaryCtxRetain(&context, device));
	CHECK(cuCtxPushCurrent_v2(context));
	CHECK(cuModuleLoadData(&module, argv[1]));
	CHECK(cuModuleGetFunction(&kernel, module, argv[2]));
	launch(kernel);
	if (!strcmp(mode, "fork")) {
		fork_and_wait();
		launch(kernel);
	} else if (!strcmp(mode, "release")) {
		CHECK(cuCtxPopCurrent_v2(&context));
		CHECK(cuDevicePrimaryCtxRelease_v2(device));
	} else if (!strcmp(mode, "running")) {
		uint64_t nanoseconds = RUNNING_SECONDS * 1000000000ULL;
		CHECK(cuModuleGetFunction(&kernel, module, "spin"));
		CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, (void *[]){&nanoseconds}, NULL));
	} else if (!strcmp(mode, "_exit")) {
		_exit(0);
	}
	return 0;
}
