// The ways in which programs treat their events and lists. Each argument names a scenario to run,
// and no argument lists them. A scenario launches the kernel `tick` 100 times unless it says otherwise.
// Its command lists are out-of-order, unless its name ends in `-in-order`.
// `loop ROUNDS LAUNCHES WAIT_EVERY` is for benchmarks.
// With WORK_IS_DISCARDED set, it expects no event to be signalled and no memory to change.
// With NO_COMPILER set, a copy stands in for each plain launch.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <ze_api.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__, #condition, 0))
#define CHECK(call) check(__LINE__, #call, call)
#define TIMES(count) for (int i = 0; i < (count); i++)

enum { LAUNCHES = 100, PLAIN = 0, STAMPED = ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP };

// A tool that the program has to call, such as pti.c, defines these.
__attribute__((weak)) void tool_enable(int on);
__attribute__((weak)) void tool_flush(void);

#include "tick.h"

static const ze_command_queue_desc_t QUEUE = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};

static int discarded;
static uint64_t timeout = 20000000000;
static ze_driver_handle_t driver;
static ze_device_handle_t device;
static ze_context_handle_t context;
static ze_module_handle_t module;
static ze_kernel_handle_t kernel;
static ze_command_queue_handle_t queue;
static ze_command_list_handle_t immediate, regular;
static ze_event_pool_handle_t pools[STAMPED + 1];
static void *host;

static void fail(int line, const char *what, ze_result_t result) {
    fprintf(stderr, "line %d: %s (%#x)\n", line, what, result);
    _exit(1);
}

static void check(int line, const char *what, ze_result_t result) {
    if (result != ZE_RESULT_SUCCESS && !(discarded && result == ZE_RESULT_NOT_READY)) fail(line, what, result);
}

static ze_command_list_handle_t immediate_list(ze_command_queue_flags_t flags) {
    ze_command_queue_desc_t desc = QUEUE;
    ze_command_list_handle_t list;
    desc.flags = flags;
    CHECK(zeCommandListCreateImmediate(context, device, &desc, &list));
    // Intel's handle tracking takes a new immediate list for closed.
    if (getenv("ZE_ENABLE_HANDLE_LIFETIME")) CHECK(zeCommandListReset(list));
    return list;
}

static ze_event_pool_handle_t pool_of(ze_event_pool_flags_t flags, const void *next) {
    ze_event_pool_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, next, flags | ZE_EVENT_POOL_FLAG_HOST_VISIBLE, LAUNCHES};
    ze_event_pool_handle_t pool;
    CHECK(zeEventPoolCreate(context, &desc, 1, &device, &pool));
    return pool;
}

static ze_event_handle_t event_in(ze_event_pool_handle_t pool, uint32_t index) {
    ze_event_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_DESC, NULL, index, ZE_EVENT_SCOPE_FLAG_HOST, ZE_EVENT_SCOPE_FLAG_HOST};
    ze_event_handle_t event;
    CHECK(zeEventCreate(pool, &desc, &event));
    return event;
}

static void set_up(int in_order) {
    ze_context_desc_t context_desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_module_desc_t module_desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, ZE_MODULE_FORMAT_IL_SPIRV, sizeof SPIRV, (const uint8_t *)SPIRV};
    ze_kernel_desc_t kernel_desc = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "tick"};
    ze_command_list_desc_t list_desc = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, .flags = in_order ? ZE_COMMAND_LIST_FLAG_IN_ORDER : 0};
    ze_host_mem_alloc_desc_t on_host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    CHECK(zeContextCreate(driver, &context_desc, &context));
    if (!getenv("NO_COMPILER")) {
        CHECK(zeModuleCreate(context, device, &module_desc, &module, NULL));
        CHECK(zeKernelCreate(module, &kernel_desc, &kernel));
        CHECK(zeKernelSetGroupSize(kernel, 1, 1, 1));
    }
    CHECK(zeCommandQueueCreate(context, device, &QUEUE, &queue));
    CHECK(zeCommandListCreate(context, device, &list_desc, &regular));
    CHECK(zeMemAllocHost(context, &on_host, 64, 64, &host));
    immediate = immediate_list(in_order ? ZE_COMMAND_QUEUE_FLAG_IN_ORDER : 0);
    pools[PLAIN] = pool_of(PLAIN, NULL);
    pools[STAMPED] = pool_of(STAMPED, NULL);
}

static void launch(ze_command_list_handle_t list, ze_event_handle_t signal) {
    if (kernel) CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, signal, 0, NULL));
    else CHECK(zeCommandListAppendMemoryCopy(list, host, (char *)host + 32, 32, signal, 0, NULL));
}

