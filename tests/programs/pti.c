// Put after scenarios.c, this has Intel PTI time its kernels. PTI_LIBRARY is the path of libpti_view.so.1.
// PTI_RECORDS names a file for the start and end of each kernel. At the end it prints how many there were.
// With PTI_CALLS set it records the API calls too, as zetrace does. PTI_LIST_CALLS prints each with its result.
// The package has no headers, so the offsets are those of `pti_view_record_kernel` and `…_api` in release 1.2.0.
#include <dlfcn.h>

enum { VIEW_KERNEL = 1, VIEW_CALLS = 3, ID_OFFSET = 28, RESULT_OFFSET = 44, START_OFFSET = 104, END_OFFSET = 112, BUFFER = 1 << 20 };

static void *pti;
static FILE *records;
static _Atomic long kernels, calls;

#define PTI(name, ...) ((int (*)(__VA_ARGS__))dlsym(pti, #name))

static void requested(unsigned char **buffer, size_t *size) { *buffer = malloc(*size = BUFFER); }

static void completed(unsigned char *buffer, size_t size, size_t used) {
    int (*next)(unsigned char *, size_t, char **) = PTI(ptiViewGetNextRecord, unsigned char *, size_t, char **);
    int lists_calls = getenv("PTI_LIST_CALLS") != NULL;
    for (char *record = NULL; used && next(buffer, used, &record) == 0;) {
        calls += *(uint32_t *)record == VIEW_CALLS;
        if (lists_calls && *(uint32_t *)record == VIEW_CALLS) printf("call %u %#x\n", *(uint32_t *)(record + ID_OFFSET), *(uint32_t *)(record + RESULT_OFFSET));
        if (*(uint32_t *)record != VIEW_KERNEL) continue;
        kernels++;
        if (records) fprintf(records, "%lu %lu\n", *(uint64_t *)(record + START_OFFSET), *(uint64_t *)(record + END_OFFSET));
    }
    free(buffer);
}

void tool_enable(int on) {
    if (!pti) {
        REQUIRE(pti = dlopen(getenv("PTI_LIBRARY"), RTLD_NOW));
        if (getenv("PTI_RECORDS")) REQUIRE(records = fopen(getenv("PTI_RECORDS"), "w"));
        CHECK(PTI(ptiViewSetCallbacks, void *, void *)(requested, completed));
    }
    int (*set)(int) = on ? PTI(ptiViewEnable, int) : PTI(ptiViewDisable, int);
    CHECK(set(VIEW_KERNEL));
    if (getenv("PTI_CALLS")) CHECK(set(VIEW_CALLS));
}

void tool_flush(void) {
    tool_enable(0);
    CHECK(PTI(ptiFlushAllViews, void)());
    fprintf(stderr, "kernels: %ld, calls: %ld\n", kernels, calls);
}
