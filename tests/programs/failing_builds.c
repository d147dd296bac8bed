// A driver on which every build fails. As Intel's does, it hands out a log unless it refuses the call early.
#include "over_softgpu.h"

// A new log gets the address of one that was destroyed.
static char in_use[8];

static ze_result_t create(ze_context_handle_t context, ze_device_handle_t device, const ze_module_desc_t *desc,
                          ze_module_handle_t *module, ze_module_build_log_handle_t *log) {
    if (!desc) return ZE_RESULT_ERROR_INVALID_NULL_POINTER;
    if (log) {
        char *slot = in_use;
        while (*slot) slot++;
        *slot = 1;
        *log = (void *)slot;
    }
    return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
}

static ze_result_t destroy(ze_module_build_log_handle_t log) { return *(char *)log = 0; }

ze_result_t zeGetModuleProcAddrTable(ze_api_version_t version, ze_module_dditable_t *table) {
    ze_result_t result = FILL(version, table);
    table->pfnCreate = create;
    return result;
}

ze_result_t zeGetModuleBuildLogProcAddrTable(ze_api_version_t version, ze_module_build_log_dditable_t *table) {
    ze_result_t result = FILL(version, table);
    table->pfnDestroy = destroy;
    return result;
}
