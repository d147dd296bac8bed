//! What a record tells of its command.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use level_zero::{ApiId, Call, Driver, query, ze};

use crate::roles::Append;
use crate::state::{Shape, State};
use crate::{Kind, Record, Span, Untimed};

impl State {
    /// Copies all that a record tells, because the kernel and the memory may be gone when it has run.
    ///
    /// # Safety
    ///
    /// `role` must be that of the call, in whose arguments the driver must have found no fault.
    pub(crate) unsafe fn describe(
        &mut self,
        call: &Call<'_>,
        role: &Append,
        kind: Kind,
        shape: Option<Shape>,
        append: Span,
    ) -> Record {
        let device = shape.map(|shape| &self.devices[shape.device]);
        let owner = device
            .zip(shape)
            .map(|(device, shape)| (device.driver, shape.context));
        let (device, device_name) =
            device.map_or_else(Default::default, |it| (it.handle, Arc::clone(&it.name)));
        // SAFETY: the caller's promise, so each argument has the type that the role says, and is valid.
        unsafe {
            let kernel = role
                .kernel
                .map(|it| ze::KernelHandle(self.known(call, it.get(call))));
            let named = kernel
                .zip(owner)
                .and_then(|(kernel, (driver, _))| self.kernel_name(driver, kernel));
            let memory = role
                .memory
                .map(|it| Some(memory_kind(owner?, it?.get(call))));
            let groups = role.groups.map(|(it, is_pointer)| {
                if is_pointer {
                    *it.get::<*const [u32; 3]>(call)
                } else {
                    it.get(call)
                }
            });
            let region = role.region.map(|it| *it.get::<*const ze::CopyRegion>(call));
            let volume = region.map(|it| {
                (u64::from(it.width) * u64::from(it.height)).saturating_mul(it.depth.max(1).into())
            });
            let set_size = || Some(self.kernels.get(&kernel?)?.group_size);
            Record {
                group_size: role
                    .group_size
                    .map(|it| it.get(call))
                    .or_else(set_size)
                    .unwrap_or_default(),
                name: named.unwrap_or_else(|| self.function_name(call.id(), memory)),
                kind,
                function: call.id(),
                device,
                device_name,
                queue: self.known(call, role.list.get(call)).addr(),
                bytes: role
                    .size
                    .map(|it| it.get::<usize>(call) as u64)
                    .or(volume)
                    .unwrap_or(0),
                groups: groups.unwrap_or_default(),
                thread: crate::process::thread_id(),
                append,
                submit_ns: append.start_ns,
                span: Err(Untimed::Unfinished),
            }
        }
    }

    /// # Safety
    ///
    /// The kernel must be a live one of this driver.
    pub(crate) unsafe fn kernel_name(
        &mut self,
        driver: Driver,
        kernel: ze::KernelHandle,
    ) -> Option<Arc<str>> {
        let name = &mut self.kernels.entry(kernel).or_default().name;
        if name.is_none() {
            // SAFETY: the caller's promise.
            let text: Vec<u8> = level_zero::list(|size, text: *mut u8| unsafe {
                driver.ze_kernel_get_name(kernel, size, text.cast())
            })
            .ok()?;
            *name = Some(String::from_utf8_lossy(text.split(|&byte| byte == 0).next()?).into());
        }
        name.clone()
    }

    fn function_name(&mut self, function: ApiId, memory: [Option<char>; 2]) -> Arc<str> {
        let name = || match memory {
            [Some(from), Some(to)] => format!("{function}({from}2{to})").into(),
            [Some(only), None] | [None, Some(only)] => format!("{function}({only})").into(),
            [None, None] => function.name().into(),
        };
        Arc::clone(self.names.entry((function, memory)).or_insert_with(name))
    }
}

/// # Safety
///
/// The context must be a live one of this driver.
pub(crate) unsafe fn memory_kind(
    (driver, context): (Driver, ze::ContextHandle),
    pointer: *const c_void,
) -> char {
    // SAFETY: the caller's promise. Any pointer may be asked about.
    let properties = query(|out| unsafe {
        driver.ze_mem_get_alloc_properties(context, pointer, out, null_mut())
    });
    match properties.map(|it| it.type_) {
        Ok(ze::MemoryType::HOST) => 'H',
        Ok(ze::MemoryType::DEVICE) => 'D',
        Ok(ze::MemoryType::SHARED) => 'S',
        _ => 'M',
    }
}

/// Stands for the unknown commands of a list, which `function` has executed.
pub(crate) fn unseen_list(function: ApiId, queue: usize, submit_ns: u64) -> Record {
    Record {
        queue,
        thread: crate::process::thread_id(),
        append: Span {
            start_ns: submit_ns,
            end_ns: submit_ns,
        },
        submit_ns,
        span: Err(Untimed::UnknownObject),
        ..Record::new("unknown command list", Kind::List, function)
    }
}
