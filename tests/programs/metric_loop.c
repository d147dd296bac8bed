// `metric_loop LAUNCHES WAIT_EVERY [TILE]` launches the kernel `tick` on an in-order immediate command list.
// It then prints its CPU time and its wall time in the loop, in ns, and its peak resident set in KiB.
// With -DWITH_PAPI, PAPI's query mode measures each launch, and its total GpuTime is printed too.
// With END_MAIN_THREAD set, it ends with pthread_exit. With FORK set, a child exits after the loop.
// With SECOND_GPU set, it makes a command list on the second device too.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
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
    for (int launched = 1; launched <= launches; launched++) {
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
