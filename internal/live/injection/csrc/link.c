// The connection to the agent. It opens with a greeting, which package agent
// describes and answers, and then carries the core's stream.
//
// A slow agent is waited for, while the core holds what it can and counts the
// rest. With no agent, whole rounds are dropped, and the next one is told how much.
#include "injection.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "operation.h"

#define GREETING_MAGIC "otelgpu>"
#define COMMAND_PAUSE 'p'
#define STALL_AT_EXIT (2 * OG_SECOND)
#define SENDING_AT_EXIT (4 * OG_SECOND)

enum { MAX_GREETING = 64 << 10, MAX_VALUE = 8 << 10, MAX_ANSWER = 512, SEND_BUFFER = 4 << 20 };

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static _Atomic int link_fd = -1;
static _Atomic int64_t exit_began;
static bool gave_up;
static bool wants_pause;
static bool awaits_answer; // to the greeting on this connection

static struct greeting {
	char magic[8];
	uint32_t version, length;
	char fields[MAX_GREETING];
} greeting;
static uint32_t fixed_length; // of the fields that never change

static const char *capture_failure;
static char trouble[MAX_ANSWER]; // why there is no connection
static uint64_t dropped;         // operations that no agent has been told of
static bool complained;

void og_say(const char *format, ...) {
	char line[4096];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof line, format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, "otelgpu: %s (pid %d): %s\n", program_invocation_short_name, (int)getpid(), line);
}

// Returns the value as the greeting has it, or NULL.
static const char *add_field(const char *name, const char *value) {
	if (!value || !*value) return NULL;
	char *field = greeting.fields + greeting.length;
	greeting.length += (uint32_t)sprintf(field, "%s=%.*s", name, MAX_VALUE, value) + 1;
	return field + strlen(name) + 1;
}

static void add_number(const char *name, uint64_t value) {
	char digits[24];
	snprintf(digits, sizeof digits, "%" PRIu64, value);
	add_field(name, digits);
}

static void add_executable(void) {
	char path[PATH_MAX] = "";
	const char *slash = readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
	add_field("executable", slash ? slash + 1 : program_invocation_short_name);
}

void og_link_forget(void) {
	int fd = atomic_exchange(&link_fd, -1);
	if (og_fd_is_marked(fd, OG_LINK_MARK)) close(fd);
}

static bool disconnect(const char *why) {
	snprintf(trouble, sizeof trouble, "%s", why);
	og_link_forget();
	return false;
}

static bool is_connected(void) {
	return link_fd >= 0 && (og_fd_is_marked(link_fd, OG_LINK_MARK) || disconnect("the program closed the connection"));
}

void og_link_hurry(void) { exit_began = og_steady(); }

// Follows a send or recv that moved nothing, and returns whether to try again.
static bool await(short event, ssize_t result) {
	if (result == 0) return disconnect("it closed the connection");
	if (errno != EAGAIN && errno != EINTR) return disconnect(strerror(errno));
	for (int64_t since = og_steady(); is_connected();) {
		int64_t now = og_steady(), began = exit_began;
		gave_up = began && (now - since > STALL_AT_EXIT || now - began > SENDING_AT_EXIT);
		if (gave_up) return disconnect("it stopped reading");
		if (poll(&(struct pollfd){.fd = link_fd, .events = event}, 1, 50)) return is_connected();
	}
	return false;
}

// Returns how many bytes went.
static size_t send_all(const void *data, size_t size) {
	size_t sent = 0;
	while (sent < size && is_connected()) {
		ssize_t n = send(link_fd, (const char *)data + sent, size - sent, MSG_NOSIGNAL);
		if (n > 0)
			sent += (size_t)n;
		else
			await(POLLOUT, n);
	}
	return sent;
}

// The answer is one line: empty, or the reason for a refusal. Commands may follow it at once.
static bool is_accepted(void) {
	char answer[MAX_ANSWER] = "";
	for (size_t length = 0; length < sizeof answer - 1;) {
		ssize_t n = recv(link_fd, answer + length, 1, 0);
		if (n <= 0 && !await(POLLIN, n)) return false;
		if (n > 0 && answer[length++] == '\n') break;
	}
	answer[strcspn(answer, "\n")] = 0;
	return !*answer || disconnect(answer);
}

bool og_link_wants_pause(void) {
	char commands[64];
	for (ssize_t n; is_connected() && !awaits_answer && (n = recv(link_fd, commands, sizeof commands, 0)) > 0;)
		wants_pause = commands[n - 1] == COMMAND_PAUSE;
	return wants_pause;
}

// Of torchrun, Open MPI, MPICH and Slurm. A launcher that runs under another sets its own, so the inner ones come first.
static void add_rank(void) {
	static const char *const variables[][2] = {
		{"RANK", "WORLD_SIZE"}, {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}, {"SLURM_PROCID", "SLURM_NTASKS"},
	};
	for (size_t i = 0; i < OG_LENGTH(variables); i++) {
		const char *rank = getenv(variables[i][0]), *size = getenv(variables[i][1]);
		if (!rank || !size || !isdigit((unsigned char)*rank) || !isdigit((unsigned char)*size)) continue;
		add_number("rank", strtoull(rank, NULL, 10));
		add_number("world_size", strtoull(size, NULL, 10));
		return;
	}
}

