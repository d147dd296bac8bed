//! Allocating memory, and asking about it.

use std::ffi::c_void;

use level_zero_api::{Arg, Version, ze};

use super::args::{Chain, Input, Output};
use super::handlers::{Handlers, alike};
use crate::driver::Driver;
use crate::memory::{MAX_ALLOCATION, Owner, PAGE, UNKNOWN_ADDRESS};
use crate::os::Access;
use crate::refusal::{Result, ensure, invalid, refuse};

fn check_size(size: &Arg<usize>, desc: &impl Chain) -> Result {
    let relaxed = desc
        .extension::<ze::RelaxedAllocationLimitsExpDesc>()
        .is_some();
    ensure(
        relaxed || size.get() as u64 <= MAX_ALLOCATION,
        refuse(
            ze::Result::ERROR_UNSUPPORTED_SIZE,
            "the size is above maxMemAllocSize",
        ),
    )
}

fn allocate(
    driver: &Driver,
    kind: ze::MemoryType,
    owner: Owner,
    size: &Arg<usize>,
    alignment: &Arg<usize>,
) -> Result<*mut c_void> {
    let alignment = match alignment.get() {
        any if driver.persona().lenient => any.checked_next_power_of_two().unwrap_or(any),
        exact => exact,
    };
    driver
        .state()
        .memory
        .allocate(kind, owner, size.get(), alignment)
}

/// Everything is always resident, so this only checks that the range is an allocation's.
fn residency(driver: &Driver, pointer: *mut c_void, size: usize) -> Result {
    let memory = &driver.state().memory;
    ensure(
        memory.find(pointer).is_some() || driver.persona().lenient,
        UNKNOWN_ADDRESS,
    )?;
    memory.refer(pointer, size, Access::None).map(drop)
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::MemAllocHost| {
        check_size(&p.size, &p.host_desc)?;
        let owner = (p.h_context.get(), ze::DeviceHandle::NULL);
        p.pptr.write(allocate(
            d,
            ze::MemoryType::HOST,
            owner,
            &p.size,
            &p.alignment,
        )?)
    });
    h.add(|d, p: &ze::MemAllocDevice| {
        d.status()?;
        check_size(&p.size, &p.device_desc)?;
        let is_known = p.device_desc.read()?.ordinal == 0 || d.persona().lenient;
        ensure(
            is_known,
            invalid("the device has only the memory ordinal 0"),
        )?;
        let owner = (p.h_context.get(), p.h_device.get());
        p.pptr.write(allocate(
            d,
            ze::MemoryType::DEVICE,
            owner,
            &p.size,
            &p.alignment,
        )?)
    });
    h.add(|d, p: &ze::MemAllocShared| {
        d.status()?;
        check_size(&p.size, &p.device_desc)?;
        let owner = (p.h_context.get(), p.h_device.get());
        p.pptr.write(allocate(
            d,
            ze::MemoryType::SHARED,
            owner,
            &p.size,
            &p.alignment,
        )?)
    });
    alike!(h, ze::MemFree, ze::MemFreeExt => |d, p| {
        let context = Some(p.h_context.get()).filter(|_| !d.persona().lenient);
        d.state().free(context, p.ptr.get())
    });

    h.add(|d, p: &ze::MemGetAllocProperties| {
        let found = d.state().memory.find(p.ptr.get()).map(|it| it.origin);
        p.ph_device
            .write(found.map(|it| it.device).unwrap_or_default())?;
        p.p_mem_alloc_properties
            .fill(
                found.map_or_else(Default::default, |it| ze::MemoryAllocationProperties {
                    type_: it.kind,
                    id: it.id,
                    page_size: PAGE as u64,
                    ..Default::default()
                }),
            )
    });
    h.add(|d, p: &ze::MemGetAddressRange| {
        let memory = &d.state().memory;
        // The error for this case came with API 1.14.
        let unknown = match d.persona().api_version() >= Version::new(1, 14) {
            true => ze::Result::ERROR_ADDRESS_NOT_FOUND,
            false => ze::Result::ERROR_UNKNOWN,
        };
        let found = memory
            .find(p.ptr.get())
            .ok_or(refuse(unknown, "no allocation has this address"))?;
        p.p_base.write(found.start)?;
        p.p_size.write(found.size)
    });
    alike!(h, ze::ContextMakeMemoryResident, ze::ContextEvictMemory => |d, p| {
        residency(d, p.ptr.get(), p.size.get())
    });
}