static void record(int launches) {
    TIMES(launches) launch(regular, NULL);
    CHECK(zeCommandListClose(regular));
}

static void execute(ze_fence_handle_t fence) { CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &regular, fence)); }
static void wait_for_queue(void) { CHECK(zeCommandQueueSynchronize(queue, timeout)); }
static void wait_for_list(void) { CHECK(zeCommandListHostSynchronize(immediate, timeout)); }

// Learns that the immediate list is done with no call that a tool could see.
static void wait_by_memory(void) {
    uint8_t done = 1;
    volatile uint8_t *flag = host;
    *flag = 0;
    CHECK(zeCommandListAppendBarrier(immediate, NULL, 0, NULL));
    CHECK(zeCommandListAppendMemoryFill(immediate, host, &done, 1, 1, NULL, 0, NULL));
    while (!discarded && !*flag) usleep(200);
    usleep(1000);
}

// Gives an event that is signalled after all launches.
static ze_event_handle_t launch_all(void) {
    ze_event_handle_t last = event_in(pools[PLAIN], 0);
    TIMES(LAUNCHES) launch(immediate, NULL);
    CHECK(zeCommandListAppendBarrier(immediate, last, 0, NULL));
    return last;
}

static void immediate_list_only(void) {
    TIMES(LAUNCHES) launch(immediate, NULL);
    wait_for_list();
}

static void no_event(void) {
    record(LAUNCHES);
    execute(NULL);
    wait_for_queue();
}

static void plain_events(void) {
    ze_event_handle_t events[LAUNCHES];
    TIMES(LAUNCHES) launch(immediate, events[i] = event_in(pools[PLAIN], i));
    TIMES(LAUNCHES) CHECK(zeEventHostSynchronize(events[i], timeout));
}

static void counter_based_event(void) {
    ze_event_pool_counter_based_exp_desc_t counter = {
        ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC, NULL, ZE_EVENT_POOL_COUNTER_BASED_EXP_FLAG_IMMEDIATE};
    ze_event_handle_t event = event_in(pool_of(PLAIN, &counter), 0);
    ze_command_list_handle_t list = immediate_list(ZE_COMMAND_QUEUE_FLAG_IN_ORDER);
    TIMES(LAUNCHES) launch(list, event);
    CHECK(zeEventHostSynchronize(event, timeout));
}

static void ipc_events(void) {
    ze_event_pool_handle_t pool = pool_of(STAMPED | ZE_EVENT_POOL_FLAG_IPC, NULL);
    TIMES(LAUNCHES) launch(immediate, event_in(pool, i));
    wait_for_list();
}

static void shared_event(void) {
    ze_event_handle_t event = event_in(pools[STAMPED], 0);
    TIMES(LAUNCHES) launch(immediate, event);
    wait_for_list();
}

static void reset_by_host(void) {
    ze_event_handle_t event = event_in(pools[STAMPED], 0);
    TIMES(LAUNCHES) {
        launch(immediate, event);
        CHECK(zeEventHostSynchronize(event, timeout));
        CHECK(zeEventHostReset(event));
    }
}

static void reset_in_list(void) {
    ze_event_handle_t event = event_in(pools[STAMPED], 0);
    TIMES(LAUNCHES) {
        launch(regular, event);
        CHECK(zeCommandListAppendBarrier(regular, NULL, 0, NULL));
        CHECK(zeCommandListAppendEventReset(regular, event));
        CHECK(zeCommandListAppendBarrier(regular, NULL, 0, NULL));
    }
    CHECK(zeCommandListClose(regular));
    execute(NULL);
    wait_for_queue();
    REQUIRE(discarded || zeEventQueryStatus(event) == ZE_RESULT_NOT_READY);
}

static void destroyed_events(void) {
    TIMES(LAUNCHES) {
        ze_event_handle_t event = event_in(pools[STAMPED], 0);
        launch(immediate, event);
        CHECK(zeEventHostSynchronize(event, timeout));
        CHECK(zeEventDestroy(event));
    }
}

// A barrier's stamps would be far less than 5 microseconds apart.
static void require_kernel(ze_kernel_timestamp_result_t stamps) {
    ze_device_properties_t about = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2};
    CHECK(zeDeviceGetProperties(device, &about));
    uint32_t ticks = stamps.global.kernelEnd - stamps.global.kernelStart;
    REQUIRE(discarded || ticks >= about.timerResolution / 200000);
}

