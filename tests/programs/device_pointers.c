// Passes device memory for the typed pointers that may be device memory, and for a fill and a copy.
// Prints the address of that memory.
#include <stdio.h>
#include <stdlib.h>
#include <ze_api.h>

#include "tick.h"

#define CHECK(call) \
    if ((call) != ZE_RESULT_SUCCESS) return fprintf(stderr, "failed: %s\n", #call), 1

int main(void) {
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    ze_context_handle_t context;
    ze_command_list_handle_t list;
    ze_event_pool_handle_t pool;
    ze_event_handle_t event;
    ze_module_handle_t module;
    ze_kernel_handle_t kernel;
    uint32_t one = 1;
    void *memory, *results;
    ze_device_mem_alloc_desc_t allocation = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, .flags = ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, .count = 1};
    ze_module_desc_t module_desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, .inputSize = sizeof SPIRV, .pInputModule = (const uint8_t*)SPIRV};
    CHECK(zeInit(0));
    CHECK(zeDriverGet(&one, &driver));
    CHECK(zeDeviceGet(driver, &one, &device));
    CHECK(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    CHECK(zeCommandListCreate(context, device, &(ze_command_list_desc_t){ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC}, &list));
    CHECK(zeEventPoolCreate(context, &pool_desc, 0, NULL, &pool));
    CHECK(zeEventCreate(pool, &(ze_event_desc_t){ZE_STRUCTURE_TYPE_EVENT_DESC}, &event));
    CHECK(zeModuleCreate(context, device, &module_desc, &module, NULL));
    CHECK(zeKernelCreate(module, &(ze_kernel_desc_t){ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "tick"}, &kernel));
    CHECK(zeMemAllocDevice(context, &allocation, 4096, 0, device, &memory));
    CHECK(zeMemAllocDevice(context, &allocation, 4096, 0, device, &results));

    CHECK(zeCommandListAppendMemoryFill(list, memory, &(char){0}, 1, 4096, event, 0, NULL));
    CHECK(zeCommandListAppendMemoryCopy(list, results, memory, 64, NULL, 1, &event));
    CHECK(zeCommandListAppendQueryKernelTimestamps(list, 1, &event, results, memory, NULL, 1, &event));
    CHECK(zeCommandListAppendLaunchKernelIndirect(list, kernel, memory, NULL, 1, &event));
    CHECK(zeCommandListAppendLaunchMultipleKernelsIndirect(list, 1, &kernel, memory, memory, NULL, 1, &event));
    CHECK(zeCommandListAppendWriteGlobalTimestamp(list, memory, NULL, 1, &event));
    CHECK(zeCommandListClose(list));
    printf("%p", memory);
    return 0;
}
