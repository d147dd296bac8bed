// On every driver: a fill, a kernel and two copies, first on an immediate list and then twice on a
// regular one. It checks its bytes and timestamps, and releases all that it makes.
// It needs only API 1.0.
// With the argument `reset`, it resets the immediate list before it uses it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ze_api.h>

#define REQUIRE(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            exit(1); \
        } \
    } while (0)
#define CHECK(call) \
    do { \
        ze_result_t result = (call); \
        if (result != ZE_RESULT_SUCCESS) { \
            fprintf(stderr, "line %d: %s = %#x\n", __LINE__, #call, result); \
            exit(1); \
        } \
    } while (0)

enum { SIZE = 4096, COMMANDS = 4, MAX_DRIVERS = 8 };
static const uint64_t TIMEOUT = 20000000000;
static int reset;

// kernel void tick(global uint *, uint) {}
static const uint32_t SPIRV[] = {
    0x07230203, 0x00010000, 0, 9, 0,
    0x00020011, 4, 0x00020011, 6,        // OpCapability Addresses, Kernel
    0x0003000e, 2, 2,                    // OpMemoryModel Physical64 OpenCL
    0x0005000f, 6, 5, 0x6b636974, 0,     // OpEntryPoint Kernel %5 "tick"
    0x00020013, 1,                       // %1 = OpTypeVoid
    0x00040015, 2, 32, 0,                // %2 = OpTypeInt 32
    0x00040020, 3, 5, 2,                 // %3 = OpTypePointer CrossWorkgroup %2
    0x00050021, 4, 1, 3, 2,              // %4 = OpTypeFunction %1 %3 %2
    0x00050036, 1, 5, 0, 4,              // %5 = OpFunction
    0x00030037, 3, 6, 0x00030037, 2, 7,  // its two parameters
    0x000200f8, 8, 0x000100fd, 0x00010038,
};

struct work {
    ze_kernel_handle_t kernel;
    ze_event_handle_t events[COMMANDS];
    uint8_t *host, *device, *shared;
    uint64_t stamp_mask;
};

// The first half of `shared` ends up as that of `host`, and the second half as `pattern`.
static void append(struct work *work, ze_command_list_handle_t list, uint8_t pattern) {
    ze_event_handle_t *event = work->events;
    ze_group_count_t groups = {4, 1, 1};
    CHECK(zeCommandListAppendMemoryFill(list, work->device, &pattern, 1, SIZE, event[0], 0, NULL));
    CHECK(zeCommandListAppendMemoryCopy(list, work->device, work->host, SIZE / 2, event[1], 1, &event[0]));
    CHECK(zeCommandListAppendLaunchKernel(list, work->kernel, &groups, event[2], 1, &event[1]));
    CHECK(zeCommandListAppendMemoryCopy(list, work->shared, work->device, SIZE, event[3], 1, &event[2]));
}

static void prepare(struct work *work, int seed) {
    for (int i = 0; i < SIZE; i++) work->host[i] = (uint8_t)(i * 7 + seed);
    memset(work->shared, 0, SIZE);
    for (int i = 0; i < COMMANDS; i++) {
        CHECK(zeEventHostReset(work->events[i]));
        REQUIRE(zeEventQueryStatus(work->events[i]) == ZE_RESULT_NOT_READY);
    }
}

static void verify(struct work *work, uint8_t pattern) {
    REQUIRE(memcmp(work->shared, work->host, SIZE / 2) == 0);
    for (int i = SIZE / 2; i < SIZE; i++) REQUIRE(work->shared[i] == pattern);

    // Times count from the first start, so that a wrap changes nothing.
    uint64_t origin = 0, last_end = 0;
    for (int i = 0; i < COMMANDS; i++) {
        ze_kernel_timestamp_result_t stamps;
        CHECK(zeEventQueryKernelTimestamp(work->events[i], &stamps));
        if (i == 0) origin = stamps.global.kernelStart;
        uint64_t start = (stamps.global.kernelStart - origin) & work->stamp_mask;
        uint64_t end = (stamps.global.kernelEnd - origin) & work->stamp_mask;
        REQUIRE(last_end <= start && start <= end && end < work->stamp_mask / 2);
        REQUIRE(i != 2 || start < end);
        last_end = end;
    }
}

static void on_immediate_list(struct work *work, ze_context_handle_t context, ze_device_handle_t device) {
    ze_command_queue_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze_command_list_handle_t list;
    CHECK(zeCommandListCreateImmediate(context, device, &desc, &list));
    if (reset) CHECK(zeCommandListReset(list));
    prepare(work, 1);
    append(work, list, 0xa5);
    CHECK(zeEventHostSynchronize(work->events[COMMANDS - 1], TIMEOUT));
    verify(work, 0xa5);
    CHECK(zeCommandListDestroy(list));
}

static void on_regular_list(struct work *work, ze_context_handle_t context, ze_device_handle_t device) {
    ze_command_queue_desc_t queue_desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze_command_list_desc_t list_desc = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
    ze_fence_desc_t fence_desc = {ZE_STRUCTURE_TYPE_FENCE_DESC};
    ze_command_queue_handle_t queue;
    ze_command_list_handle_t list;
    ze_fence_handle_t fence;
    CHECK(zeCommandQueueCreate(context, device, &queue_desc, &queue));
    CHECK(zeCommandListCreate(context, device, &list_desc, &list));
    CHECK(zeFenceCreate(queue, &fence_desc, &fence));
    append(work, list, 0x3c);
    CHECK(zeCommandListClose(list));
    for (int round = 0; round < 2; round++) {
        prepare(work, 2 + round);
        REQUIRE(zeFenceQueryStatus(fence) == ZE_RESULT_NOT_READY);
        CHECK(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
        CHECK(zeFenceHostSynchronize(fence, TIMEOUT));
        verify(work, 0x3c);
        CHECK(zeFenceReset(fence));
    }
    CHECK(zeCommandQueueSynchronize(queue, TIMEOUT));
    CHECK(zeFenceDestroy(fence));
    CHECK(zeCommandListDestroy(list));
    CHECK(zeCommandQueueDestroy(queue));
}

static void on_driver(ze_driver_handle_t driver) {
    uint32_t one = 1, argument = 42;
    ze_api_version_t api;
    ze_device_handle_t device;
    ze_driver_properties_t about_driver = {ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES};
    ze_device_properties_t about_device = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    CHECK(zeDriverGetApiVersion(driver, &api));
    CHECK(zeDriverGetProperties(driver, &about_driver));
    CHECK(zeDeviceGet(driver, &one, &device));
    CHECK(zeDeviceGetProperties(device, &about_device));
    struct work work = {.stamp_mask = UINT64_MAX >> (64 - about_device.kernelTimestampValidBits)};

    ze_context_desc_t context_desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_host_mem_alloc_desc_t on_host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    ze_device_mem_alloc_desc_t on_device = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    ze_context_handle_t context;
    CHECK(zeContextCreate(driver, &context_desc, &context));
    CHECK(zeMemAllocHost(context, &on_host, SIZE, 64, (void **)&work.host));
    CHECK(zeMemAllocDevice(context, &on_device, SIZE, 64, device, (void **)&work.device));
    CHECK(zeMemAllocShared(context, &on_device, &on_host, SIZE, 64, device, (void **)&work.shared));
    CHECK(zeContextMakeMemoryResident(context, device, work.device, SIZE));

    ze_module_desc_t module_desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, ZE_MODULE_FORMAT_IL_SPIRV, sizeof SPIRV, (const uint8_t *)SPIRV};
    ze_kernel_desc_t kernel_desc = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "tick"};
    ze_module_handle_t module;
    CHECK(zeModuleCreate(context, device, &module_desc, &module, NULL));
    CHECK(zeKernelCreate(module, &kernel_desc, &work.kernel));
    CHECK(zeKernelSetGroupSize(work.kernel, 32, 1, 1));
    CHECK(zeKernelSetArgumentValue(work.kernel, 0, sizeof work.device, &work.device));
    CHECK(zeKernelSetArgumentValue(work.kernel, 1, sizeof argument, &argument));

    ze_event_pool_flags_t flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, flags, COMMANDS};
    ze_event_pool_handle_t pool;
    CHECK(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
    for (uint32_t i = 0; i < COMMANDS; i++) {
        ze_event_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_DESC, NULL, i, ZE_EVENT_SCOPE_FLAG_HOST, ZE_EVENT_SCOPE_FLAG_HOST};
        CHECK(zeEventCreate(pool, &desc, &work.events[i]));
    }

    on_immediate_list(&work, context, device);
    on_regular_list(&work, context, device);

    for (int i = 0; i < COMMANDS; i++) CHECK(zeEventDestroy(work.events[i]));
    CHECK(zeEventPoolDestroy(pool));
    CHECK(zeKernelDestroy(work.kernel));
    CHECK(zeModuleDestroy(module));
    CHECK(zeMemFree(context, work.host));
    CHECK(zeMemFree(context, work.device));
    CHECK(zeMemFree(context, work.shared));
    CHECK(zeContextDestroy(context));
    printf("driver %#x, API %u.%u: ok\n", about_driver.driverVersion, ZE_MAJOR_VERSION(api), ZE_MINOR_VERSION(api));
}

int main(int argc, char **argv) {
    ze_driver_handle_t drivers[MAX_DRIVERS];
    uint32_t count = 0;
    reset = argc > 1 && strcmp(argv[1], "reset") == 0;
    CHECK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    CHECK(zeDriverGet(&count, NULL));
    REQUIRE(count > 0 && count <= MAX_DRIVERS);
    CHECK(zeDriverGet(&count, drivers));
    for (uint32_t i = 0; i < count; i++) on_driver(drivers[i]);
    return 0;
}
