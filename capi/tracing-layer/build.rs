//! Gives the library the name under which a loader asks for it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libze_tracing_layer.so.1");
}
