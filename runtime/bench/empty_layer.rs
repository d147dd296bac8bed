//! A layer with empty hooks, for `cargo xtask bench`. `HOOKED` puts them on the measured functions.

mod hooks;

use level_zero::{LevelZero, Mechanism, Tracer};

level_zero::layer!(|lz| {
    let builder = hooks::builder(std::env::var_os("HOOKED").is_some());
    builder.attach(&lz).map(Tracer::keep)
});

/// Attaches the same hooks through the loader's tracing layer, for a program that opens this library itself.
#[unsafe(no_mangle)]
extern "C" fn start() {
    let attach = |lz| hooks::builder(true).mechanism(Mechanism::Zel).attach(&lz);
    LevelZero::load()
        .and_then(attach)
        .expect("it cannot attach")
        .keep();
}
