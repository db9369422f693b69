// Decides whether the process that listens on the socket may be given our records.
// Without this, any local user who got to the socket's path first would receive them.
#include "injection.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_named_uid, has_library;
static uid_t named_uid;
static struct stat library, library_folder;

// The loader's lock may not be taken later, on our own thread, so this is found out at the start.
void og_trust_init(void) {
	const char *text = secure_getenv(OG_AGENT_UID_VARIABLE);
	char *end = NULL;
	if (text && *text) named_uid = (uid_t)strtoul(text, &end, 10);
	has_named_uid = end && !*end;

	Dl_info self;
	const char *slash = dladdr(&library, &self) ? strrchr(self.dli_fname, '/') : NULL;
	if (!slash) return;
	char folder[PATH_MAX];
	snprintf(folder, sizeof folder, "%.*s/", (int)(slash - self.dli_fname), self.dli_fname);
	has_library = !stat(self.dli_fname, &library) && !stat(folder, &library_folder);
}

// The owner of this library already runs code in this process.
static bool is_trusted_user(uid_t uid) {
	return uid == 0 || uid == geteuid() || (has_named_uid && uid == named_uid) || (has_library && uid == library.st_uid);
}

// Whether a folder that all may write to was shared on purpose, as a pod's volume is: it is a
// mount of its own, or it holds this library, which whoever can write there could replace.
static bool is_shared_volume(const struct stat *folder, const struct stat *parent) {
	return folder->st_dev != parent->st_dev || (has_library && folder->st_dev == library_folder.st_dev && folder->st_ino == library_folder.st_ino);
}

// Whether every step of a path was laid down by somebody with a right to. In a sticky folder
// such as /tmp, anybody can add an entry, but nobody can replace another's.
static bool is_protected(const char *path) {
	char prefix[PATH_MAX];
	struct stat parent, folder, entry;
	if (stat(*path == '/' ? "/" : ".", &folder) || stat(*path == '/' ? "/" : "..", &parent)) return false;
	for (size_t end = 0; path[end += strspn(path + end, "/")];) {
		end += strcspn(path + end, "/");
		snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
		if (lstat(prefix, &entry)) return false;
		if (folder.st_mode & S_IWOTH && !(folder.st_mode & S_ISVTX ? is_trusted_user(entry.st_uid) : is_shared_volume(&folder, &parent))) return false;
		parent = folder;
		if (stat(prefix, &folder)) return false;
	}
	return true;
}

bool og_trusts_listener(uid_t uid, const char *path) { return is_trusted_user(uid) || is_protected(path); }
