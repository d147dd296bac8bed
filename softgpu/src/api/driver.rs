//! Initialisation, the driver's own properties, lookup by name, and contexts.

use std::ffi::{CStr, c_char, c_void};

use level_zero_api::sys::FixedStr;
use level_zero_api::{ApiId, ze, zer, zex};

use super::args::{self, Chain, Input, Output};
use super::explain;
use super::handlers::{Handlers, alike};
use super::identity::{uuid, version_text};
use crate::driver::Driver;
use crate::refusal::{ensure, invalid, refuse};

fn extensions(driver: &Driver) -> Vec<ze::DriverExtensionProperties> {
    let has = |id| driver.has(id);
    let extensions = [
        (ze::DEVICE_IP_VERSION_EXT_NAME, true),
        (ze::MODULE_PROGRAM_EXP_NAME, true),
        (
            ze::PCI_PROPERTIES_EXT_NAME,
            has(ApiId::zeDevicePciGetPropertiesExt),
        ),
        (ze::RELAXED_ALLOCATION_LIMITS_EXP_NAME, true),
        (
            ze::GLOBAL_OFFSET_EXP_NAME,
            has(ApiId::zeKernelSetGlobalOffsetExp),
        ),
        (ze::MEMORY_FREE_POLICIES_EXT_NAME, has(ApiId::zeMemFreeExt)),
        (
            ze::EVENT_QUERY_KERNEL_TIMESTAMPS_EXT_NAME,
            has(ApiId::zeEventQueryKernelTimestampsExt),
        ),
        (
            ze::EVENT_POOL_COUNTER_BASED_EXP_NAME,
            super::pool::has_counter_based(driver),
        ),
        (
            c"ZE_intel_get_driver_version_string",
            driver
                .offers()
                .by_name(ApiId::zeIntelGetDriverVersionString)
                .is_some(),
        ),
        (ze::DRIVER_DDI_HANDLES_EXT_NAME, has_ddi_handles(driver)),
        (
            ze::MUTABLE_COMMAND_LIST_EXP_NAME,
            super::mutable::is_announced(driver),
        ),
        (
            ze::RECORD_REPLAY_GRAPH_EXT_NAME,
            has(ApiId::zeGraphCreateExt),
        ),
    ];
    // Version 1.1 of the extension for DDI handles tells the loader that handles also have the `zer` table.
    // Version 1.1 of mutable command lists lets a launch change its kernel.
    let minor = |name| {
        name == ze::DRIVER_DDI_HANDLES_EXT_NAME && has(ApiId::zerGetDefaultContext)
            || name == ze::MUTABLE_COMMAND_LIST_EXP_NAME
    };
    let properties = |(name, _): (&'static CStr, bool)| ze::DriverExtensionProperties {
        name: FixedStr::new(&name.to_string_lossy()),
        version: ze::ApiVersion::new(1, minor(name).into()).0,
    };
    extensions
        .into_iter()
        .filter(|it| it.1)
        .map(properties)
        .collect()
}

/// Intel's source lists it just before the graph extension, whose functions came in this release.
fn has_ddi_handles(driver: &Driver) -> bool {
    driver.persona().release.name() >= "25.31"
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::Init| {
        super::metric::check_start(d)?;
        ensure(
            p.flags.get() != ze::InitFlags::VPU_ONLY,
            refuse(
                ze::Result::ERROR_UNINITIALIZED,
                "this is no driver of a VPU",
            ),
        )
        .map(|()| d.initialise())
    });
    h.add(|d, p: &ze::InitDrivers| {
        super::metric::check_start(d)?;
        let wanted = p.desc.read()?.flags;
        ensure(
            !wanted.is_empty(),
            refuse(
                ze::Result::ERROR_INVALID_ENUMERATION,
                "no type of driver is asked for",
            ),
        )?;
        d.initialise();
        let count = usize::from(wanted.contains(ze::InitDriverTypeFlags::GPU));
        p.ph_drivers.list(&p.p_count, &[d.handle()][..count])
    });
    h.add(|d, p: &ze::DriverGet| p.ph_drivers.list(&p.p_count, &d.handles()?));
    h.add(|d, p: &ze::DriverGetApiVersion| p.version.write(d.api_version()));
    h.add(|d, p: &ze::DriverGetProperties| {
        if has_ddi_handles(d) {
            p.p_driver_properties
                .extend(ze::DriverDdiHandlesExtProperties {
                    flags: ze::DriverDdiHandleExtFlags::DDI_HANDLE_EXT_SUPPORTED,
                    ..Default::default()
                });
        }
        p.p_driver_properties.fill(ze::DriverProperties {
            uuid: ze::DriverUuid {
                id: uuid(d, 0xff, 0xff),
            },
            driver_version: d.persona().release.driver_version(),
            ..Default::default()
        })
    });
    h.add(|_, p: &ze::DriverGetIpcProperties| {
        let flags = ze::IpcPropertyFlags::MEMORY | ze::IpcPropertyFlags::EVENT_POOL;
        p.p_ipc_properties.fill(ze::DriverIpcProperties {
            flags,
            ..Default::default()
        })
    });
    h.add(|d, p: &ze::DriverGetExtensionProperties| {
        p.p_extension_properties.list(&p.p_count, &extensions(d))
    });
    h.add(|d, p: &ze::DriverGetExtensionFunctionAddress| {
        // SAFETY: it is the caller's string.
        let name = unsafe { args::string(p.name.get()) }?;
        let id = name.to_str().ok().and_then(ApiId::from_name);
        let function = id.and_then(|id| d.offers().by_name(id));
        // Intel's driver also writes null on failure, and some callers test only the address.
        let address = function.map(|it| it as *mut c_void);
        let address = address.or_else(|| super::metric::by_name(name));
        p.pp_function_address.write(address.unwrap_or_default())?;
        ensure(
            address.is_some(),
            invalid("the persona has no function of this name"),
        )
    });
    alike!(h, ze::DriverGetLastErrorDescription, zer::GetLastErrorDescription => |d, p| p.pp_string.write(explain::last(d)));
    h.add(|d, p: &zex::IntelGetDriverVersionString| {
        let text: Vec<c_char> = version_text(d).bytes().map(|byte| byte as c_char).collect();
        p.p_driver_version.list(&p.p_version_size, &text)
    });

    alike!(h, ze::ContextCreate, ze::ContextCreateEx => |d, p| p.ph_context.write(d.state().contexts.insert(())?));
    h.add(|d, p: &ze::ContextDestroy| {
        let mut state = d.state();
        ensure(
            p.h_context.get() != state.default_context,
            invalid("the default context cannot be destroyed"),
        )?;
        state.contexts.remove(p.h_context.get())
    });
    h.add(|d, _: &ze::ContextGetStatus| d.status());
    h.add(|d, _: &ze::ContextSystemBarrier| {
        // All memory is the host's, so what has ended is visible once the lock has been taken.
        drop(d.lock_and_advance());
        d.status()
    });
    h.add_value(|d, _: &ze::DriverGetDefaultContext| Ok(d.state().default_context));
    h.add_value(|d, _: &zer::GetDefaultContext| Ok(d.state().default_context));
}
