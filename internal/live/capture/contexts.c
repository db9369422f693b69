//go:build cgo && linux && (amd64 || arm64)

#include "contexts.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_WEIGHT (UINT64_C(1) << 40)

static const char context_word[] = "traceparent=";

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// Returns the first word from some place on that names a context, or NULL.
static const char *find_context(struct og_text name, const char *from) {
	const char *end = name.data + name.length;
	for (; (size_t)(end - from) >= sizeof context_word - 1; from++) {
		from = memmem(from, (size_t)(end - from), context_word, sizeof context_word - 1);
		if (!from || from == name.data || is_space(from[-1])) return from;
	}
	return NULL;
}

bool og_names_context(struct og_text name) { return name.length >= sizeof context_word - 1 && find_context(name, name.data); }

// Returns 0 for a member that is done.
static uint64_t weight_of(const char *word, const char *end) {
	static const char weight_parameter[] = ";weight=", done_parameter[] = ";done";
	const char *done = memmem(word, (size_t)(end - word), done_parameter, sizeof done_parameter - 1);
	if (done && ((done += sizeof done_parameter - 1) == end || *done == ';' || *done == ',')) return 0;
	const char *digit = memmem(word, (size_t)(end - word), weight_parameter, sizeof weight_parameter - 1);
	if (!digit) return 1;
	uint64_t weight = 0;
	for (digit += sizeof weight_parameter - 1; digit < end && *digit >= '0' && *digit <= '9' && weight < MAX_WEIGHT; digit++)
		weight = weight * 10 + (uint64_t)(*digit - '0');
	return weight < 1 ? 1 : weight < MAX_WEIGHT ? weight : MAX_WEIGHT;
}

void og_cut_name(struct og_cut_name *cut, struct og_text name, size_t limit) {
	size_t length = limit - sizeof cut->buffer;
	while (length > 0 && !is_space(name.data[length])) length--;

	uint64_t weights = 0;
	cut->left_out = 0;
	const char *end = name.data + name.length, *word_end = name.data + length;
	for (const char *word; (word = find_context(name, word_end));) {
		for (word_end = word; word_end < end && !is_space(*word_end);) word_end++;
		uint64_t weight = weight_of(word, word_end);
		weights += weight;
		cut->left_out += weight > 0;
	}
	int written = weights ? snprintf(cut->buffer, sizeof cut->buffer, " %snone;weight=%" PRIu64, context_word, weights) : 0;
	cut->kept = (struct og_text){name.data, length};
	cut->stand_in = (struct og_text){cut->buffer, (size_t)written};
}
