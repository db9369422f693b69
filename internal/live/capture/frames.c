//go:build cgo && linux && (amd64 || arm64)

#include "frames.h"

size_t og_put_name(uint8_t *to, unsigned slot, struct og_text name) {
	struct og_name_frame frame = {og_header(OG_FRAME_NAME, slot, sizeof frame + name.length), (uint32_t)name.length, 0};
	memset(to + frame.header.size - 8, 0, 8);
	memcpy(to, &frame, sizeof frame);
	memcpy(to + sizeof frame, name.data, name.length);
	return frame.header.size;
}

size_t og_put_record(uint8_t *to, unsigned slot, const uint8_t *record, size_t length) {
	struct og_header header = og_header(OG_FRAME_RECORD, slot, sizeof header + length);
	memset(to + header.size - 8, 0, 8);
	memcpy(to, &header, sizeof header);
	memcpy(to + sizeof header, record, length);
	return header.size;
}
