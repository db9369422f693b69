// Preloaded, this spoils the simulated driver in the way that a macro picks. The
// product finds the driver's functions with dlsym, so that is what is replaced.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#if defined(CRASH_IN_GRAPHS)
#define VICTIM "cuGraphLaunch"
static int replacement(void) { return *(volatile int *)NULL; }
#elif defined(WRONG_EVENTS)
#define VICTIM "cuEventElapsedTime"
static int replacement(float *ms) { return *ms = 1000, 0; }
#elif defined(NO_KERNELS)
#define VICTIM "cuModuleLoadData"
static int replacement(void) { return 2; }
#elif defined(DRIVER_MISMATCH)
#define VICTIM "cuInit"
static int replacement(void) { return 803; }
#endif

void *dlsym(void *library, const char *name) {
	void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
	return strcmp(name, VICTIM) ? real(library, name) : (void *)replacement;
}