static void own_timestamps(void) {
    TIMES(LAUNCHES) {
        ze_event_handle_t event = event_in(pools[STAMPED], i);
        ze_kernel_timestamp_result_t stamps;
        launch(immediate, event);
        CHECK(zeEventHostSynchronize(event, timeout));
        CHECK(zeEventQueryKernelTimestamp(event, &stamps));
        require_kernel(stamps);
    }
}

// One list, which is recorded before any launch, reads the timestamps of each.
static void query_in_list(void) {
    ze_event_handle_t event = event_in(pools[STAMPED], 0);
    CHECK(zeCommandListAppendQueryKernelTimestamps(regular, 1, &event, host, NULL, NULL, 1, &event));
    CHECK(zeCommandListClose(regular));
    TIMES(LAUNCHES) {
        launch(immediate, event);
        execute(NULL);
        wait_for_queue();
        require_kernel(*(ze_kernel_timestamp_result_t *)host);
        CHECK(zeEventHostReset(event));
    }
}

static void executed_again(void) {
    record(LAUNCHES / 10);
    TIMES(10) execute(NULL), wait_for_queue();
}

static void executed_again_at_once(void) {
    record(LAUNCHES / 10);
    TIMES(10) execute(NULL);
    wait_for_queue();
}

static void two_queues(void) {
    ze_command_queue_handle_t other;
    CHECK(zeCommandQueueCreate(context, device, &QUEUE, &other));
    record(LAUNCHES / 2);
    execute(NULL);
    CHECK(zeCommandQueueExecuteCommandLists(other, 1, &regular, NULL));
    CHECK(zeCommandQueueSynchronize(other, timeout));
    wait_for_queue();
}

// No kernel runs.
static void never_executed(void) {
    record(LAUNCHES);
    CHECK(zeCommandListDestroy(regular));
}

static void wait_by_fence(void) {
    ze_fence_desc_t desc = {ZE_STRUCTURE_TYPE_FENCE_DESC};
    ze_fence_handle_t fence;
    CHECK(zeFenceCreate(queue, &desc, &fence));
    record(LAUNCHES);
    execute(fence);
    CHECK(zeFenceHostSynchronize(fence, timeout));
}

static void wait_by_device(void) {
    TIMES(LAUNCHES) launch(immediate, NULL);
    CHECK(zeDeviceSynchronize(device));
}

static void wait_by_polling(void) {
    ze_event_handle_t last = launch_all();
    while (zeEventQueryStatus(last) == ZE_RESULT_NOT_READY && !discarded) usleep(200);
}

static void *wait_for_event(void *event) {
    CHECK(zeEventHostSynchronize(event, timeout));
    return NULL;
}

static void wait_on_thread(void) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, wait_for_event, launch_all()) == 0 && pthread_join(thread, NULL) == 0);
}

static void wait_never(void) {
    TIMES(LAUNCHES) launch(immediate, NULL);
    wait_by_memory();
}

static void exit_in_flight(void) { TIMES(LAUNCHES) launch(immediate, NULL); }

static void destroyed_early(void) {
    wait_never();
    if (kernel) CHECK(zeKernelDestroy(kernel));
    if (module) CHECK(zeModuleDestroy(module));
    CHECK(zeCommandListDestroy(immediate));
    CHECK(zeCommandListDestroy(regular));
    CHECK(zeCommandQueueDestroy(queue));
    CHECK(zeEventPoolDestroy(pools[PLAIN]));
    CHECK(zeEventPoolDestroy(pools[STAMPED]));
    CHECK(zeMemFree(context, host));
    CHECK(zeContextDestroy(context));
}

static void with_arguments(void) {
    ze_group_size_t size = {1, 1, 1};
    void *none[1] = {NULL};
    TIMES(LAUNCHES) CHECK(zeCommandListAppendLaunchKernelWithArguments(immediate, kernel, GROUPS, size, none, NULL, NULL, 0, NULL));
    wait_for_list();
}

static void with_parameters(void) {
    TIMES(LAUNCHES) CHECK(zeCommandListAppendLaunchKernelWithParameters(immediate, kernel, &GROUPS, NULL, NULL, 0, NULL));
    wait_for_list();
}

static void cooperative(void) {
    TIMES(LAUNCHES) CHECK(zeCommandListAppendLaunchCooperativeKernel(immediate, kernel, &GROUPS, NULL, 0, NULL));
    wait_for_list();
}

