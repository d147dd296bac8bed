// `metric_loop LAUNCHES WAIT_EVERY [TILE]` launches the kernel `tick` on an in-order immediate command list.
// It then prints its CPU time and its wall time in the loop, in ns, and its peak resident set in KiB.
// With -DWITH_PAPI, PAPI's query mode measures each launch, and its total GpuTime is printed too.
// With END_MAIN_THREAD set, it ends with pthread_exit. With FORK set, a child exits after the loop.
// With SECOND_GPU set, it makes a command list on the second device too.
//
// With REGULAR set, it launches on a regular command list of WAIT_EVERY launches. That variable has any of these words:
//   again      The list is filled once. Otherwise it is reset and filled before each execution.
//   in-flight  It is executed four times before each wait.
//   fence      The program waits for a fence, and not for the queue.
//   events     Each launch signals an event, which the list first resets. A barrier ends the list.
//   late       The list resets those events behind its barrier instead.
//   busy       The immediate command list gets a barrier before each wait, so that it has work too.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <ze_api.h>
#ifdef WITH_PAPI
#include <papi.h>
#endif

#include "tick.h"

#define CHECK(call) ((call) == 0 ? (void)0 : (fprintf(stderr, "failed: %s\n", #call), exit(1)))

static long long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long peak_kib(void) {
    char line[256];
    long peak = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
    return peak;
}

static int has(const char *word) { return strstr(getenv("REGULAR"), word) != NULL; }

static void loop_on_regular_list(ze_context_handle_t context, ze_device_handle_t device, ze_kernel_handle_t kernel,
                                 ze_command_list_handle_t immediate, int launches, int size) {
    ze_command_queue_handle_t queue;
    ze_command_list_handle_t list;
    ze_fence_handle_t fence = NULL;
    ze_event_pool_handle_t pool;
    ze_event_handle_t *events = calloc(size, sizeof *events);
    ze_command_queue_desc_t queue_desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE, .count = size};
    CHECK(zeCommandQueueCreate(context, device, &queue_desc, &queue));
    CHECK(zeCommandListCreate(context, device, &(ze_command_list_desc_t){ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC}, &list));
    CHECK(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
    if (has("fence")) CHECK(zeFenceCreate(queue, &(ze_fence_desc_t){ZE_STRUCTURE_TYPE_FENCE_DESC}, &fence));
    for (int i = 0; i < size && has("events"); i++)
        CHECK(zeEventCreate(pool, &(ze_event_desc_t){ZE_STRUCTURE_TYPE_EVENT_DESC, .index = i}, &events[i]));

    int executions = has("in-flight") ? 4 : 1;
    for (int launched = 0; launched < launches; launched += executions * size) {
        if (launched == 0 || !has("again")) {
            CHECK(zeCommandListReset(list));
            for (int i = 0; i < size; i++) {
                if (events[i] && !has("late")) CHECK(zeCommandListAppendEventReset(list, events[i]));
                CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, events[i], 0, NULL));
            }
            if (has("events")) CHECK(zeCommandListAppendBarrier(list, NULL, 0, NULL));
            for (int i = 0; i < size && has("late"); i++) CHECK(zeCommandListAppendEventReset(list, events[i]));
            CHECK(zeCommandListClose(list));
        }
        for (int left = executions - 1; left >= 0; left--) CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, left ? NULL : fence));
        if (has("busy")) CHECK(zeCommandListAppendBarrier(immediate, NULL, 0, NULL));
        CHECK(fence ? zeFenceHostSynchronize(fence, UINT64_MAX) : zeCommandQueueSynchronize(queue, UINT64_MAX));
        if (fence) CHECK(zeFenceReset(fence));
    }
    free(events);
}

int main(int argc, char **argv) {
    long long gpu_time = 0;
    CHECK(argc < 3);
    int launches = atoi(argv[1]), wait_every = atoi(argv[2]);
#ifdef WITH_PAPI
    int set = PAPI_NULL;
    CHECK(PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT);
    CHECK(PAPI_create_eventset(&set));
    CHECK(PAPI_add_named_event(set, "ComputeBasic.GpuTime"));
    CHECK(PAPI_start(set));
#endif
    uint32_t one = 1, two = 2;
    ze_driver_handle_t driver;
    ze_device_handle_t device, tiles[2];
    ze_context_handle_t context;
    ze_module_handle_t module;
    ze_kernel_handle_t kernel;
    ze_command_list_handle_t list;
    CHECK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    CHECK(zeDriverGet(&one, &driver));
    CHECK(zeDeviceGet(driver, &one, &device));
    if (argc > 3) {
        CHECK(zeDeviceGetSubDevices(device, &two, tiles));
        device = tiles[atoi(argv[3]) & 1];
    }
    CHECK(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    ze_module_desc_t code = {ZE_STRUCTURE_TYPE_MODULE_DESC, .inputSize = sizeof SPIRV, .pInputModule = (const void *)SPIRV};
    CHECK(zeModuleCreate(context, device, &code, &module, NULL));
    CHECK(zeKernelCreate(module, &(ze_kernel_desc_t){ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "tick"}, &kernel));
    ze_command_queue_desc_t queue = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .flags = ZE_COMMAND_QUEUE_FLAG_IN_ORDER,
                                     .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    CHECK(zeCommandListCreateImmediate(context, device, &queue, &list));
    if (getenv("SECOND_GPU")) {
        ze_device_handle_t gpus[2];
        ze_command_list_handle_t unused;
        CHECK(zeDeviceGet(driver, &two, gpus));
        CHECK(zeCommandListCreateImmediate(context, gpus[1], &queue, &unused));
    }

    long long cpu = now(CLOCK_PROCESS_CPUTIME_ID), wall = now(CLOCK_MONOTONIC);
    const char *regular = getenv("REGULAR");
    if (regular) loop_on_regular_list(context, device, kernel, list, launches, wait_every);
    for (int launched = 1; launched <= launches && !regular; launched++) {
        CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, NULL, 0, NULL));
        if (launched % wait_every) continue;
        CHECK(zeCommandListHostSynchronize(list, UINT64_MAX));
#ifdef WITH_PAPI
        CHECK(PAPI_read(set, &gpu_time));
#endif
    }
    printf("%lld %lld %ld %lld\n", now(CLOCK_PROCESS_CPUTIME_ID) - cpu, now(CLOCK_MONOTONIC) - wall, peak_kib(), gpu_time);
    fflush(stdout);
    if (getenv("FORK")) {
        int status = 1;
        if (fork() == 0) exit(0);
        wait(&status);
        CHECK(status);
    }
    if (getenv("END_MAIN_THREAD")) pthread_exit(NULL);
    return 0;
}
