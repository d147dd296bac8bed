//! A layer with empty hooks, for `cargo xtask bench tracing`. `HOOKED` puts them on the measured function.

mod hooks;

level_zero::layer!(|lz| hooks::attach(lz, std::env::var_os("HOOKED").is_some()));
