//! Modules and their build logs. The compiler runs with no lock held.

use std::ffi::{CString, c_char};
use std::sync::Arc;

use level_zero_api::{Arg, ze};

use super::args::{self, Chain, Input as _, Output};
use super::handlers::Handlers;
use crate::driver::Driver;
use crate::objects::{Input, Module};
use crate::refusal::{NULL, Result, bad_size, ensure, refuse, warn};

/// # Safety
///
/// Each pointer must be null, or as the spec says for the member of `ze_module_desc_t`.
unsafe fn input<'a>(
    driver: &Driver,
    bytes: *const u8,
    size: usize,
    flags: *const c_char,
    constants: *const ze::ModuleConstants,
) -> Result<Input<'a>> {
    ensure(!bytes.is_null(), NULL)?;
    ensure(size > 0, bad_size("an input has no bytes"))?;
    // SAFETY: the caller's promise.
    unsafe {
        let mut input = Input {
            bytes: std::slice::from_raw_parts(bytes, size),
            flags: String::new(),
            constants: Vec::new(),
        };
        if driver.runtime().is_none() {
            return Ok(input);
        }
        input.flags = args::string(flags)
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        let constants = constants.as_ref().copied().unwrap_or_default();
        for index in 0..constants.num_constants as usize {
            let (ids, values) = (constants.p_constant_ids, constants.p_constant_values);
            ensure(
                !ids.is_null() && !values.is_null() && !(*values.add(index)).is_null(),
                NULL,
            )?;
            input.constants.push((*ids.add(index), *values.add(index)));
        }
        Ok(input)
    }
}

fn inputs<'a>(driver: &Driver, p: &'a ze::ModuleCreate) -> Result<Vec<Input<'a>>> {
    let desc = p.desc.read()?;
    // SAFETY: the caller's descriptors give each input with its size. The arrays of flags and constants are optional.
    unsafe {
        let Some(all) = p.desc.extension::<ze::ModuleProgramExpDesc>() else {
            let (bytes, size) = (desc.p_input_module, desc.input_size);
            return Ok(vec![input(
                driver,
                bytes,
                size,
                desc.p_build_flags,
                desc.p_constants,
            )?]);
        };
        ensure(
            !all.p_input_modules.is_null() && !all.input_sizes.is_null(),
            NULL,
        )?;
        ensure(all.count > 0, bad_size("there is no input"))?;
        let one = |index| {
            let (mut flags, mut constants) = (desc.p_build_flags, std::ptr::null());
            if !all.p_build_flags.is_null() {
                flags = *all.p_build_flags.add(index);
            }
            if !all.p_constants.is_null() {
                constants = *all.p_constants.add(index);
            }
            let (bytes, size) = (*all.p_input_modules.add(index), *all.input_sizes.add(index));
            input(driver, bytes, size, flags, constants)
        };
        (0..all.count as usize).map(one).collect()
    }
}

/// Gives the caller the log, if it wants one.
fn give_log(driver: &Driver, out: &Arg<*mut ze::ModuleBuildLogHandle>, log: &str) -> Result {
    if out.get().is_null() {
        return Ok(());
    }
    let log = CString::new(log).unwrap_or_default();
    out.write(driver.state().build_logs.insert(log)?)
}

fn fail_with_log(
    driver: &Driver,
    out: &Arg<*mut ze::ModuleBuildLogHandle>,
    log: &str,
    code: ze::Result,
) -> Result {
    if driver.persona().explain {
        warn(log);
    }
    give_log(driver, out, log)?;
    Err(refuse(
        code,
        "the compiler has failed, and its log says why",
    ))
}

fn create(driver: &Driver, p: &ze::ModuleCreate) -> Result {
    let inputs = inputs(driver, p)?;
    let built = match driver.runtime() {
        // SAFETY: the caller's constants have the sizes of their types.
        Some(runtime) => unsafe { Module::compile(runtime, &inputs) },
        None => Ok((Module::simulated(&inputs), String::new())),
    };
    match built {
        Ok((module, log)) => {
            give_log(driver, &p.ph_build_log, &log)?;
            p.ph_module
                .write(driver.state().modules.insert(Arc::new(module))?)
        }
        Err(log) => {
            let code = match p.desc.read()?.format {
                ze::ModuleFormat::NATIVE => ze::Result::ERROR_INVALID_NATIVE_BINARY,
                _ => ze::Result::ERROR_MODULE_BUILD_FAILURE,
            };
            fail_with_log(driver, &p.ph_build_log, &log, code)
        }
    }
}

fn module(driver: &Driver, handle: ze::ModuleHandle) -> Result<Arc<Module>> {
    driver.state().modules.get(handle).cloned()
}

pub(super) fn register(h: &mut Handlers) {
    h.add(create);
    h.add(|d, p: &ze::ModuleDestroy| d.state().modules.remove(p.h_module.get()).map(drop));
    h.add(|d, p: &ze::ModuleDynamicLink| {
        let modules = p.ph_modules.slice(&p.num_modules)?.iter();
        let modules: Vec<_> = modules.map(|&it| module(d, it)).collect::<Result<_>>()?;
        match Module::link(&modules) {
            Ok(()) => give_log(d, &p.ph_link_log, ""),
            Err(log) => fail_with_log(
                d,
                &p.ph_link_log,
                &log,
                ze::Result::ERROR_MODULE_LINK_FAILURE,
            ),
        }
    });
    h.add(|d, p: &ze::ModuleGetProperties| {
        let flags = match module(d, p.h_module.get())?.has_imports() {
            true => ze::ModulePropertyFlags::IMPORTS,
            false => ze::ModulePropertyFlags::empty(),
        };
        p.p_module_properties.fill(ze::ModuleProperties {
            flags,
            ..Default::default()
        })
    });
    h.add(|d, p: &ze::ModuleGetNativeBinary| {
        p.p_module_native_binary
            .list(&p.p_size, module(d, p.h_module.get())?.binary())
    });
    h.add(|d, p: &ze::ModuleGetKernelNames| {
        let module = module(d, p.h_module.get())?;
        let names: Vec<_> = module.kernels().iter().map(|it| it.name.as_ptr()).collect();
        p.p_names.list(&p.p_count, &names)
    });
    h.add(|d, p: &ze::ModuleGetGlobalPointer| {
        // SAFETY: it is the caller's string.
        let name = unsafe { args::string(p.p_global_name.get()) }?;
        let (pointer, size) = module(d, p.h_module.get())?.global(name)?;
        p.p_size.write(size)?;
        p.pptr.write(pointer)
    });
    h.add(|d, p: &ze::ModuleGetFunctionPointer| {
        // SAFETY: it is the caller's string.
        let name = unsafe { args::string(p.p_function_name.get()) }?;
        let address = module(d, p.h_module.get())?.function(name)?;
        p.pfn_function
            .write(std::ptr::with_exposed_provenance_mut(address))
    });

    h.add(|d, p: &ze::ModuleBuildLogDestroy| {
        d.state()
            .build_logs
            .remove(p.h_module_build_log.get())
            .map(drop)
    });
    h.add(|d, p: &ze::ModuleBuildLogGetString| {
        let log = args::characters(d.state().build_logs.get(p.h_module_build_log.get())?);
        p.p_build_log.list(&p.p_size, &log)
    });
}
