// Launches a kernel, captures a graph with a fork, appends that three times, and launches again.
// `graphs exp` uses the functions that Intel's driver gives by name, and `graphs ext` the spec's.
// It prints all that it learns, so that two runs can be compared. A second argument is a file for the graph's dump.
// With WORK_IS_DISCARDED set, it does not wait for what will never run.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ze_api.h>

#include <loader/ze_loader.h>

#define SHOW(call) printf("%s: %#x\n", #call, call)
#define CHECK(call) check(#call, call)
// A function by name gets the driver's own handles.
#define BY_NAME(name, ...) ((ze_result_t(*)(__VA_ARGS__))by_name(#name))

typedef ze_command_list_handle_t list_t;
typedef ze_event_handle_t event_t;
typedef ze_graph_handle_t graph_t;
typedef ze_executable_graph_handle_t executable_t;

#include "tick.h"

static int experimental;
static ze_driver_handle_t driver;

static void check(const char *what, ze_result_t result) {
    if (result == ZE_RESULT_SUCCESS) return;
    fprintf(stderr, "%s: %#x\n", what, result);
    exit(1);
}

static void *by_name(const char *name) {
    void *function;
    check(name, zeDriverGetExtensionFunctionAddress(driver, name, &function));
    return function;
}

static void *own(zel_handle_type_t type, void *handle) {
    if (handle) CHECK(zelLoaderTranslateHandle(type, handle, &handle));
    return handle;
}

static list_t own_list(list_t list) { return own(ZEL_HANDLE_COMMAND_LIST, list); }

static ze_result_t begin(list_t list) {
    if (!experimental) return zeCommandListBeginGraphCaptureExt(list, NULL);
    return BY_NAME(zeCommandListBeginGraphCaptureExp, list_t, void *)(own_list(list), NULL);
}

static ze_result_t is_capturing(list_t list) {
    if (!experimental) return zeCommandListIsGraphCaptureEnabledExt(list);
    return BY_NAME(zeCommandListIsGraphCaptureEnabledExp, list_t)(own_list(list));
}

static ze_result_t end(list_t list, graph_t *graph) {
    if (!experimental) return zeCommandListEndGraphCaptureExt(list, NULL, graph);
    return BY_NAME(zeCommandListEndGraphCaptureExp, list_t, graph_t *, void *)(own_list(list), graph, NULL);
}

static ze_result_t dump(graph_t graph, const char *file) {
    if (!experimental) return zeGraphDumpContentsExt(graph, file, NULL);
    return BY_NAME(zeGraphDumpContentsExp, graph_t, const char *, void *)(graph, file, NULL);
}

static ze_result_t instantiate(graph_t graph, executable_t *out) {
    if (!experimental) return zeGraphInstantiateExt(graph, NULL, out);
    return BY_NAME(zeCommandListInstantiateGraphExp, graph_t, executable_t *, void *)(graph, out, NULL);
}

static ze_result_t append(list_t list, executable_t graph, event_t signal) {
    if (!experimental) return zeCommandListAppendGraphExt(list, graph, NULL, signal, 0, NULL);
    return BY_NAME(zeCommandListAppendGraphExp, list_t, executable_t, void *, event_t, uint32_t, event_t *)(
        own_list(list), graph, NULL, own(ZEL_HANDLE_EVENT, signal), 0, NULL);
}

static void destroy(graph_t graph, executable_t executable) {
    CHECK(experimental ? BY_NAME(zeExecutableGraphDestroyExp, executable_t)(executable) : zeExecutableGraphDestroyExt(executable));
    CHECK(experimental ? BY_NAME(zeGraphDestroyExp, graph_t)(graph) : zeGraphDestroyExt(graph));
}

int main(int argc, char **argv) {
    enum { FORKED, JOINED, DONE, EVENTS };
    ze_context_desc_t context_desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_module_desc_t module_desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, ZE_MODULE_FORMAT_IL_SPIRV, sizeof SPIRV, (const uint8_t *)SPIRV};
    ze_kernel_desc_t kernel_desc = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "tick"};
    ze_command_queue_desc_t list_desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, EVENTS};
    ze_host_mem_alloc_desc_t on_host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    ze_device_handle_t device;
    ze_context_handle_t context;
    ze_module_handle_t module;
    ze_kernel_handle_t kernel;
    ze_event_pool_handle_t pool;
    list_t list, fork;
    event_t events[EVENTS];
    graph_t graph;
    executable_t executable;
    uint8_t *byte, seven = 7;
    uint32_t one = 1;
    int discarded = getenv("WORK_IS_DISCARDED") != NULL;

    experimental = argc > 1 && !strcmp(argv[1], "exp");
    CHECK(zeInit(0));
    CHECK(zeDriverGet(&one, &driver));
    CHECK(zeDeviceGet(driver, &one, &device));
    CHECK(zeContextCreate(driver, &context_desc, &context));
    CHECK(zeModuleCreate(context, device, &module_desc, &module, NULL));
    CHECK(zeKernelCreate(module, &kernel_desc, &kernel));
    CHECK(zeKernelSetGroupSize(kernel, 1, 1, 1));
    CHECK(zeCommandListCreateImmediate(context, device, &list_desc, &list));
    CHECK(zeCommandListCreateImmediate(context, device, &list_desc, &fork));
    CHECK(zeMemAllocHost(context, &on_host, 64, 64, (void **)&byte));
    CHECK(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
    for (uint32_t i = 0; i < EVENTS; i++) {
        ze_event_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_DESC, NULL, i, ZE_EVENT_SCOPE_FLAG_HOST, ZE_EVENT_SCOPE_FLAG_HOST};
        CHECK(zeEventCreate(pool, &desc, &events[i]));
    }
    *byte = 0;
    printf("handles are wrapped: %d\n", own_list(list) != list);

    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, NULL, 0, NULL));
    CHECK(begin(list));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, NULL, 0, NULL));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, events[FORKED], 0, NULL));
    CHECK(zeCommandListAppendLaunchKernel(fork, kernel, &GROUPS, NULL, 1, &events[FORKED]));
    CHECK(zeCommandListAppendMemoryFill(fork, byte, &seven, 1, 1, events[JOINED], 0, NULL));
    SHOW(is_capturing(fork));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, NULL, 1, &events[JOINED]));
    CHECK(end(list, &graph));
    SHOW(is_capturing(list));
    if (argc > 2) CHECK(dump(graph, argv[2]));
    CHECK(instantiate(graph, &executable));
    SHOW(zeEventQueryStatus(events[FORKED]));
    printf("byte: %d\n", *byte);

    for (int i = 0; i < 3; i++) CHECK(append(list, executable, i == 2 ? events[DONE] : NULL));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, NULL, 0, NULL));
    if (!discarded) CHECK(zeCommandListHostSynchronize(list, 20000000000));
    for (int i = 0; i < EVENTS; i++) SHOW(zeEventQueryStatus(events[i]));
    printf("byte: %d\n", *byte);
    destroy(graph, executable);
}
