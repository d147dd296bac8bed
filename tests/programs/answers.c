// Prints `case: answer` for what a driver can answer with no GPU. Nothing here waits: a real driver that
// discards work lets every wait succeed.
// Each argument `NAME` asks for a function by name, and each `NAME:GETTER:SLOT` looks in a table.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ze_ddi_common.h>

#define SHOW(name, value) printf("%s: %#llx\n", name, (unsigned long long)(value))
#define CHECK(call) \
    do { \
        ze_result_t result = (call); \
        if (result != ZE_RESULT_SUCCESS) { \
            fprintf(stderr, "line %d: %s = %#x\n", __LINE__, #call, result); \
            exit(1); \
        } \
    } while (0)

static ze_driver_handle_t driver;
static ze_device_handle_t device;
static ze_context_handle_t context;

static void functions(char **arguments) {
    void *library = dlopen(getenv("ZE_ENABLE_ALT_DRIVERS"), RTLD_LAZY | RTLD_NOLOAD);
    for (; *arguments; arguments++) {
        char *name = strtok(*arguments, ":"), *getter = strtok(NULL, ":");
        void *table[256] = {0};
        if (getter) {
            ze_result_t (*get)(ze_api_version_t, void *) = dlsym(library, getter);
            if (get) get(ZE_API_VERSION_CURRENT, table);
            printf("table %s: %d\n", name, table[atoi(strtok(NULL, ":"))] != NULL);
        } else {
            printf("name %s: %d\n", name, zeDriverGetExtensionFunctionAddress(driver, name, table) == ZE_RESULT_SUCCESS);
        }
    }
}

static void about_the_driver(void) {
    ze_api_version_t api;
    ze_driver_ddi_handles_ext_properties_t ddi = {ZE_STRUCTURE_TYPE_DRIVER_DDI_HANDLES_EXT_PROPERTIES};
    ze_driver_properties_t properties = {ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES, &ddi};
    CHECK(zeDriverGetApiVersion(driver, &api));
    CHECK(zeDriverGetProperties(driver, &properties));
    SHOW("API version", api);
    SHOW("driverVersion", properties.driverVersion);
    SHOW("DDI handle flags", ddi.flags);
    if (ddi.flags) SHOW("version of a handle's tables", ((ze_handle_t *)device)->pCore->version);
    SHOW("has a default context", zeDriverGetDefaultContext(driver) != NULL);

    void *address = &address;
    SHOW("unknown name", zeDriverGetExtensionFunctionAddress(driver, "zeNoSuchFunction", &address));
    SHOW("unknown name clears the address", address == NULL);

    ze_result_t (*version_string)(ze_driver_handle_t, char *, size_t *);
    char text[64] = {0};
    size_t size = 0;
    CHECK(zeDriverGetExtensionFunctionAddress(driver, "zeIntelGetDriverVersionString", (void **)&version_string));
    CHECK(version_string(driver, NULL, &size));
    CHECK(version_string(driver, text, &size));
    SHOW("version string counts no NUL", size == strlen(text));
    printf("version string: %s\n", text);

    static ze_driver_extension_properties_t extensions[256];
    uint32_t count = 256;
    CHECK(zeDriverGetExtensionProperties(driver, &count, extensions));
    for (uint32_t i = 0; i < count; i++) printf("extension %s: %#x\n", extensions[i].name, extensions[i].version);

    zet_tracer_exp_desc_t desc = {ZET_STRUCTURE_TYPE_TRACER_EXP_DESC, NULL, &count};
    zet_tracer_exp_handle_t tracer = NULL;
    SHOW("zetTracerExpCreate", zetTracerExpCreate(context, &desc, &tracer));
    if (tracer) {
        zet_core_callbacks_t none = {0};
        SHOW("enable the tracer", zetTracerExpSetEnabled(tracer, 1));
        SHOW("change an enabled tracer", zetTracerExpSetPrologues(tracer, &none));
        SHOW("destroy an enabled tracer", zetTracerExpDestroy(tracer));
        SHOW("disable the tracer", zetTracerExpSetEnabled(tracer, 0));
        SHOW("destroy the tracer", zetTracerExpDestroy(tracer));
    }
}

static void about_the_device(void) {
    ze_device_properties_t properties = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    CHECK(zeDeviceGetProperties(device, &properties));
    SHOW("device type", properties.type);
    SHOW("vendor", properties.vendorId);
    SHOW("global timestamp bits", properties.timestampValidBits);
    SHOW("kernel timestamp bits", properties.kernelTimestampValidBits);
    uint64_t period = properties.timerResolution;
    properties.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
    CHECK(zeDeviceGetProperties(device, &properties));
    SHOW("the 1.2 stype gives a frequency", 1000000000 / properties.timerResolution == period);
    SHOW("stype is kept", properties.stype);

    uint32_t total = 0, count = 100;
    ze_device_handle_t devices[100] = {0};
    SHOW("count devices", zeDeviceGet(driver, &total, NULL));
    SHOW("too much room", zeDeviceGet(driver, &count, devices));
    SHOW("too much room corrects the count", count == total);
    SHOW("too much room leaves the rest", devices[total] == NULL);
    count = 0, devices[0] = NULL;
    SHOW("no room", zeDeviceGet(driver, &count, devices));
    SHOW("no room gives the count", count == total);
    SHOW("no room writes nothing", devices[0] == NULL);
    ze_driver_extension_properties_t extensions[2] = {0};
    count = 1;
    SHOW("too little room", zeDriverGetExtensionProperties(driver, &count, extensions));
    SHOW("too little room keeps the count", count);
    SHOW("too little room fills only that", extensions[0].name[0] && !extensions[1].name[0]);
}

static void about_memory(void) {
    ze_host_mem_alloc_desc_t host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    ze_device_mem_alloc_desc_t own = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *pointer, *base, *memory[3];
    size_t size;
    SHOW("zero bytes on the host", zeMemAllocHost(context, &host, 0, 0, &pointer));
    SHOW("zero bytes on the device", zeMemAllocDevice(context, &own, 0, 0, device, &pointer));
    SHOW("zero bytes shared", zeMemAllocShared(context, &own, &host, 0, 0, device, &pointer));
    SHOW("too many bytes on the device", zeMemAllocDevice(context, &own, 1ull << 50, 0, device, &pointer));
    CHECK(zeMemAllocHost(context, &host, 65536, 0, &memory[0]));
    CHECK(zeMemAllocDevice(context, &own, 65536, 0, device, &memory[1]));
    CHECK(zeMemAllocShared(context, &own, &host, 65536, 0, device, &memory[2]));
    for (int i = 0; i < 3; i++) {
        ze_memory_allocation_properties_t properties = {ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
        ze_device_handle_t owner = NULL;
        CHECK(zeMemGetAllocProperties(context, (char *)memory[i] + 9, &properties, &owner));
        CHECK(zeMemGetAddressRange(context, (char *)memory[i] + 9, &base, &size));
        printf("inside allocation %d: type %d, device %d, base %d, size %zu\n", i, properties.type, owner == device, base == memory[i], size);
        CHECK(zeMemFree(context, memory[i]));
    }
    ze_memory_allocation_properties_t properties = {ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES, .type = ZE_MEMORY_TYPE_HOST};
    SHOW("properties of other memory", zeMemGetAllocProperties(context, &size, &properties, NULL));
    SHOW("type of other memory", properties.type);
    SHOW("range of other memory", zeMemGetAddressRange(context, &size, &base, &size));
    SHOW("other memory made resident", zeContextMakeMemoryResident(context, device, &size, sizeof size));
}

static ze_command_list_handle_t list(ze_command_list_flags_t flags) {
    ze_command_list_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, .flags = flags};
    ze_command_list_handle_t list;
    CHECK(zeCommandListCreate(context, device, &desc, &list));
    return list;
}

static ze_event_handle_t event(const void *next, ze_event_pool_flags_t flags) {
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, next, flags | ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    ze_event_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_DESC};
    ze_event_pool_handle_t pool;
    ze_event_handle_t event;
    CHECK(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
    CHECK(zeEventCreate(pool, &desc, &event));
    return event;
}

static void misuse(const char *kind, ze_event_handle_t event) {
    printf("%s, new: %#x\n", kind, zeEventQueryStatus(event));
    printf("%s, host signal: %#x\n", kind, zeEventHostSignal(event));
    printf("%s, host reset: %#x\n", kind, zeEventHostReset(event));
    printf("%s, appended reset: %#x\n", kind, zeCommandListAppendEventReset(list(ZE_COMMAND_LIST_FLAG_IN_ORDER), event));
    printf("%s, out of order: %#x\n", kind, zeCommandListAppendSignalEvent(list(0), event));
    printf("%s, in order: %#x\n", kind, zeCommandListAppendSignalEvent(list(ZE_COMMAND_LIST_FLAG_IN_ORDER), event));
}

static void about_events(void) {
    ze_event_pool_counter_based_exp_desc_t counter = {ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC, NULL, 3};
    ze_event_counter_based_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC, NULL, 7};
    ze_event_handle_t own = NULL;
    misuse("plain event", event(NULL, 0));
    misuse("event of a counter-based pool", event(&counter, 0));
    SHOW("zeEventCounterBasedCreate", zeEventCounterBasedCreate(context, device, &desc, &own));
    if (own) misuse("counter-based event", own);

    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    ze_event_desc_t beyond = {ZE_STRUCTURE_TYPE_EVENT_DESC, .index = 1};
    ze_event_pool_handle_t pool;
    CHECK(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
    SHOW("event beyond its pool", zeEventCreate(pool, &beyond, &own));

    ze_kernel_timestamp_result_t stamps;
    own = event(NULL, ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP);
    SHOW("timestamp before the signal", zeEventQueryKernelTimestamp(own, &stamps));
}

static void about_queues(void) {
    ze_command_queue_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .ordinal = 99};
    ze_command_queue_handle_t queue;
    SHOW("queue in no group", zeCommandQueueCreate(context, device, &desc, &queue));
    desc.ordinal = 0, desc.index = 99;
    SHOW("queue beyond its group", zeCommandQueueCreate(context, device, &desc, &queue));
    desc.index = 0;
    CHECK(zeCommandQueueCreate(context, device, &desc, &queue));
    SHOW("wait for a regular list", zeCommandListHostSynchronize(list(0), 0));
    for (ze_fence_flags_t signalled = 0; signalled < 2; signalled++) {
        ze_fence_desc_t fence_desc = {ZE_STRUCTURE_TYPE_FENCE_DESC, NULL, signalled};
        ze_fence_handle_t fence;
        CHECK(zeFenceCreate(queue, &fence_desc, &fence));
        SHOW(signalled ? "fence made signalled" : "new fence", zeFenceQueryStatus(fence));
    }
}

int main(int argc, char **argv) {
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    uint32_t one = 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    CHECK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    CHECK(zeDriverGet(&one, &driver));
    CHECK(zeDeviceGet(driver, &one, &device));
    CHECK(zeContextCreate(driver, &desc, &context));
    about_the_driver();
    about_the_device();
    about_memory();
    about_events();
    about_queues();
    functions(argv + 1);
    // Objects are left alive, which a real driver's teardown does not expect.
    _Exit(0);
}