static void indirect(void) {
    memcpy(host, &GROUPS, sizeof GROUPS);
    TIMES(LAUNCHES) CHECK(zeCommandListAppendLaunchKernelIndirect(immediate, kernel, host, NULL, 0, NULL));
    wait_for_list();
}

// It needs a driver that offers the function so, and whose handles the loader does not wrap.
static void by_name(void) {
    __typeof__(zeCommandListAppendLaunchKernelWithParameters) *append;
    CHECK(zeDriverGetExtensionFunctionAddress(driver, "zeCommandListAppendLaunchKernelWithParameters", (void **)&append));
    TIMES(LAUNCHES) CHECK(append(immediate, kernel, &GROUPS, NULL, NULL, 0, NULL));
    wait_for_list();
}

static void list_in_list(void) {
    record(LAUNCHES);
    CHECK(zeCommandListImmediateAppendCommandListsExp(immediate, 1, &regular, NULL, 0, NULL));
    wait_for_list();
}

// Zetrace, the parent, gives no sign that it has taken the signal.
static void enable(int on) {
    if (tool_enable) tool_enable(on);
    else if (getenv("ZETRACE_CONFIG")) kill(getppid(), SIGRTMIN), usleep(250000);
}

// Half of the launches fall into the pause.
static void paused(void) {
    TIMES(LAUNCHES / 4) launch(immediate, NULL);
    enable(0);
    TIMES(LAUNCHES / 2) launch(immediate, NULL);
    enable(1);
    TIMES(LAUNCHES / 4) launch(immediate, NULL);
    wait_for_list();
}

// That of `getrusage` would include the process that started this one.
static long peak_kib(void) {
    char line[256];
    long peak = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
    REQUIRE(peak > 0 && fclose(status) == 0);
    return peak;
}

// For each round, prints the process's CPU time per launch in ns, and its peak resident set in KiB.
static void loop(int rounds, int launches, int wait_every) {
    TIMES(rounds) {
        struct timespec start, end;
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
        for (int launched = 1; launched <= launches; launched++) {
            launch(immediate, NULL);
            if (wait_every && launched % wait_every == 0) wait_for_list();
        }
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &end);
        printf("%.1f %ld\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / launches, peak_kib());
    }
}

static const struct {
    const char *name;
    void (*run)(void);
} SCENARIOS[] = {
    {"immediate-list", immediate_list_only}, {"no-event", no_event}, {"plain-events", plain_events},
    {"counter-based-event", counter_based_event}, {"shared-event", shared_event}, {"reset-by-host", reset_by_host},
    {"reset-in-list", reset_in_list}, {"destroyed-events", destroyed_events}, {"own-timestamps", own_timestamps},
    {"query-in-list", query_in_list}, {"executed-again", executed_again}, {"executed-again-at-once", executed_again_at_once},
    {"never-executed", never_executed}, {"wait-by-fence", wait_by_fence}, {"wait-by-device", wait_by_device},
    {"wait-by-polling", wait_by_polling}, {"wait-on-thread", wait_on_thread}, {"wait-never", wait_never},
    {"exit-in-flight", exit_in_flight}, {"destroyed-early", destroyed_early}, {"with-arguments", with_arguments},
    {"with-parameters", with_parameters}, {"cooperative", cooperative}, {"indirect", indirect}, {"by-name", by_name},
    {"list-in-list", list_in_list}, {"ipc-events", ipc_events}, {"two-queues", two_queues}, {"paused", paused},
    {"shared-event-in-order", shared_event},
};
enum { COUNT = sizeof SCENARIOS / sizeof *SCENARIOS };

int main(int argc, char **argv) {
    uint32_t one = 1;
    if (argc == 1) {
        TIMES(COUNT) puts(SCENARIOS[i].name);
        return 0;
    }
    if ((discarded = getenv("WORK_IS_DISCARDED") != NULL)) timeout = 100000;
    if (tool_enable) tool_enable(1);
    CHECK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    CHECK(zeDriverGet(&one, &driver));
    CHECK(zeDeviceGet(driver, &one, &device));
    if (argc == 5 && strcmp(argv[1], "loop") == 0) {
        set_up(0);
        loop(atoi(argv[2]), atoi(argv[3]), atoi(argv[4]));
    } else {
        for (char **name = argv + 1; *name; name++) {
            int found = 0;
            while (found < COUNT && strcmp(SCENARIOS[found].name, *name) != 0) found++;
            REQUIRE(found < COUNT);
            set_up(strstr(*name, "-in-order") != NULL);
            SCENARIOS[found].run();
        }
    }
    if (tool_flush) tool_flush();
    return 0;
}
