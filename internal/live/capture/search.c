//go:build cgo && linux && (amd64 || arm64)

// Finds the copies of libcupti that could be loaded.
#include "core.h"

#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <sys/stat.h>

enum { NEWEST_MAJOR = 13 };

static const char *base_name(const char *path) {
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static int major_of(const char *path) {
	const char *suffix = strstr(base_name(path), ".so.");
	long major = suffix ? strtol(suffix + 4, NULL, 10) : 0;
	return major > 0 && major < 100 ? (int)major : 0; // not a year, as in libcupti.so.2025.2.1
}

static bool same_file(const char *a, const char *b) {
	struct stat x, y;
	return strchr(a, '/') && strchr(b, '/') && !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static void add(struct og_candidates *found, const char *path, const char *origin) {
	if (found->count == OG_MAX_CANDIDATES) return;
	for (int i = 0; i < found->count; i++)
		if (same_file(found->list[i].path, path)) return;
	struct og_candidate *next = &found->list[found->count++];
	snprintf(next->path, sizeof next->path, "%s", path);
	next->origin = origin;
	next->major = major_of(path);
}

// Adds the libraries in a folder, newest first, or with no folder their bare
// names. Only versioned names count: runtime packages have no libcupti.so.
static void add_folder(struct og_candidates *found, struct og_text folder, const char *below, const char *origin) {
	int driver = og_loaded.driver / 1000;
	for (int major = driver > NEWEST_MAJOR ? driver : NEWEST_MAJOR; major >= 11; major--) {
		char path[OG_MAX_PATH];
		int length = snprintf(path, sizeof path, "%.*s%s%slibcupti.so.%d%s", (int)folder.length, folder.data, below,
		                      folder.length ? "/" : "", major, major == 11 ? ".8" : "");
		struct stat file;
		if (length < (int)sizeof path && (!folder.length || !stat(path, &file))) add(found, path, origin);
	}
}

static void add_matches(struct og_candidates *found, const char *root, const char *below, const char *origin) {
	char pattern[OG_MAX_PATH];
	glob_t folders;
	if (!root || !*root || snprintf(pattern, sizeof pattern, "%s%s", root, below) >= (int)sizeof pattern) return;
	if (glob(pattern, 0, NULL, &folders)) return;
	for (size_t i = folders.gl_pathc; i-- > 0;)
		add_folder(found, (struct og_text){folders.gl_pathv[i], strlen(folders.gl_pathv[i])}, "", origin);
	globfree(&folders);
}

static void add_toolkit(struct og_candidates *found, const char *root) {
	add_matches(found, root, "/extras/CUPTI/lib64", "toolkit");
	add_matches(found, root, "/lib64", "toolkit");
	add_matches(found, root, "/targets/*/lib", "toolkit");
}

static void add_wheels(struct og_candidates *found, const char *prefix) {
	add_matches(found, prefix, "/lib/python3*/*-packages/nvidia/cu[0-9]*/lib", "pip wheel");
	add_matches(found, prefix, "/lib/python3*/*-packages/nvidia/cuda_cupti/lib", "pip wheel");
}

static int add_if_cupti(struct dl_phdr_info *object, size_t size, void *found) {
	(void)size;
	const char *name = base_name(object->dlpi_name);
	if (!strncmp(name, "libcupti.", 9) || !strncmp(name, "libcupti-", 9)) add(found, object->dlpi_name, "already loaded");
	return 0;
}

static int add_if_beside_runtime(struct dl_phdr_info *object, size_t size, void *found) {
	(void)size;
	// As laid out by conda, a wheel for CUDA 12, and the toolkit's lib64 and targets.
	static const char *const places[] = {"", "/../../cuda_cupti/lib", "/../extras/CUPTI/lib64", "/../../../extras/CUPTI/lib64"};
	const char *name = base_name(object->dlpi_name);
	if (name == object->dlpi_name || strncmp(name, "libcudart", 9)) return 0;
	struct og_text folder = {object->dlpi_name, (size_t)(name - 1 - object->dlpi_name)};
	for (size_t i = 0; i < OG_LENGTH(places); i++) add_folder(found, folder, places[i], "beside libcudart");
	return 0;
}

static void add_loader_path(struct og_candidates *found) {
	for (const char *rest = secure_getenv("LD_LIBRARY_PATH"); rest && *rest; rest += *rest == ':') {
		struct og_text folder = {rest, strcspn(rest, ":")};
		if (folder.length) add_folder(found, folder, "", "LD_LIBRARY_PATH");
		rest += folder.length;
	}
	add_folder(found, (struct og_text){"", 0}, "", "loader path");
}

void og_search(const char *library, struct og_candidates *found) {
	found->count = 0;
	if (library && *library) {
		add(found, library, OG_ORIGIN_OPTION);
		return;
	}
	library = secure_getenv(OG_LIBRARY_VARIABLE);
	if (library && *library) {
		add(found, library, OG_LIBRARY_VARIABLE);
		return;
	}
	// The first copy loaded serves everyone who asks for its name, so the
	// application's own comes before any other.
	dl_iterate_phdr(add_if_cupti, found);
	dl_iterate_phdr(add_if_beside_runtime, found);
	add_loader_path(found);
	add_toolkit(found, secure_getenv("CUDA_HOME"));
	add_toolkit(found, secure_getenv("CUDA_PATH"));
	add_wheels(found, secure_getenv("VIRTUAL_ENV"));
	add_matches(found, secure_getenv("CONDA_PREFIX"), "/lib", "conda");
	add_wheels(found, secure_getenv("CONDA_PREFIX"));
	add_toolkit(found, "/usr/local/cuda");
	add_toolkit(found, "/usr/local/cuda-*");
	add_toolkit(found, "/opt/cuda");
	add_wheels(found, "/usr/local");
}
