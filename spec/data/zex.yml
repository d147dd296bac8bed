# Functions of Intel's GPU driver that are in no dispatch table.
# zeDriverGetExtensionFunctionAddress finds them by name.
---
# From driver 24.22. The text has no NUL.
type: function
name: zeIntelGetDriverVersionString
params:
  - {type: "ze_driver_handle_t", name: hDriver, desc: "[in]"}
  - {type: "char*", name: pDriverVersion, desc: "[out][optional][range(0, *pVersionSize)]"}
  - {type: "size_t*", name: pVersionSize, desc: "[in,out]"}
---
# From driver 25.18.
type: function
name: zexKernelGetArgumentSize
params:
  - {type: "ze_kernel_handle_t", name: hKernel, desc: "[in]"}
  - {type: "uint32_t", name: argIndex, desc: "[in]"}
  - {type: "uint32_t*", name: pArgSize, desc: "[out]"}
---
# From driver 26.31. Spec 1.18 has this function and the next one without the suffix.
type: function
name: zeKernelGetModuleHandleExt
alias_of: zeKernelGetModuleHandle
params:
  - {type: "ze_kernel_handle_t", name: hKernel, desc: "[in]"}
  - {type: "ze_module_handle_t*", name: phModule, desc: "[out]"}
---
type: function
name: zeModuleGetDeviceHandleExt
alias_of: zeModuleGetDeviceHandle
params:
  - {type: "ze_module_handle_t", name: hModule, desc: "[in]"}
  - {type: "ze_device_handle_t*", name: phDevice, desc: "[out]"}
