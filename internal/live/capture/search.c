//go:build cgo && linux && (amd64 || arm64)

// Finds the copies of libcupti that could be loaded.
#include "load.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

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
	next->is_named = false;
	next->major = major_of(path);
}

static int newest_major(void) { return og_loaded.driver / 1000 > NEWEST_MAJOR ? og_loaded.driver / 1000 : NEWEST_MAJOR; }

// Adds the libraries in a folder, newest first, or with no folder their bare
// names. Only versioned names count: runtime packages have no libcupti.so.
static void add_folder(struct og_candidates *found, struct og_text folder, const char *below, const char *origin) {
	for (int major = newest_major(); major >= 11; major--) {
		char path[OG_MAX_PATH];
		int length = snprintf(path, sizeof path, "%.*s%s%slibcupti.so.%d%s", (int)folder.length, folder.data, below,
		                      folder.length ? "/" : "", major, major == 11 ? ".8" : "");
		struct stat file;
		if (length < (int)sizeof path && (!folder.length || !stat(path, &file))) add(found, path, origin);
	}
}

// Calls a function for each folder in a variable such as PATH.
static void for_each_folder(struct og_candidates *found, const char *variable, void (*add_from)(struct og_candidates *, struct og_text)) {
	for (const char *rest = secure_getenv(variable); rest && *rest; rest += *rest == ':') {
		struct og_text folder = {rest, strcspn(rest, ":")};
		if (folder.length) add_from(found, folder);
		rest += folder.length;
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

// Adds the wheels for CUDA 13 and later, and for 12 and earlier, in a folder of Python packages.
static void add_packages(struct og_candidates *found, struct og_text folder) {
	char below[32];
	if (!folder.length) return;
	for (int major = newest_major(); major >= 13; major--) {
		snprintf(below, sizeof below, "/nvidia/cu%d/lib", major);
		add_folder(found, folder, below, "this Python's wheel");
	}
	add_folder(found, folder, "/nvidia/cuda_cupti/lib", "this Python's wheel");
}

static int add_if_among_packages(struct dl_phdr_info *object, size_t size, void *found) {
	(void)size;
	static const char packages[] = "-packages/";
	const char *match = strstr(object->dlpi_name, packages);
	if (match) add_packages(found, (struct og_text){object->dlpi_name, (size_t)(match - object->dlpi_name) + strlen(packages) - 1});
	return 0;
}

// Adds the wheels of one version of Python under a prefix, such as /usr/local.
static void add_prefix(struct og_candidates *found, struct og_text prefix, struct og_text version) {
	static const char *const places[] = {"/lib/python%.*s/site-packages", "/local/lib/python%.*s/dist-packages"};
	for (size_t i = 0; prefix.length && prefix.length < OG_MAX_PATH / 2 && i < OG_LENGTH(places); i++) {
		char path[OG_MAX_PATH];
		memcpy(path, prefix.data, prefix.length);
		snprintf(path + prefix.length, sizeof path - prefix.length, places[i], (int)version.length, version.data);
		add_packages(found, og_text_of(path, sizeof path));
	}
}

// Returns the prefix of a program such as /opt/venv/bin/python, which is empty if the path does not say.
static struct og_text prefix_of(const char *program) {
	struct og_text path = og_text_of(program, OG_MAX_PATH);
	size_t folder = (size_t)(base_name(path.data) - path.data);
	if (folder == 4 && !strncmp(path.data, "bin/", 4)) return OG_TEXT(".");
	path.length = folder >= 5 && !strncmp(path.data + folder - 5, "/bin/", 5) ? folder - 5 : 0;
	return path;
}

static bool has_file(struct og_text folder, const char *name) {
	char path[OG_MAX_PATH + 32];
	snprintf(path, sizeof path, "%.*s/%s", (int)folder.length, folder.data, name);
	return folder.length && !access(path, F_OK);
}

static void add_user_site(struct og_candidates *found, struct og_text version) {
	char base[OG_MAX_PATH] = "";
	const char *named = secure_getenv("PYTHONUSERBASE"), *home = secure_getenv("HOME"), *off = secure_getenv("PYTHONNOUSERSITE");
	if (home) snprintf(base, sizeof base, "%s/.local", home);
	if (!off || !*off) add_prefix(found, og_text_of(named && *named ? named : base, OG_MAX_PATH), version);
}

// A Python program may import PyTorch after something else has started CUDA, and that import fails
// if an older libcupti than PyTorch's own is loaded by then. So the wheels that this Python would
// import come first, in about its own order. Asking it would need its global lock, which the
// calling thread may not be able to get.
static void add_python(struct og_candidates *found) {
	const char *(*get_version)(void);
	*(void **)&get_version = dlsym(RTLD_DEFAULT, "Py_GetVersion");
	if (!get_version) return;
	struct og_text version = {get_version(), 0}; // such as "3.12.1 (main, ...)", of which we want "3.12"
	version.length = strspn(version.data, "0123456789") + 1;
	version.length += strspn(version.data + version.length, "0123456789");

	for_each_folder(found, "PYTHONPATH", add_packages);
	// A virtual environment's python is a link, so only the path by which it was started shows the environment.
	struct og_text started_as[] = {prefix_of(program_invocation_name), prefix_of((const char *)getauxval(AT_EXECFN))};
	bool is_virtual = false;
	for (size_t i = 0; i < OG_LENGTH(started_as); i++) {
		if (!has_file(started_as[i], "pyvenv.cfg")) continue;
		is_virtual = true;
		add_prefix(found, started_as[i], version);
	}
	if (!is_virtual) add_user_site(found, version);
	dl_iterate_phdr(add_if_among_packages, found);

	char program[OG_MAX_PATH] = "";
	struct og_text installation = prefix_of(readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? program : NULL);
	add_prefix(found, installation, version);
	if (has_file(installation, "conda-meta")) add_folder(found, installation, "/lib", "conda");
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

static void add_library_path(struct og_candidates *found, struct og_text folder) { add_folder(found, folder, "", "LD_LIBRARY_PATH"); }

static bool add_named(struct og_candidates *found, const char *library, const char *origin) {
	if (!library || !*library) return false;
	add(found, library, origin);
	return found->list[0].is_named = true;
}

void og_search(const char *library, struct og_candidates *found) {
	found->count = 0;
	if (add_named(found, library, "option") || add_named(found, secure_getenv(OG_LIBRARY_VARIABLE), OG_LIBRARY_VARIABLE)) return;
	// The first copy loaded serves everyone who asks for its name, so the
	// application's own comes before any other.
	dl_iterate_phdr(add_if_cupti, found);
	add_python(found);
	dl_iterate_phdr(add_if_beside_runtime, found);
	for_each_folder(found, "LD_LIBRARY_PATH", add_library_path);
	add_wheels(found, secure_getenv("VIRTUAL_ENV"));
	add_wheels(found, secure_getenv("CONDA_PREFIX"));
	add_matches(found, secure_getenv("CONDA_PREFIX"), "/lib", "conda");
	add_folder(found, OG_TEXT(""), "", "loader path");
	add_toolkit(found, secure_getenv("CUDA_HOME"));
	add_toolkit(found, secure_getenv("CUDA_PATH"));
	add_toolkit(found, "/usr/local/cuda");
	add_toolkit(found, "/usr/local/cuda-*");
	add_toolkit(found, "/opt/cuda");
	add_wheels(found, "/usr/local");
}
