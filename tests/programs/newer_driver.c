// The software driver with a function of API 1.18, a descriptor that no spec has, and a clock that is 0.1% slow.
#include "over_softgpu.h"

// A slot in 1.18's table of command lists, and an invented stype for a mutable command list.
enum { SIGNAL_WITH_PARAMETERS_SLOT = 52, MUTABLE_COMMAND_LIST_DESC = 0x7FFF004F };

static ze_device_dditable_t devices;
static ze_command_list_dditable_t lists;

static ze_result_t get_properties(ze_device_handle_t device, ze_device_properties_t *properties) {
    ze_result_t result = devices.pfnGetProperties(device, properties);
    if (properties->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2) properties->timerResolution += properties->timerResolution / 1000;
    return result;
}

static ze_result_t create_list(ze_context_handle_t context, ze_device_handle_t device, const ze_command_list_desc_t *desc,
                               ze_command_list_handle_t *list) {
    ze_mutable_command_list_exp_desc_t experimental = {ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC};
    ze_command_list_desc_t older = *desc;
    const ze_base_desc_t *next = desc->pNext;
    if (next && (int)next->stype == MUTABLE_COMMAND_LIST_DESC) older.pNext = &experimental;
    return lists.pfnCreate(context, device, &older, list);
}

static ze_result_t signal_with_parameters(ze_command_list_handle_t list, const void *next, ze_event_handle_t event) {
    return lists.pfnAppendSignalEvent(list, event);
}

ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t version, ze_device_dditable_t *table) {
    ze_result_t result = FILL(version, table);
    devices.pfnGetProperties = table->pfnGetProperties;
    table->pfnGetProperties = get_properties;
    return result;
}

ze_result_t zeGetCommandListProcAddrTable(ze_api_version_t version, ze_command_list_dditable_t *table) {
    ze_result_t result = FILL(version, table);
    lists.pfnCreate = table->pfnCreate;
    lists.pfnAppendSignalEvent = table->pfnAppendSignalEvent;
    table->pfnCreate = create_list;
    if (version >= ZE_MAKE_VERSION(1, 18)) ((void **)table)[SIGNAL_WITH_PARAMETERS_SLOT] = signal_with_parameters;
    return result;
}