static bool is_trusted(int fd) {
	struct ucred peer;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer})) return disconnect(strerror(errno));
	if (og_trusts_listener(peer.uid, address.sun_path)) return true;
	char why[MAX_ANSWER];
	snprintf(why, sizeof why, "the user %u listens there, and any local user could have; put the socket in a folder that others cannot write to, "
	         "or if that user is the agent's, set " OG_AGENT_UID_VARIABLE "=%u", (unsigned)peer.uid, (unsigned)peer.uid);
	return disconnect(why);
}

// The status page goes along with the greeting, which fits a new socket's buffer. If this
// fails, the answer says why.
static void send_greeting(void) {
	greeting.length = fixed_length;
	add_number("dropped", dropped);
	struct iovec data = {&greeting, offsetof(struct greeting, fields) + greeting.length};
	struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	int status_fd = og_status_fd();
	if (status_fd >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof control;
		struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
		*rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
		memcpy(CMSG_DATA(rights), &status_fd, sizeof status_fd);
	}
	sendmsg(link_fd, &message, MSG_NOSIGNAL);
}

static bool greet(void) {
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0) return disconnect(strerror(errno));
	og_mark_fd(fd, OG_LINK_MARK);
	link_fd = fd;
	if (connect(fd, (struct sockaddr *)&address, sizeof address)) return disconnect(strerror(errno));
	if (!is_trusted(fd)) return false;
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER}, sizeof(int));
	send_greeting();
	awaits_answer = true;
	return true;
}

bool og_link_init(const char *failure) {
	// No other text of a variable leaves the process.
	static const char *const variables[] = {"OTEL_SERVICE_NAME", "OTEL_RESOURCE_ATTRIBUTES", "TRACEPARENT", "TRACESTATE"};
	_Static_assert((OG_LENGTH(variables) + 3) * (MAX_VALUE + 64) < MAX_GREETING, "every field must fit");

	const char *path = secure_getenv(OG_SOCKET_VARIABLE);
	if (!path || !*path || strlen(path) >= sizeof address.sun_path) {
		og_say("not traced, since " OG_SOCKET_VARIABLE " does not name the socket of an otelgpu agent in at most %zu bytes", sizeof address.sun_path - 1);
		return false;
	}
	strcpy(address.sun_path, path);
	memcpy(greeting.magic, GREETING_MAGIC, sizeof greeting.magic);
	greeting.version = OG_STREAM_VERSION;
	add_number("pid", (uint64_t)getpid());
	add_executable();
	add_rank();
	for (size_t i = 0; i < OG_LENGTH(variables); i++) add_field(variables[i], getenv(variables[i]));
	capture_failure = add_field("failure", failure);
	fixed_length = greeting.length;
	og_trust_init();
	greet();
	return true;
}

bool og_link_connect(void) {
	if (gave_up || (!is_connected() && !greet()) || !awaits_answer) return false;
	awaits_answer = false;
	if (!is_accepted()) return false;
	dropped = 0;
	wants_pause = false;
	return true;
}

// Finds the watermark in a chunk, and counts what was not sent whole.
static void account(const uint8_t *chunk, size_t size, size_t sent, int64_t *watermark) {
	struct og_number_frame frame; // no frame is smaller
	for (size_t at = 0; at < size; at += frame.header.size) {
		memcpy(&frame, chunk + at, sizeof frame);
		if (frame.header.type == OG_FRAME_WATERMARK && (int64_t)frame.value > *watermark) *watermark = (int64_t)frame.value;
		if (at + frame.header.size <= sent) continue;
		if (frame.header.type == OG_FRAME_RECORD) dropped += og_is_operation(og_u32_at(chunk, at + sizeof frame.header));
		dropped += frame.header.type == OG_FRAME_REPEAT;
		if (frame.header.type == OG_FRAME_LOSS) og_count(frame.header.argument, frame.value); // for a later round
	}
}

bool og_link_send_round(int64_t *watermark) {
	const uint8_t *chunk;
	for (size_t size; (size = og_next(&chunk));) account(chunk, size, send_all(chunk, size), watermark);
	og_status_round_sent();
	if (dropped && !complained && !exit_began) {
		og_say("GPU work is being dropped, since no otelgpu agent takes it at %s (%s); tracing resumes when one does", address.sun_path, trouble);
		complained = true;
	}
	return link_fd >= 0;
}

void og_link_close(void) {
	if (capture_failure && link_fd < 0) og_say("not traced: %s", capture_failure);
	if (dropped) og_say("GPU operations dropped: %" PRIu64 ", since no otelgpu agent took them at %s (%s)", dropped, address.sun_path, trouble);
	og_link_forget();
}
