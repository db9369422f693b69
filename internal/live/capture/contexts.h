// Reads as much of the contexts in a range's name as the core needs. Package rangename
// reads the rest, and must agree on where words begin.
#ifndef OTELGPU_CONTEXTS_H
#define OTELGPU_CONTEXTS_H

#include "base.h"

#pragma GCC visibility push(hidden)

// Whether some word of a name begins with "traceparent=", which makes its range a scope.
bool og_names_context(struct og_text name);

// A name that has been cut to fit, and the word that stands for the members left out.
struct og_cut_name {
	struct og_text kept, stand_in;
	uint64_t left_out;
	char buffer[64]; // of stand_in
};

// Cuts a name between two words. The members past the cut become one with no trace and the
// sum of their weights, so that the others are not charged for them.
void og_cut_name(struct og_cut_name *cut, struct og_text name, size_t limit);

#pragma GCC visibility pop

#endif
