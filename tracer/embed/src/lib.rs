//! Puts the shared library of a dependency inside a binary, on stable Rust.
//!
//! Cargo builds every crate type of a dependency before the binary, but tells only the compiler where
//! they are. A procedural macro runs inside the compiler, so it can read that from its arguments.
//!
//! In a binary that depends on `level-zero-softgpu`, whose library is called `ze_softgpu`:
//!
//! ```text
//! static DRIVER: &[u8] = zetrace_embed::cdylib!(ze_softgpu);
//! ```

use std::path::PathBuf;

use proc_macro::TokenStream;

/// The bytes of the `cdylib` of a dependency that is also an `rlib`, as a `&[u8]`.
///
/// They are empty where nothing is built, as under `cargo check` and `cargo doc`. A build that
/// links and finds no such library fails.
#[proc_macro]
pub fn cdylib(name: TokenStream) -> TokenStream {
    let prefix = format!("{name}=");
    let rlib = arguments()
        .filter_map(|argument| argument.strip_prefix(&prefix).map(PathBuf::from))
        .find(|path| path.extension().is_some_and(|it| it == "rlib"));
    let code = match rlib.map(|path| std::path::absolute(path.with_extension("so"))) {
        Some(Ok(library)) => format!("include_bytes!({:?})", library.to_string_lossy()),
        Some(Err(error)) => format!("compile_error!({:?})", error.to_string()),
        None if is_linking() => {
            let error = format!(
                "cannot find the shared library of `{name}`; build with Cargo, and with no wrapper that hides `--extern`"
            );
            format!("compile_error!({error:?})")
        }
        None => "&[]".to_owned(),
    };
    code.parse().expect("it is an expression")
}

fn is_linking() -> bool {
    arguments().any(|argument| {
        let kinds = argument.strip_prefix("--emit=");
        kinds.is_some_and(|kinds| kinds.split(',').any(|kind| kind == "link"))
    })
}

/// Cargo moves a long command line into a file, and passes `@FILE`.
fn arguments() -> impl Iterator<Item = String> {
    std::env::args_os().flat_map(|argument| {
        let argument = argument.to_string_lossy().into_owned();
        match argument.strip_prefix('@').map(std::fs::read_to_string) {
            Some(Ok(file)) => file.lines().map(str::to_owned).collect(),
            _ => vec![argument],
        }
    })
}
