// A library that is annotated with NVIDIA's own NVTX headers.
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static nvtxEventAttributes_t named(const char *name) {
	return (nvtxEventAttributes_t){
		.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
		.messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name,
	};
}

static nvtxEventAttributes_t registered(nvtxStringHandle_t name) {
	nvtxEventAttributes_t a = named(NULL);
	a.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
	a.message.registered = name;
	return a;
}

static nvtxDomainHandle_t domain_of(const char *name) { return *name ? nvtxDomainCreateA(name) : NULL; }

int push(const char *domain, const char *name) {
	nvtxEventAttributes_t a = named(name);
	return nvtxDomainRangePushEx(domain_of(domain), &a);
}

int push_registered(const char *name) {
	nvtxEventAttributes_t a = registered(nvtxDomainRegisterStringA(NULL, name));
	return nvtxRangePushEx(&a);
}

int pop(const char *domain) { return nvtxDomainRangePop(domain_of(domain)); }

void register_strings(int count) {
	for (char name[32]; count-- > 0;) {
		snprintf(name, sizeof name, "string %d", count);
		nvtxDomainRegisterStringA(NULL, name);
	}
}

static void *end_and_leave_open(void *id) {
	nvtxRangeEnd(*(nvtxRangeId_t *)id);
	nvtxRangePushA("left open");
	return NULL;
}

void use_a_thread(void) {
	nvtxRangeId_t id = nvtxRangeStartA("crosses threads");
	pthread_t thread;
	if (!pthread_create(&thread, NULL, end_and_leave_open, &id)) pthread_join(thread, NULL);
}

// Returns the wait status of a child that pops its parent's range and makes its own.
int annotate_in_a_child(const char *name) {
	int status = -1;
	pid_t child = fork();
	if (child == 0) {
		alarm(20);
		nvtxRangePop();
		push("new in the child", name);
		pop("new in the child");
		_exit(0);
	}
	while (child > 0 && waitpid(child, &status, 0) < 0) {}
	return status;
}

#define MARK_PAYLOAD(type, field, value) \
	a = named(#type), a.payloadType = NVTX_PAYLOAD_TYPE_##type, a.payload.ullValue = ~0ull, a.payload.field = value, nvtxMarkEx(&a)

void use_everything(void) {
	nvtxEventAttributes_t a = named("ex");
	nvtxNameOsThreadA(1, "ignored");
	nvtxNameCategoryA(1, "one");
	nvtxNameCategoryW(2, L"två");

	nvtxRangePushA("a");
	nvtxRangePushW(L"wide é€😀");
	a.category = 1;
	nvtxRangePushEx(&a);
	nvtxRangePop();
	nvtxRangePop();
	nvtxRangePop();

	nvtxRangeEnd(nvtxRangeStartA("a"));
	nvtxRangeEnd(nvtxRangeStartW(L"w"));
	a.category = 2;
	nvtxRangeEnd(nvtxRangeStartEx(&a));

	nvtxMarkA("a");
	nvtxMarkW(L"w");
	a.category = 3;
	nvtxMarkEx(&a);
	nvtxMarkA(NULL);
	nvtxMarkEx(NULL);

	nvtxDomainHandle_t domain = nvtxDomainCreateA("dömain"), again = nvtxDomainCreateW(L"dömain");
	nvtxDomainNameCategoryA(domain, 1, "uno");
	nvtxDomainNameCategoryW(domain, 2, L"dos");
	a = registered(nvtxDomainRegisterStringA(domain, "registered"));
	a.category = 1;
	nvtxDomainRangePushEx(domain, &a);
	nvtxDomainRangePop(again);
	a = registered(nvtxDomainRegisterStringW(domain, L"registered wide"));
	a.category = 2;
	nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &a));
	a = named(NULL);
	a.messageType = NVTX_MESSAGE_TYPE_UNICODE;
	a.message.unicode = L"unicode";
	nvtxDomainMarkEx(domain, &a);
	nvtxDomainDestroy(domain);

	MARK_PAYLOAD(UNSIGNED_INT64, ullValue, 1ull << 63);
	MARK_PAYLOAD(INT64, llValue, -(1ll << 40));
	MARK_PAYLOAD(DOUBLE, dValue, 0.5);
	MARK_PAYLOAD(UNSIGNED_INT32, uiValue, 4000000000u);
	MARK_PAYLOAD(INT32, iValue, -7);
	MARK_PAYLOAD(FLOAT, fValue, 1.25f);
}
