use std::ffi::c_void;
use std::ptr::{null, null_mut};

use level_zero_api::ze::{self, MemoryAccessAttribute as Access};

use crate::rig::*;

const PAGE: usize = 64 << 10;

fn physical(rig: &Rig, size: usize) -> Outcome<ze::PhysicalMemHandle> {
    let (mut desc, mut handle) = (
        ze::PhysicalMemDesc {
            size,
            ..Default::default()
        },
        Default::default(),
    );
    unsafe { API.ze_physical_mem_create(rig.context, rig.device, &mut desc, &mut handle) }
        .map(|()| handle)
}

fn reserve(rig: &Rig, pages: usize) -> *mut c_void {
    out(|it| unsafe { API.ze_virtual_mem_reserve(rig.context, null(), pages * PAGE, it) })
}

fn fill(list: List, to: *mut c_void, size: usize, byte: u8) -> Outcome {
    let pattern = (&raw const byte).cast();
    unsafe {
        API.ze_command_list_append_memory_fill(list, to, pattern, 1, size, NONE, 0, null_mut())
    }?;
    finish(list)
}

#[test]
fn physical_memory_keeps_its_bytes_wherever_it_is_mapped() {
    on("+memory=262144", |rig| unsafe {
        let (context, list, start) = (rig.context, rig.immediate(), reserve(rig, 4));
        let page = |index: usize| start.byte_add(index * PAGE);
        let byte = |index| page(index).cast::<u8>().read_volatile();
        assert_eq!(
            out(|it| API.ze_virtual_mem_query_page_size(context, rig.device, 1, it)),
            PAGE
        );
        let (two, one) = (physical(rig, 2 * PAGE)?, physical(rig, PAGE)?);
        assert_eq!(
            physical(rig, 2 * PAGE),
            Err(ze::Result::ERROR_OUT_OF_DEVICE_MEMORY)
        );
        API.ze_virtual_mem_map(context, page(0), 2 * PAGE, two, 0, Access::READWRITE)?;
        API.ze_virtual_mem_map(context, page(2), PAGE, one, 0, Access::READWRITE)?;
        API.ze_virtual_mem_map(context, page(3), PAGE, two, PAGE, Access::READONLY)?;

        // One command spans two mappings, and the last page shows the second.
        fill(list, page(1), 2 * PAGE, 7)?;
        assert_eq!([0, 1, 2, 3].map(byte), [0, 7, 7, 7]);
        let found = out(|it| API.ze_mem_get_alloc_properties(context, page(1), it, null_mut()));
        assert_eq!(found.type_, ze::MemoryType::DEVICE);
        assert_eq!(
            out(|it| API.ze_mem_get_address_range(context, page(1), it, null_mut())),
            start
        );

        API.ze_virtual_mem_unmap(context, page(0), 3 * PAGE)?;
        API.ze_virtual_mem_map(context, page(0), PAGE, one, 0, Access::READWRITE)?;
        assert_eq!(byte(0), 7);

        assert_eq!(rig.live_objects().len(), 5);
        API.ze_virtual_mem_free(context, start, 4 * PAGE)?;
        API.ze_physical_mem_destroy(context, two)?;
        API.ze_physical_mem_destroy(context, one)?;
        assert_eq!(rig.live_objects().len(), 2);
        rig.allocate(4 * PAGE).map(drop)
    });
}

#[test]
fn access_attributes_hold_for_each_page_and_misuse_is_refused() {
    on("", |rig| unsafe {
        let (context, list, start) = (rig.context, rig.immediate(), reserve(rig, 4));
        let (page, memory) = (
            |index: usize| start.byte_add(index * PAGE),
            physical(rig, 3 * PAGE)?,
        );
        let map = |at, size, offset| {
            API.ze_virtual_mem_map(context, at, size, memory, offset, Access::READWRITE)
        };
        let access = |index: usize| {
            let (mut access, size) = (Default::default(), (4 - index) * PAGE);
            let same = out(|it| {
                API.ze_virtual_mem_get_access_attribute(context, page(index), size, &mut access, it)
            });
            (access, same / PAGE)
        };
        map(start, 3 * PAGE, 0)?;
        API.ze_virtual_mem_set_access_attribute(context, page(1), PAGE, Access::READONLY)?;
        let kinds = [
            Access::READWRITE,
            Access::READONLY,
            Access::READWRITE,
            Access::NONE,
        ];
        assert_eq!([0, 1, 2, 3].map(access), kinds.map(|it| (it, 1)));
        assert_eq!(fill(list, start, PAGE + 1, 1), INVALID);
        assert_eq!(fill(list, page(2), PAGE + 1, 1), INVALID);
        API.ze_virtual_mem_set_access_attribute(context, page(1), PAGE, Access::READWRITE)?;
        assert_eq!(access(0), (Access::READWRITE, 3));
        fill(list, start, 3 * PAGE, 1)?;

        assert_eq!(map(page(2), PAGE, 0), INVALID);
        assert_eq!(map(page(3), 2 * PAGE, 0), INVALID);
        assert_eq!(map(page(3), PAGE, 3 * PAGE), INVALID);
        assert_eq!(
            map(page(3), PAGE, 1),
            Err(ze::Result::ERROR_UNSUPPORTED_ALIGNMENT)
        );
        assert_eq!(map(page(3), 1, 0), Err(ze::Result::ERROR_UNSUPPORTED_SIZE));
        assert_eq!(
            API.ze_virtual_mem_set_access_attribute(context, page(3), PAGE, Access::NONE),
            INVALID
        );
        assert_eq!(API.ze_virtual_mem_free(context, start, PAGE), INVALID);
        API.ze_context_system_barrier(context, rig.device)
    });
}

#[test]
fn the_device_tells_that_it_enforces_read_only_pages() {
    on("", |rig| unsafe {
        let mut read_only = ze::DeviceReadonlyMemoryExtProperties::default();
        let mut properties = ze::DeviceProperties {
            p_next: (&raw mut read_only).cast(),
            ..Default::default()
        };
        API.ze_device_get_properties(rig.device, &mut properties)?;
        assert_eq!(
            read_only.readonly_capability,
            ze::DeviceReadonlyMemoryCapability::ENFORCED
        );
        let refused = API.ze_virtual_mem_query_page_size(rig.context, rig.device, 0, &mut 0);
        assert_eq!(refused, Err(ze::Result::ERROR_UNSUPPORTED_SIZE));
        Ok(())
    });
}

#[test]
fn lenient_gives_the_page_size_for_no_bytes() {
    on("+lenient", |rig| unsafe {
        let size = out(|it| API.ze_virtual_mem_query_page_size(rig.context, rig.device, 0, it));
        assert_eq!(size, PAGE);
        Ok(())
    });
}
