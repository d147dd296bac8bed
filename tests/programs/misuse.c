// Prints what a null pointer, a destroyed context and an append to an immediate list give.
// Intel's drivers do not survive the first two unless the validation layer is on.
#include <stdio.h>
#include <stdlib.h>
#include <ze_api.h>

int main(void) {
    ze_context_desc_t context_desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_command_queue_desc_t queue_desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    ze_context_handle_t context, destroyed;
    ze_command_list_handle_t list;
    uint32_t one = 1;
    if (zeInit(0) || zeDriverGet(&one, &driver) || zeDeviceGet(driver, &one, &device) ||
        zeContextCreate(driver, &context_desc, &context) || zeContextCreate(driver, &context_desc, &destroyed) ||
        zeContextDestroy(destroyed) || zeCommandListCreateImmediate(context, device, &queue_desc, &list))
        return 1;
    printf("null pointer: %#x\n", zeDeviceGetMemoryAccessProperties(device, NULL));
    printf("destroyed handle: %#x\n", zeContextGetStatus(destroyed));
    printf("immediate append: %#x\n", zeCommandListAppendBarrier(list, NULL, 0, NULL));
    fflush(stdout);
    _Exit(0);
}
