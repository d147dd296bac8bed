//! Modules and their build logs.

use std::ffi::CString;
use std::sync::Arc;

use level_zero_api::{Arg, ze};

use super::args::{self, Chain, Input, Output};
use super::handlers::Handlers;
use crate::objects::Module;
use crate::refusal::{NULL, Result, bad_size, ensure};
use crate::state::State;

/// # Safety
///
/// `bytes` must be null, or valid for `size` bytes.
unsafe fn input<'a>(bytes: *const u8, size: usize) -> Result<&'a [u8]> {
    ensure(!bytes.is_null(), NULL)?;
    ensure(size > 0, bad_size("an input has no bytes"))?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(bytes, size) })
}

/// Gives the caller an empty log, if it wants one.
fn log(state: &mut State, out: &Arg<*mut ze::ModuleBuildLogHandle>) -> Result {
    if out.get().is_null() {
        Ok(())
    } else {
        out.write(state.build_logs.insert(CString::default())?)
    }
}

pub(super) fn register(h: &mut Handlers) {
    h.add(|d, p: &ze::ModuleCreate| {
        let (desc, mut inputs) = (p.desc.read()?, Vec::new());
        // SAFETY: the caller's descriptors give each input with its size.
        unsafe {
            match p.desc.extension::<ze::ModuleProgramExpDesc>() {
                Some(program) => {
                    ensure(
                        !program.p_input_modules.is_null() && !program.input_sizes.is_null(),
                        NULL,
                    )?;
                    ensure(program.count > 0, bad_size("there is no input"))?;
                    for index in 0..program.count as usize {
                        inputs.push(input(
                            *program.p_input_modules.add(index),
                            *program.input_sizes.add(index),
                        )?);
                    }
                }
                None => inputs.push(input(desc.p_input_module, desc.input_size)?),
            }
        }
        let mut state = d.state();
        log(&mut state, &p.ph_build_log)?;
        p.ph_module
            .write(state.modules.insert(Arc::new(Module::new(&inputs)))?)
    });
    h.add(|d, p: &ze::ModuleDestroy| d.state().modules.remove(p.h_module.get()).map(drop));
    // No module has imports, so there is nothing to resolve.
    h.add(|d, p: &ze::ModuleDynamicLink| log(&mut d.state(), &p.ph_link_log));
    h.add(|_, p: &ze::ModuleGetProperties| p.p_module_properties.fill(Default::default()));
    h.add(|d, p: &ze::ModuleGetNativeBinary| {
        p.p_module_native_binary
            .list(&p.p_size, d.state().modules.get(p.h_module.get())?.binary())
    });
    h.add(|d, p: &ze::ModuleGetKernelNames| {
        let state = d.state();
        let names: Vec<_> = state
            .modules
            .get(p.h_module.get())?
            .kernels()
            .iter()
            .map(|(name, _)| name.as_ptr())
            .collect();
        p.p_names.list(&p.p_count, &names)
    });

    h.add(|d, p: &ze::ModuleBuildLogDestroy| {
        d.state()
            .build_logs
            .remove(p.h_module_build_log.get())
            .map(drop)
    });
    h.add(|d, p: &ze::ModuleBuildLogGetString| {
        p.p_build_log.list(
            &p.p_size,
            &args::characters(d.state().build_logs.get(p.h_module_build_log.get())?),
        )
    });
}