---
# Drivers 25.40 to 25.44. Later ones use the ze name.
type: function
name: zexCommandListAppendHostFunction
alias_of: zeCommandListAppendHostFunction
params:
  - {type: "ze_command_list_handle_t", name: hCommandList, desc: "[in]"}
  - {type: "ze_host_function_callback_t", name: pfnHostFunction, desc: "[in]"}
  - {type: "void*", name: pUserData, desc: "[in][optional]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
  - {type: "ze_event_handle_t", name: hSignalEvent, desc: "[in][optional]"}
  - {type: "uint32_t", name: numWaitEvents, desc: "[in][optional]"}
  - {type: "ze_event_handle_t*", name: phWaitEvents, desc: "[in][optional][range(0, numWaitEvents)]"}
---
type: macro
name: ZEX_STRUCTURE_COUNTER_BASED_EVENT_DESC
value: "0x0003001C"
---
type: macro
name: ZEX_INTEL_STRUCTURE_TYPE_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_PROPERTIES
value: "0x0003001B"
---
# SYCL chains it to the descriptor of an immediate command list. The spec later made it a flag.
type: struct
name: zex_intel_queue_copy_operations_offload_hint_exp_desc_t
stype: ZEX_INTEL_STRUCTURE_TYPE_QUEUE_COPY_OPERATIONS_OFFLOAD_HINT_EXP_PROPERTIES
members:
  - {type: "ze_structure_type_t", name: stype, desc: "[in]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
  - {type: "ze_bool_t", name: copyOffloadEnabled, desc: "[in]"}
---
type: enum
name: zex_counter_based_event_exp_flags_t
etors:
  - {name: ZEX_COUNTER_BASED_EVENT_FLAG_IMMEDIATE, value: "ZE_BIT(0)"}
  - {name: ZEX_COUNTER_BASED_EVENT_FLAG_NON_IMMEDIATE, value: "ZE_BIT(1)"}
  - {name: ZEX_COUNTER_BASED_EVENT_FLAG_HOST_VISIBLE, value: "ZE_BIT(2)"}
  - {name: ZEX_COUNTER_BASED_EVENT_FLAG_IPC, value: "ZE_BIT(3)"}
  - {name: ZEX_COUNTER_BASED_EVENT_FLAG_KERNEL_TIMESTAMP, value: "ZE_BIT(4)"}
  - {name: ZEX_COUNTER_BASED_EVENT_FLAG_KERNEL_MAPPED_TIMESTAMP, value: "ZE_BIT(5)"}
  - {name: ZEX_COUNTER_BASED_EVENT_FLAG_EXTERNAL, value: "ZE_BIT(6)"}
---
type: struct
name: zex_counter_based_event_desc_t
stype: ZEX_STRUCTURE_COUNTER_BASED_EVENT_DESC
members:
  - {type: "ze_structure_type_t", name: stype, desc: "[in]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
  - {type: "zex_counter_based_event_exp_flags_t", name: flags, desc: "[in]"}
  - {type: "ze_event_scope_flags_t", name: signalScope, desc: "[in]"}
  - {type: "ze_event_scope_flags_t", name: waitScope, desc: "[in]"}
---
# From driver 24.48. Recent drivers also take a null desc.
type: function
name: zexCounterBasedEventCreate2
params:
  - {type: "ze_context_handle_t", name: hContext, desc: "[in]"}
  - {type: "ze_device_handle_t", name: hDevice, desc: "[in]"}
  - {type: "const zex_counter_based_event_desc_t*", name: desc, desc: "[in]"}
  - {type: "ze_event_handle_t*", name: phEvent, desc: "[out]"}
---
# From driver 25.48. Its signal event comes last, so it is no alias of the ze function.
type: function
name: zexCommandListAppendMemoryCopyWithParameters
params:
  - {type: "ze_command_list_handle_t", name: hCommandList, desc: "[in]"}
  - {type: "void*", name: dstptr, desc: "[in]"}
  - {type: "const void*", name: srcptr, desc: "[in]"}
  - {type: "size_t", name: size, desc: "[in]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
  - {type: "uint32_t", name: numWaitEvents, desc: "[in][optional]"}
  - {type: "ze_event_handle_t*", name: phWaitEvents, desc: "[in][optional][range(0, numWaitEvents)]"}
  - {type: "ze_event_handle_t", name: hSignalEvent, desc: "[in][optional]"}
---
# From driver 25.48. Intel's header says hEvent; commands are found by the spec's name for it.
type: function
name: zexCommandListAppendMemoryFillWithParameters
params:
  - {type: "ze_command_list_handle_t", name: hCommandList, desc: "[in]"}
  - {type: "void*", name: ptr, desc: "[in]"}
  - {type: "const void*", name: pattern, desc: "[in][range(0, patternSize)]"}
  - {type: "size_t", name: patternSize, desc: "[in]"}
  - {type: "size_t", name: size, desc: "[in]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
  - {type: "ze_event_handle_t", name: hSignalEvent, desc: "[in][optional]"}
  - {type: "uint32_t", name: numWaitEvents, desc: "[in][optional]"}
  - {type: "ze_event_handle_t*", name: phWaitEvents, desc: "[in][optional][range(0, numWaitEvents)]"}
---
type: handle
name: zex_variable_handle_t
---
# From driver 25.27, for mutable lists.
type: function
name: zexCommandListAppendVariableLaunchKernel
params:
  - {type: "ze_command_list_handle_t", name: hCommandList, desc: "[in]"}
  - {type: "ze_kernel_handle_t", name: hKernel, desc: "[in]"}
  - {type: "zex_variable_handle_t", name: hGroupCountVariable, desc: "[in]"}
  - {type: "ze_event_handle_t", name: hSignalEvent, desc: "[in][optional]"}
  - {type: "uint32_t", name: numWaitEvents, desc: "[in][optional]"}
  - {type: "ze_event_handle_t*", name: phWaitEvents, desc: "[in][optional][range(0, numWaitEvents)]"}
---
# Graphs, from driver 25.31. None is an alias of an Ext function: outputs come before pNext here,
# and the query has other answers. A spec release with no graph handles drops those that take one.
type: function
name: zeGraphCreateExp
params:
  - {type: "ze_context_handle_t", name: hContext, desc: "[in]"}
  - {type: "ze_graph_handle_t*", name: phGraph, desc: "[out]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
---
type: function
name: zeCommandListBeginGraphCaptureExp
params:
  - {type: "ze_command_list_handle_t", name: hCommandList, desc: "[in]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
---
type: function
name: zeCommandListBeginCaptureIntoGraphExp
params:
  - {type: "ze_command_list_handle_t", name: hCommandList, desc: "[in]"}
  - {type: "ze_graph_handle_t", name: hGraph, desc: "[in]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
---
# phGraph may be null if the program made the graph itself.
type: function
name: zeCommandListEndGraphCaptureExp
params:
  - {type: "ze_command_list_handle_t", name: hCommandList, desc: "[in]"}
  - {type: "ze_graph_handle_t*", name: phGraph, desc: "[out][optional]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
---
type: function
name: zeCommandListInstantiateGraphExp
params:
  - {type: "ze_graph_handle_t", name: hGraph, desc: "[in]"}
  - {type: "ze_executable_graph_handle_t*", name: phExecutableGraph, desc: "[out]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
---
type: function
name: zeCommandListAppendGraphExp
params:
  - {type: "ze_command_list_handle_t", name: hCommandList, desc: "[in]"}
  - {type: "ze_executable_graph_handle_t", name: hGraph, desc: "[in]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
  - {type: "ze_event_handle_t", name: hSignalEvent, desc: "[in][optional]"}
  - {type: "uint32_t", name: numWaitEvents, desc: "[in][optional]"}
  - {type: "ze_event_handle_t*", name: phWaitEvents, desc: "[in][optional][range(0, numWaitEvents)]"}
---
# It answers 0x7fff0000 for yes and 0x7fff0001 for no, which are not the spec's QUERY_TRUE and QUERY_FALSE.
type: function
name: zeCommandListIsGraphCaptureEnabledExp
returns: [ZE_RESULT_QUERY_TRUE, ZE_RESULT_QUERY_FALSE]
params:
  - {type: "ze_command_list_handle_t", name: hCommandList, desc: "[in]"}
---
type: function
name: zeGraphDestroyExp
params:
  - {type: "ze_graph_handle_t", name: hGraph, desc: "[in]"}
---
type: function
name: zeExecutableGraphDestroyExp
params:
  - {type: "ze_executable_graph_handle_t", name: hGraph, desc: "[in]"}
