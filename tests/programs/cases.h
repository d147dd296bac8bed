// For programs that hold many small cases. `PROGRAM CASE [NUMBER]` runs one case.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <ze_api.h>

#include "tick.h"

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__, #condition, 0))
#define CHECK(call) check(__LINE__, #call, call)
#define TIMES(count) for (long i = 0; i < (count); i++)

typedef ze_command_list_handle_t list_t;
typedef ze_command_queue_handle_t queue_t;
typedef ze_event_handle_t event_t;
typedef struct {
    const char *name;
    void (*run)(void);
} case_t;

enum { PLAIN = 0, STAMPED = ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP };
enum { OUT_OF_ORDER = 0, IN_ORDER = ZE_COMMAND_QUEUE_FLAG_IN_ORDER };
static const uint64_t PATIENCE = 600000000000;

static ze_driver_handle_t driver;
static ze_device_handle_t device;
static ze_context_handle_t context;
// The arguments after the name of the case, or zeros.
static long numbers[3];

static inline void fail(int line, const char *what, ze_result_t result) {
    fprintf(stderr, "line %d: %s (%#x)\n", line, what, result);
    _exit(1);
}

static inline void check(int line, const char *what, ze_result_t result) {
    if (result != ZE_RESULT_SUCCESS) fail(line, what, result);
}

static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static inline void set_up(void) {
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    uint32_t one = 1;
    CHECK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    CHECK(zeDriverGet(&one, &driver));
    CHECK(zeDeviceGet(driver, &one, &device));
    CHECK(zeContextCreate(driver, &desc, &context));
}

static inline void run_case(const case_t *cases, int argc, char **argv) {
    REQUIRE(argc >= 2 && argc <= 5);
    TIMES(argc - 2) numbers[i] = strtol(argv[i + 2], NULL, 0);
    while (cases->name && strcmp(cases->name, argv[1]) != 0) cases++;
    REQUIRE(cases->name);
    cases->run();
}

static inline ze_kernel_handle_t kernel_of(ze_module_format_t format, const void *code, size_t size, const char *name) {
    ze_module_desc_t module_desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, format, size, code};
    ze_kernel_desc_t desc = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
    ze_module_handle_t module;
    ze_kernel_handle_t kernel;
    CHECK(zeModuleCreate(context, device, &module_desc, &module, NULL));
    CHECK(zeKernelCreate(module, &desc, &kernel));
    CHECK(zeKernelSetGroupSize(kernel, 1, 1, 1));
    return kernel;
}

// Intel's driver has only the name `tick`. The software driver takes any.
static inline ze_kernel_handle_t new_kernel(const char *name) { return kernel_of(ZE_MODULE_FORMAT_IL_SPIRV, SPIRV, sizeof SPIRV, name); }

static inline list_t new_immediate(ze_command_queue_flags_t flags) {
    ze_command_queue_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .flags = flags, .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    list_t list;
    CHECK(zeCommandListCreateImmediate(context, device, &desc, &list));
    return list;
}

static inline list_t new_regular(uint32_t ordinal, const void *next) {
    ze_command_list_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, next, ordinal};
    list_t list;
    CHECK(zeCommandListCreate(context, device, &desc, &list));
    return list;
}

static inline queue_t new_queue(uint32_t ordinal) {
    ze_command_queue_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .ordinal = ordinal};
    queue_t queue;
    CHECK(zeCommandQueueCreate(context, device, &desc, &queue));
    return queue;
}

// The event has a pool of its own.
static inline event_t new_event_in(ze_event_pool_flags_t flags, ze_event_pool_handle_t *pool) {
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, flags | ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    ze_event_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_DESC, .signal = ZE_EVENT_SCOPE_FLAG_HOST};
    event_t event;
    CHECK(zeEventPoolCreate(context, &pool_desc, 1, &device, pool));
    CHECK(zeEventCreate(*pool, &desc, &event));
    return event;
}

static inline event_t new_event(ze_event_pool_flags_t flags) {
    ze_event_pool_handle_t pool;
    return new_event_in(flags, &pool);
}

static inline void launch(list_t list, ze_kernel_handle_t kernel, event_t signal, event_t wait) {
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, signal, wait != NULL, wait ? &wait : NULL));
}

static inline void execute(queue_t queue, list_t list) { CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL)); }
static inline void wait_for(list_t list) { CHECK(zeCommandListHostSynchronize(list, PATIENCE)); }
