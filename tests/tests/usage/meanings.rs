use level_zero_api::describe::{Count, Shape};
use level_zero_api::{Action, ApiId, Purpose};

fn param(id: ApiId, purpose: Purpose) -> Option<&'static str> {
    id.meaning().param(purpose).map(|it| it.name())
}

#[test]
fn each_kind_of_function_has_its_action() {
    use {Action::*, ApiId::*};
    for (id, action) in [
        (zeCommandListAppendLaunchKernel, Launch),
        (zeCommandListAppendLaunchKernelWithParameters, Launch),
        (zeCommandListAppendLaunchKernelWithArguments, Launch),
        (zeCommandListAppendLaunchCooperativeKernel, Launch),
        (zeCommandListAppendLaunchKernelIndirect, Launch),
        (zeCommandListAppendLaunchMultipleKernelsIndirect, Launch),
        (zexCommandListAppendVariableLaunchKernel, Launch),
        (zeCommandListAppendImageCopyToMemoryExt, Copy),
        (zeRTASBuilderCommandListAppendCopyExt, Copy),
        (zexCommandListAppendMemoryFillWithParameters, Fill),
        (zeCommandListAppendSignalEvent, Signal),
        (zeCommandListAppendSignalExternalSemaphoreExt, Other),
        (zeCommandListAppendWaitOnEvents, Wait),
        (zeCommandListAppendMemoryRangesBarrier, Barrier),
        (zeCommandListAppendEventReset, ResetEvent),
        (zeCommandListAppendQueryKernelTimestamps, QueryTimestamps),
        (zexCommandListAppendHostFunction, HostFunction),
        (zeCommandQueueExecuteCommandLists, Submit),
        (zeCommandListImmediateAppendCommandListsExp, Submit),
        (zeCommandListAppendGraphExp, SubmitGraph),
        (zeFenceHostSynchronize, Synchronize),
        (zeEventQueryStatus, QueryStatus),
        (zeCommandListBeginCaptureIntoGraphExt, BeginCapture),
        (zeCommandListEndGraphCaptureExp, EndCapture),
        (zeCommandListGetNextCommandIdWithKernelsExp, NextCommandId),
        (zeCommandListUpdateMutableCommandKernelsExp, UpdateCommand),
        (zeMemOpenIpcHandle, Create),
        (zetMetricStreamerClose, Destroy),
        (zeKernelSetArgumentValue, Other),
        (zeCommandListIsGraphCaptureEnabledExt, Other),
    ] {
        assert_eq!(id.meaning().action(), action, "{id}");
    }
    assert!(!zeCommandQueueExecuteCommandLists.meaning().is_append());
    assert!(zetCommandListAppendMetricQueryEnd.meaning().is_append());
}

#[test]
fn parameters_have_their_purposes_whatever_their_names() {
    use {ApiId::*, Purpose::*};
    for (id, purpose, name) in [
        (zeCommandListAppendSignalEvent, SignalEvent, Some("hEvent")),
        (zeCommandListClose, CommandList, Some("hCommandList")),
        (zeKernelSetGroupSize, Kernel, Some("hKernel")),
        (zeEventHostReset, Event, Some("hEvent")),
        (zeCommandListAppendEventReset, SignalEvent, None),
        (zeCommandListAppendEventReset, Event, Some("hEvent")),
        (
            zeCommandListAppendWaitOnEvents,
            WaitEvents,
            Some("phEvents"),
        ),
        (
            zeCommandListAppendQueryKernelTimestamps,
            Events,
            Some("phEvents"),
        ),
        (
            zeCommandListAppendQueryKernelTimestamps,
            WaitEvents,
            Some("phWaitEvents"),
        ),
        (
            zeCommandListAppendLaunchKernel,
            GroupCount,
            Some("pLaunchFuncArgs"),
        ),
        (zeCommandListAppendLaunchKernelIndirect, GroupCount, None),
        (zeCommandListAppendMemoryFill, Size, Some("size")),
        (
            zeCommandListAppendMemoryCopyRegion,
            Region,
            Some("dstRegion"),
        ),
        (
            zetCommandListAppendMetricQueryEnd,
            CommandList,
            Some("hCommandList"),
        ),
    ] {
        assert_eq!(param(id, purpose), name, "{id} {purpose:?}");
    }
}

#[test]
fn a_purpose_implies_the_type_of_its_parameter() {
    for &id in ApiId::ALL {
        for (purpose, ty, is_array) in [
            (Purpose::CommandList, "ze_command_list_handle_t", false),
            (Purpose::CommandLists, "ze_command_list_handle_t", true),
            (Purpose::Kernel, "ze_kernel_handle_t", false),
            (Purpose::Kernels, "ze_kernel_handle_t", true),
            (Purpose::SignalEvent, "ze_event_handle_t", false),
            (Purpose::WaitEvents, "ze_event_handle_t", true),
            (Purpose::Size, "size_t", false),
            (Purpose::Source, "address", false),
        ] {
            let Some(param) = id.meaning().param(purpose) else {
                continue;
            };
            assert_eq!(param.ty().name(), ty, "{id}");
            match param.shape() {
                Shape::Counted(Count::Value(count)) if is_array => {
                    let count = id.params().get(count.into()).unwrap();
                    assert_eq!(count.ty().name(), "uint32_t", "{id}");
                }
                shape => assert_eq!((shape, is_array), (Shape::Value, false), "{id}"),
            }
        }
    }
}

#[test]
fn whatever_is_created_has_its_destroyer() {
    use ApiId::*;
    let destroyers = |id: ApiId| -> Vec<_> {
        let created = id.params().filter(|it| it.creates());
        created.map(|it| id.meaning().destroyer(it)).collect()
    };
    for (creator, destroyer) in [
        (zeMemAllocShared, zeMemFree),
        (zeMemOpenIpcHandle, zeMemCloseIpcHandle),
        (zeVirtualMemReserve, zeVirtualMemFree),
        (zeEventPoolCreate, zeEventPoolDestroy),
        (zeEventPoolOpenIpcHandle, zeEventPoolCloseIpcHandle),
        (zeEventCounterBasedCreate, zeEventDestroy),
        (zexCounterBasedEventCreate2, zeEventDestroy),
        (
            zeEventCounterBasedOpenIpcHandle,
            zeEventCounterBasedCloseIpcHandle,
        ),
        (zeCommandListEndGraphCaptureExt, zeGraphDestroyExt),
        (zeCommandListEndGraphCaptureExp, zeGraphDestroyExp),
        (zetDebugAttach, zetDebugDetach),
    ] {
        assert_eq!(destroyers(creator), [Some(destroyer)], "{creator}");
    }
    let both = [Some(zeModuleDestroy), Some(zeModuleBuildLogDestroy)];
    assert_eq!(destroyers(zeModuleCreate), both);
}

#[test]
fn a_build_log_is_written_on_failure_and_a_module_is_not() {
    let written = |id: ApiId| -> Vec<_> {
        let params = id
            .params()
            .filter(|it| id.meaning().is_written_on_failure(*it));
        params.map(|it| it.name()).collect()
    };
    assert_eq!(written(ApiId::zeModuleCreate), ["phBuildLog"]);
    assert_eq!(written(ApiId::zeModuleDynamicLink), ["phLinkLog"]);
    assert_eq!(
        written(ApiId::zeRTASBuilderBuildExt),
        ["pRtasBufferSizeBytes"]
    );
}
