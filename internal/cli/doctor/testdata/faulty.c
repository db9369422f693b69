// A library that misbehaves as it loads, in the way that a macro picks.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void misbehave(void) {
	puts("a banner \033[2J");
	fflush(stdout);
#if defined(CRASH)
	*(volatile int *)NULL = 0;
#elif defined(HANG)
	for (;;) pause();
#elif defined(EXIT)
	exit(0);
#endif
}
