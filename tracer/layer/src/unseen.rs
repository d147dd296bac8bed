//! Naming the unknown functions that a driver gives out by name, whose calls pass the recorder by.

use std::ffi::CStr;
use std::io::{self, Write};

use level_zero::__linker::is_unknown_function;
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
        if !address.is_null() && is_unknown_function(name) && ApiId::from_name(&text).is_none() {
            let mut unseen = Unseen::default();
            unseen.used.push(text.into_owned());
            if let Err(error) = unseen.report(config) {
                let _ = writeln!(
                    io::stderr(),
                    "zetrace: calls of {name:?} are not recorded: {error}"
                );
            }
        }
    };
    let builder = Tracer::builder().mechanism(mechanism).after(fetched);
    builder.attach(lz).map(Tracer::keep)
}
