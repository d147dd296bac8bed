// Launches `kernel void KERNEL(global uint *out, uint value)` with its arguments, on each driver, old or new.
//
//   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
//   build/launch MODULE.spv KERNEL
#include <level_zero/ze_ddi.h>
#include <level_zero_rs.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) ((call) ? (fprintf(stderr, "failed: %s\n%s\n", #call, lzrs_last_error()), exit(1)) : (void)0)

static const char *const LAUNCH = "zeCommandListAppendLaunchKernelWithArguments";
static const char *const ROUTES[] = {"missing", "table", "by name", "alias", "emulated", "unknown"};

static void launch(ze_driver_handle_t driver, ze_command_list_handle_t list, ze_kernel_handle_t kernel, void *out) {
    ze_group_count_t groups = {4, 1, 1};
    ze_group_size_t size = {32, 1, 1};
    uint32_t value = 42;
    void *arguments[] = {&out, &value};
    lzrs_function_t function;
    if (lzrs_get_function(driver, LAUNCH, &function) == ZE_RESULT_SUCCESS) {
        CHECK(((ze_pfnCommandListAppendLaunchKernelWithArguments_t)function)(
            list, kernel, groups, size, arguments, NULL, NULL, 0, NULL));
        return;
    }
    // A driver before 25.18 does not tell the sizes of a kernel's arguments, so only the caller can set them.
    CHECK(zeKernelSetGroupSize(kernel, size.groupSizeX, size.groupSizeY, size.groupSizeZ));
    CHECK(zeKernelSetArgumentValue(kernel, 0, sizeof out, &out));
    CHECK(zeKernelSetArgumentValue(kernel, 1, sizeof value, &value));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL));
}

int main(int argc, char **argv) {
    static uint8_t code[1 << 20];
    FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
    if (!file) return fprintf(stderr, "usage: launch MODULE.spv KERNEL\n"), 2;
    ze_module_desc_t module_desc = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC, .pInputModule = code};
    module_desc.inputSize = fread(code, 1, sizeof code, file);
    ze_kernel_desc_t kernel_desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = argv[2]};
    ze_context_desc_t context_desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_host_mem_alloc_desc_t memory_desc = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    ze_command_queue_desc_t list_desc = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
    list_desc.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;

    ze_driver_handle_t drivers[4];
    uint32_t count = 4;
    CHECK(zeInit(0) || zeDriverGet(&count, drivers));
    for (uint32_t index = 0, one = 1; index < count; index++) {
        ze_device_handle_t device;
        ze_context_handle_t context;
        ze_module_handle_t module;
        ze_kernel_handle_t kernel;
        ze_command_list_handle_t list;
        void *out;
        lzrs_route_t route;
        CHECK(zeDeviceGet(drivers[index], &one, &device) || zeContextCreate(drivers[index], &context_desc, &context));
        CHECK(zeModuleCreate(context, device, &module_desc, &module, NULL) || zeKernelCreate(module, &kernel_desc, &kernel));
        CHECK(zeCommandListCreateImmediate(context, device, &list_desc, &list));
        CHECK(zeMemAllocHost(context, &memory_desc, 128 * sizeof(uint32_t), 4, &out));
        launch(drivers[index], list, kernel, out);
        CHECK(lzrs_get_route(drivers[index], LAUNCH, &route, NULL));
        printf("launched; the route is: %s\n", ROUTES[route]);
    }
    return 0;
}
