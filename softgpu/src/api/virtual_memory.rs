//! Virtual and physical memory.

use level_zero_api::ze::{self, MemoryAccessAttribute as Attribute};

use super::args::{Input, Output};
use super::handlers::Handlers;
use crate::memory::VIRTUAL_PAGE;
use crate::os::Access;
use crate::refusal::{Result, ensure, refuse};

const ATTRIBUTES: [(Attribute, Access); 3] = [
    (Attribute::NONE, Access::None),
    (Attribute::READONLY, Access::Read),
    (Attribute::READWRITE, Access::ReadWrite),
];

fn access(attribute: Attribute) -> Result<Access> {
    let unknown = refuse(
        ze::Result::ERROR_INVALID_ENUMERATION,
        "the access attribute is unknown",
    );
    Ok(ATTRIBUTES
        .iter()
        .find(|it| it.0 == attribute)
        .ok_or(unknown)?
        .1)
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::VirtualMemQueryPageSize| {
        ensure(
            p.size.get() > 0 || d.persona().lenient,
            refuse(ze::Result::ERROR_UNSUPPORTED_SIZE, "the size is zero"),
        )?;
        p.pagesize.write(VIRTUAL_PAGE)
    });
    h.add(|d, p: &ze::VirtualMemReserve| {
        let start = d
            .state()
            .memory
            .ranges()
            .reserve(p.p_start.get().addr(), p.size.get())?;
        p.pptr.write(std::ptr::with_exposed_provenance_mut(start))
    });
    h.add(|d, p: &ze::VirtualMemFree| {
        d.lock_and_advance()
            .memory
            .ranges()
            .free(p.ptr.get().addr(), p.size.get())
    });
    h.add(|d, p: &ze::VirtualMemMap| {
        let (state, access) = (&mut *d.state(), access(p.access.get())?);
        let physical = state.physical_memory.get(p.h_physical_memory.get())?;
        let (start, size) = (p.ptr.get().addr(), p.size.get());
        state
            .memory
            .ranges()
            .map(start, size, physical, p.offset.get(), access)
    });
    h.add(|d, p: &ze::VirtualMemUnmap| {
        d.lock_and_advance()
            .memory
            .ranges()
            .unmap(p.ptr.get().addr(), p.size.get())
    });
    h.add(|d, p: &ze::VirtualMemSetAccessAttribute| {
        let (start, access) = (p.ptr.get().addr(), access(p.access.get())?);
        d.lock_and_advance()
            .memory
            .ranges()
            .set_access(start, p.size.get(), access)
    });
    h.add(|d, p: &ze::VirtualMemGetAccessAttribute| {
        let (access, size) = d
            .state()
            .memory
            .ranges()
            .access(p.ptr.get().addr(), p.size.get())?;
        p.out_size.write(size)?;
        p.access.write(ATTRIBUTES[access as usize].0)
    });

    h.add(|d, p: &ze::PhysicalMemCreate| {
        d.status()?;
        let (mut state, desc) = (d.state(), p.desc.read()?);
        let (kind, device) = match desc.flags.contains(ze::PhysicalMemFlags::ALLOCATE_ON_HOST) {
            true => (ze::MemoryType::HOST, ze::DeviceHandle::NULL),
            false => (ze::MemoryType::DEVICE, p.h_device.get()),
        };
        if kind == ze::MemoryType::DEVICE {
            state.devices.get(device)?;
        }
        let physical =
            state
                .memory
                .create_physical(kind, (p.h_context.get(), device), desc.size)?;
        p.ph_physical_memory
            .write(state.physical_memory.insert(physical)?)
    });
    h.add(|d, p: &ze::PhysicalMemDestroy| {
        let mut state = d.state();
        let physical = state.physical_memory.remove(p.h_physical_memory.get())?;
        state.memory.destroy_physical(physical);
        Ok(())
    });
    h.add(|d, p: &ze::PhysicalMemGetProperties| {
        let state = d.state();
        let physical = state.physical_memory.get(p.h_physical_mem.get())?;
        p.p_mem_properties.fill(ze::PhysicalMemProperties {
            id: physical.origin().id,
            size: physical.size() as u64,
            ..Default::default()
        })
    });
}
