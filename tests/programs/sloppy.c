// Prints `case: result` for calls that break the spec's rules, and that Intel's driver accepts.
#include "cases.h"

#define SHOW(name, call) printf("%s: %#x\n", name, call)

int main(int argc, char **argv) {
    ze_device_properties_t properties = {ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES};
    ze_host_mem_alloc_desc_t host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    ze_device_mem_alloc_desc_t ordinal = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, .ordinal = 7};
    ze_context_handle_t other;
    ze_event_pool_handle_t pool;
    ze_driver_handle_t found;
    void *pointer, *memory;
    set_up();
    SHOW("stype 0 in zeInitDrivers", zeInitDrivers(&(uint32_t){1}, &found, &(ze_init_driver_type_desc_t){.flags = ZE_INIT_DRIVER_TYPE_FLAG_GPU}));
    SHOW("stype 0", zeContextCreate(driver, &(ze_context_desc_t){0}, &other));
    SHOW("another struct's stype", zeDeviceGetProperties(device, &properties));
    SHOW("an unknown flag", zeEventPoolCreate(context, &(ze_event_pool_desc_t){ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, 1 << 20, 1}, 1, &device, &pool));
    SHOW("an alignment of 12", zeMemAllocHost(context, &host, 64, 12, &pointer));
    SHOW("an unknown memory ordinal", zeMemAllocDevice(context, &ordinal, 64, 0, device, &pointer));
    CHECK(zeMemAllocHost(context, &host, 300, 0, &memory));
    CHECK(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &other));
    SHOW("a free in another context", zeMemFree(other, memory));

    list_t closed = new_regular(0, NULL), empty = new_regular(0, NULL);
    event_t plain = new_event(PLAIN);
    ze_fence_handle_t fence;
    CHECK(zeCommandListClose(closed));
    SHOW("an append to a closed list", zeCommandListAppendBarrier(closed, NULL, 0, NULL));
    CHECK(zeEventHostSignal(plain));
    SHOW("timestamps of a plain event", zeEventQueryKernelTimestamp(plain, &(ze_kernel_timestamp_result_t){0}));
    CHECK(zeCommandListClose(empty));
    CHECK(zeFenceCreate(new_queue(0), &(ze_fence_desc_t){ZE_STRUCTURE_TYPE_FENCE_DESC}, &fence));
    SHOW("another queue's fence", zeCommandQueueExecuteCommandLists(new_queue(0), 1, &empty, fence));

    static uint8_t spirv[1 << 16];
    FILE *file = fopen(argv[1], "rb");
    REQUIRE(file);
    ze_kernel_handle_t kernel = kernel_of(ZE_MODULE_FORMAT_IL_SPIRV, spirv, fread(spirv, 1, sizeof spirv, file), "add");
    SHOW("8 bytes for an int", zeKernelSetArgumentValue(kernel, 1, 8, &(long){1}));
    fflush(stdout);
    // Objects are left alive, which a real driver's teardown does not expect.
    _Exit(0);
}
