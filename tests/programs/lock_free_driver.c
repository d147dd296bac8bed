// The software driver, but its immediate command lists and its events share nothing and take no lock.
// A kernel ends within its append. It is just enough for the case `threads` of timed_cases.c.
#include "over_softgpu.h"

#include <time.h>

// An event fills a cache line.
typedef struct {
    _Alignas(64) uint64_t start;
    int is_signalled;
} event_t;

// 19.2 MHz, as the software driver says.
static uint64_t ticks(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 19200000ull + time.tv_nsec * 12 / 625;
}

static ze_result_t read_clocks(ze_device_handle_t device, uint64_t *host, uint64_t *global) {
    *host = 0, *global = ticks();
    return ZE_RESULT_SUCCESS;
}

static ze_result_t create_list(ze_context_handle_t context, ze_device_handle_t device, const ze_command_queue_desc_t *desc,
                               ze_command_list_handle_t *list) {
    return (*list = malloc(1)) ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
}

static ze_result_t launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel, const ze_group_count_t *groups,
                          ze_event_handle_t signal, uint32_t count, ze_event_handle_t *waits) {
    if (signal) *(event_t *)signal = (event_t){ticks(), 1};
    return ZE_RESULT_SUCCESS;
}

static ze_result_t wait_for_list(ze_command_list_handle_t list, uint64_t timeout) { return ZE_RESULT_SUCCESS; }

static ze_result_t reset(ze_event_handle_t event) {
    ((event_t *)event)->is_signalled = 0;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t create_event(ze_event_pool_handle_t pool, const ze_event_desc_t *desc, ze_event_handle_t *event) {
    return (*event = aligned_alloc(64, sizeof(event_t))) ? reset(*event) : ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
}

static ze_result_t destroy_event(ze_event_handle_t event) {
    free(event);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t query(ze_event_handle_t event) { return ((event_t *)event)->is_signalled ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY; }
static ze_result_t wait_for_event(ze_event_handle_t event, uint64_t timeout) { return query(event); }

static ze_result_t query_timestamps(ze_event_handle_t event, ze_kernel_timestamp_result_t *result) {
    uint64_t start = ((event_t *)event)->start;
    result->global = result->context = (ze_kernel_timestamp_data_t){start, start + 1};
    return query(event);
}

ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t version, ze_device_dditable_t *table) {
    ze_result_t result = FILL(version, table);
    table->pfnGetGlobalTimestamps = read_clocks;
    return result;
}

ze_result_t zeGetCommandListProcAddrTable(ze_api_version_t version, ze_command_list_dditable_t *table) {
    ze_result_t result = FILL(version, table);
    table->pfnCreateImmediate = create_list;
    table->pfnAppendLaunchKernel = launch;
    table->pfnHostSynchronize = wait_for_list;
    return result;
}

ze_result_t zeGetEventProcAddrTable(ze_api_version_t version, ze_event_dditable_t *table) {
    ze_result_t result = FILL(version, table);
    table->pfnCreate = create_event;
    table->pfnDestroy = destroy_event;
    table->pfnHostReset = reset;
    table->pfnQueryStatus = query;
    table->pfnHostSynchronize = wait_for_event;
    table->pfnQueryKernelTimestamp = query_timestamps;
    return result;
}
