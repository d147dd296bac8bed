# The loader's own API, which the spec leaves out, as loader 1.32.0 declares it.
# The zelTracer<Name>RegisterCallback functions are not here: they are generated from the spec.
---
type: macro
name: ZEL_COMPONENT_STRING_SIZE
value: "64"
---
type: struct
name: zel_version_t
members:
  - {type: "int", name: major, desc: "[out]"}
  - {type: "int", name: minor, desc: "[out]"}
  - {type: "int", name: patch, desc: "[out]"}
---
type: struct
name: zel_component_version_t
members:
  - {type: "char", name: "component_name[ZEL_COMPONENT_STRING_SIZE]", desc: "[out]"}
  - {type: "ze_api_version_t", name: spec_version, desc: "[out]"}
  - {type: "zel_version_t", name: component_lib_version, desc: "[out]"}
---
type: function
name: zelLoaderGetVersions
params:
  - {type: "size_t*", name: num_elems, desc: "[in,out]"}
  - {type: "zel_component_version_t*", name: versions, desc: "[out][optional][range(0, *num_elems)]"}
---
type: function
name: zelGetLoaderVersion
params:
  - {type: "zel_component_version_t*", name: version, desc: "[out]"}
---
type: enum
name: zel_handle_type_t
etors:
  - {name: ZEL_HANDLE_DRIVER, value: "0"}
  - {name: ZEL_HANDLE_DEVICE, value: "1"}
  - {name: ZEL_HANDLE_CONTEXT, value: "2"}
  - {name: ZEL_HANDLE_COMMAND_QUEUE, value: "3"}
  - {name: ZEL_HANDLE_COMMAND_LIST, value: "4"}
  - {name: ZEL_HANDLE_FENCE, value: "5"}
  - {name: ZEL_HANDLE_EVENT_POOL, value: "6"}
  - {name: ZEL_HANDLE_EVENT, value: "7"}
  - {name: ZEL_HANDLE_IMAGE, value: "8"}
  - {name: ZEL_HANDLE_MODULE, value: "9"}
  - {name: ZEL_HANDLE_MODULE_BUILD_LOG, value: "10"}
  - {name: ZEL_HANDLE_KERNEL, value: "11"}
  - {name: ZEL_HANDLE_SAMPLER, value: "12"}
  - {name: ZEL_HANDLE_PHYSICAL_MEM, value: "13"}
---
# handleOut is another name for the same object: there is nothing new to release.
type: function
name: zelLoaderTranslateHandle
params:
  - {type: "zel_handle_type_t", name: handleType, desc: "[in]"}
  - {type: "void*", name: handleIn, desc: "[in]"}
  - {type: "void**", name: handleOut, desc: "[out]"}
---
type: function
name: zelSetDriverTeardown
params: []
---
type: function
name: zelSetDelayLoaderContextTeardown
returntype: void
params: []
---
type: function
name: zelLoaderContextTeardown
returntype: void
params: []
---
type: function
name: zelCheckIsLoaderInTearDown
returntype: bool
params: []
---
type: callback
name: zel_loader_teardown_callback_t
returntype: void
params: []
---
type: callback
name: zel_application_teardown_callback_t
returntype: void
params:
  - {type: "uint32_t", name: index, desc: "[in]"}
---
# The two callback types look swapped, but the header has them this way.
type: function
name: zelRegisterTeardownCallback
params:
  - {type: "zel_loader_teardown_callback_t", name: application_callback, desc: "[in]"}
  - {type: "zel_application_teardown_callback_t*", name: loader_callback, desc: "[out]"}
  - {type: "uint32_t*", name: index, desc: "[out]"}
---
type: function
name: zelEnableTracingLayer
params: []
---
type: function
name: zelDisableTracingLayer
params: []
---
type: function
name: zelGetTracingLayerState
params:
  - {type: "bool*", name: enabled, desc: "[out]"}
---
type: macro
name: ZEL_API_TRACING_NAME
value: '"ZEL_api_tracing"'
---
type: enum
name: zel_api_tracing_version_t
etors:
  - {name: ZEL_API_TRACING_VERSION_1_0, value: "ZE_MAKE_VERSION( 1, 0 )"}
---
type: handle
name: zel_tracer_handle_t
---
type: typedef
name: zel_core_callbacks_t
value: ze_callbacks_t
---
# The second name is an older spelling of the first.
type: enum
name: zel_structure_type_t
etors:
  - {name: ZEL_STRUCTURE_TYPE_TRACER_DESC, value: "0x1"}
  - {name: ZEL_STRUCTURE_TYPE_TRACER_EXP_DESC, value: "0x1"}
---
type: enum
name: zel_tracer_reg_t
etors:
  - {name: ZEL_REGISTER_PROLOGUE, value: "0"}
  - {name: ZEL_REGISTER_EPILOGUE, value: "1"}
---
type: struct
name: zel_tracer_desc_t
stype: ZEL_STRUCTURE_TYPE_TRACER_DESC
members:
  - {type: "zel_structure_type_t", name: stype, desc: "[in]"}
  - {type: "const void*", name: pNext, desc: "[in][optional]"}
  - {type: "void*", name: pUserData, desc: "[in]"}
---
type: function
name: zelTracerCreate
params:
  - {type: "const zel_tracer_desc_t*", name: desc, desc: "[in]"}
  - {type: "zel_tracer_handle_t*", name: phTracer, desc: "[out]"}
---
type: function
name: zelTracerDestroy
params:
  - {type: "zel_tracer_handle_t", name: hTracer, desc: "[in][release]"}
---
type: function
name: zelTracerSetPrologues
params:
  - {type: "zel_tracer_handle_t", name: hTracer, desc: "[in]"}
  - {type: "zel_core_callbacks_t*", name: pCoreCbs, desc: "[in]"}
---
type: function
name: zelTracerSetEpilogues
params:
  - {type: "zel_tracer_handle_t", name: hTracer, desc: "[in]"}
  - {type: "zel_core_callbacks_t*", name: pCoreCbs, desc: "[in]"}
---
type: function
name: zelTracerSetEnabled
params:
  - {type: "zel_tracer_handle_t", name: hTracer, desc: "[in]"}
  - {type: "ze_bool_t", name: enable, desc: "[in]"}
---
# The header declares this, but loaders do not export it.
type: function
name: zelTracerResetAllCallbacks
params:
  - {type: "zel_tracer_handle_t", name: hTracer, desc: "[in]"}
