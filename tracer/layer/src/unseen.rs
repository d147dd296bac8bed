//! Naming the functions that a driver gives out by name, and whose calls pass the recorder by.

use std::ffi::CStr;
use std::io::{self, Write};

use level_zero::__linker::{Image, is_unknown_function};
use level_zero::{ApiId, Error, LevelZero, Mechanism, Tracer, ze};
use zetrace_format::{Config, Unseen};

pub(crate) fn watch(
    lz: &LevelZero,
    mechanism: Mechanism,
    config: &'static Config,
) -> Result<(), Error> {
    let fetched = |params: &ze::DriverGetExtensionFunctionAddress, result| {
        if result != ze::Result::SUCCESS {
            return;
        }
        // SAFETY: the call has succeeded, so the name is a string and the output has been written.
        let (name, address) = unsafe {
            (
                CStr::from_ptr(params.name.get()),
                params.pp_function_address.get().read(),
            )
        };
        let text = name.to_string_lossy();
        let (mut unseen, own) = (Unseen::default(), watch as *const () as usize);
        let is_wrapper = || Image::at(own, |image| image.contains(address.addr())) == Some(true);
        match ApiId::from_name(&text) {
            _ if address.is_null() => return,
            None if is_unknown_function(name) => unseen.used.push(text.into_owned()),
            Some(id) if !is_wrapper() => {
                unseen.cause = Some(format!(
                    "{id} was fetched by name from a third driver, so those calls are missing"
                ));
            }
            _ => return,
        }
        if let Err(error) = unseen.report(config) {
            let _ = writeln!(
                io::stderr(),
                "zetrace: calls of {name:?} are not recorded: {error}"
            );
        }
    };
    let builder = Tracer::builder().mechanism(mechanism).after(fetched);
    builder.attach(lz).map(Tracer::keep)
}
